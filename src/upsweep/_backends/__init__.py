"""Compiling and running problems. `registry` names the back ends, and `protocol` defines one."""
