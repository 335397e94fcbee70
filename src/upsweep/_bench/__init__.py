"""The race against other libraries, and the measurements that have no rival."""
