"""Every public name, gathered for the package to load on first use.

Each family lists its own functions. `X as X` tells type checkers that a name is exported.
"""

import upsweep.ops as ops  # noqa: F401
from upsweep._backends.protocol import BackendUnavailable as BackendUnavailable
from upsweep._backends.registry import Status as Status
from upsweep._backends.registry import backends as backends
from upsweep._core.operator import Operator as Operator
from upsweep._functions.cumulative import *  # noqa: F403
from upsweep._functions.exponential import *  # noqa: F403
from upsweep._functions.filling import *  # noqa: F403
from upsweep._functions.generic import *  # noqa: F403
from upsweep._functions.groups import groups as groups
from upsweep._functions.moments import *  # noqa: F403
from upsweep._functions.recurrence import *  # noqa: F403
from upsweep._functions.rolling import *  # noqa: F403
from upsweep._functions.selective import *  # noqa: F403
from upsweep._functions.settings import set_num_threads as set_num_threads
from upsweep._functions.stream import Stream as Stream
from upsweep._run.threads import get_num_threads as get_num_threads

# Pickles name a class by its module, and private modules may move.
for _public in (BackendUnavailable, Operator, Status, Stream):
    _public.__module__ = "upsweep"
