"""Every public name, gathered for the package to load on first use."""

import upsweep.ops as ops
from upsweep._api.cumulative import cummax, cummin, cumprod, cumsum, logcumsumexp
from upsweep._api.generic import reductions, scan
from upsweep._api.recurrence import ewma, linear_recurrence
from upsweep._api.rolling import (
    rolling,
    rolling_max,
    rolling_mean,
    rolling_min,
    rolling_std,
    rolling_sum,
    rolling_var,
)
from upsweep._api.running import cumargmax, cumargmin, cummean, cumstd, cumvar, ffill
from upsweep._api.stream import Stream
from upsweep._api.threads import get_num_threads, set_num_threads
from upsweep._backends import BackendUnavailable, Status, backends
from upsweep._core.operator import Operator

__all__ = [
    "BackendUnavailable",
    "Operator",
    "Status",
    "Stream",
    "backends",
    "cumargmax",
    "cumargmin",
    "cummax",
    "cummean",
    "cummin",
    "cumprod",
    "cumstd",
    "cumsum",
    "cumvar",
    "ewma",
    "ffill",
    "get_num_threads",
    "linear_recurrence",
    "logcumsumexp",
    "ops",
    "reductions",
    "rolling",
    "rolling_max",
    "rolling_mean",
    "rolling_min",
    "rolling_std",
    "rolling_sum",
    "rolling_var",
    "scan",
    "set_num_threads",
]

# Pickles name a class by its module, and private modules may move.
for _public in (BackendUnavailable, Operator, Status, Stream):
    _public.__module__ = "upsweep"
