"""From a call, whatever its container, to a job and its operands."""
