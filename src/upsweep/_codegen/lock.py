"""The lock that is held while anything is compiled."""

import os
import threading

# It is held across a fork too, so that a child never inherits a compiler in the middle of a change.
COMPILING = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=COMPILING.acquire,
        after_in_parent=COMPILING.release,
        after_in_child=COMPILING.release,
    )
