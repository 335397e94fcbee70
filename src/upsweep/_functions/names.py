"""Every public name, gathered for the package to load on first use."""

import upsweep.ops as ops
from upsweep._backends.protocol import BackendUnavailable
from upsweep._backends.registry import Status, backends
from upsweep._core.operator import Operator
from upsweep._functions.cumulative import cummax, cummin, cumprod, cumsum, logcumsumexp
from upsweep._functions.exponential import ewma, ewmstd, ewmvar
from upsweep._functions.generic import reductions, scan
from upsweep._functions.groups import groups
from upsweep._functions.moments import cumargmax, cumargmin, cummean, cumstd, cumvar, ffill
from upsweep._functions.recurrence import linear_recurrence
from upsweep._functions.rolling import (
    rolling,
    rolling_argmax,
    rolling_argmin,
    rolling_corr,
    rolling_cov,
    rolling_max,
    rolling_mean,
    rolling_min,
    rolling_std,
    rolling_sum,
    rolling_var,
)
from upsweep._functions.selective import selective_scan
from upsweep._functions.settings import set_num_threads
from upsweep._functions.stream import Stream
from upsweep._run.threads import get_num_threads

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
    "ewmstd",
    "ewmvar",
    "ffill",
    "get_num_threads",
    "groups",
    "linear_recurrence",
    "logcumsumexp",
    "ops",
    "reductions",
    "rolling",
    "rolling_argmax",
    "rolling_argmin",
    "rolling_corr",
    "rolling_cov",
    "rolling_max",
    "rolling_mean",
    "rolling_min",
    "rolling_std",
    "rolling_sum",
    "rolling_var",
    "scan",
    "selective_scan",
    "set_num_threads",
]

# Pickles name a class by its module, and private modules may move.
for _public in (BackendUnavailable, Operator, Status, Stream):
    _public.__module__ = "upsweep"
