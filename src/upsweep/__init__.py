"""Cumulative operations on tensors: any associative scan, compiled, fast and right.

The names in `__all__` are the whole public interface. Everything else is private.
"""

from upsweep import ops
from upsweep._api.cumulative import cummax, cummin, cumprod, cumsum, logcumsumexp
from upsweep._api.generic import reductions, scan
from upsweep._api.threads import get_num_threads, set_num_threads
from upsweep._backends import BackendUnavailable, Status, backends
from upsweep._core.operator import Operator

__version__ = "0.1.0"

__all__ = [
    "BackendUnavailable",
    "Operator",
    "Status",
    "backends",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "get_num_threads",
    "logcumsumexp",
    "ops",
    "reductions",
    "scan",
    "set_num_threads",
]
