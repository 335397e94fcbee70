"""Shortcuts that start from a table and its function's other arguments.

A `Call` takes longer to pass through an adapter than 10,000 rows take to scan. So the columns are
read first, and all that depends on the options is recorded with the scan of their values.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from upsweep._calls import dispatch, road
from upsweep._calls.call import Call
from upsweep._calls.checks import as_axis
from upsweep._calls.lower import lower
from upsweep._containers import gapped, selections
from upsweep._containers.columns import ALL, Library
from upsweep._containers.frames import takes_apart
from upsweep._containers.gapped import Gapped
from upsweep._containers.named import needs_times
from upsweep._core import dtypes
from upsweep._run import shortcuts
from upsweep._run.recorder import refuse
from upsweep._run.runner import Runner

_NONE = np.empty(0)


def plain_call(name: str, args: Any, kwargs: Any) -> Call:
    """The call, if it has one array and its result needs only that one's labels."""
    call = dispatch.FUNCTIONS[name](*args, **kwargs)
    changes_labels = call.x is not args[0] or call.include_initial or call.valid
    if changes_labels or call.out is not None or call.dtype is not None:
        refuse()
    return call


def _down_the_rows(library: Library, name: str, args: Any, kwargs: Any) -> Call:
    call = plain_call(name, args, kwargs)
    # A lone column may be a frame's, whose last axis is not the column's.
    if call.axis is not None and (as_axis(call.axis, call.x.ndim) or as_axis(call.axis, 2)):
        refuse()
    return call._replace(axis=0, dtype=library.dtype(call, call.x.dtype))


def _scanned(
    runner: Runner, library: Library, name: str, times: Any, missing: Any, /, *args: Any, **kw: Any
) -> Gapped:
    call = _down_the_rows(library, name, args, kw)
    call = call._replace(missing=(missing,), times=times if needs_times(call) else call.times)
    if library.nan_is_missing and call.rules.selects and dtypes.holds_nan(call.x.dtype):
        call = call._replace(rules=replace(call.rules, gaps="nan"))  # which keeps no flag
    values, missing, *_ = road.run(runner, call)
    return values, gapped.gaps_of(call, values, missing)


def _only_fills(runner: Runner, library: Library, name: str, /, *args: Any, **kwargs: Any) -> bool:
    """Whether the call is sound, and would give a column that has no gaps as it is."""
    call = _down_the_rows(library, name, args, kwargs)
    return bool(selections.only_fills(call) and call.backend is None and lower(runner, call))


def _column(library: Library, name: str, column: Any, times: Any, args: Any, kwargs: Any) -> Any:
    if (read := library.read(column)) is None:  # such as text, which its library fills sooner
        is_bare = not (args or kwargs) and shortcuts.recall(_only_fills, (library, name, _NONE), {})
        return library.filled(column) if is_bare else None
    values, missing = read
    # A scan takes less time than a look for NaN and then a copy.
    if missing is None and (values.dtype.kind != "f" or library.is_immutable(column)):
        only_fills = shortcuts.recall(_only_fills, (library, name, values, *args), kwargs)
        if only_fills and selections.is_full(values, missing):
            return library.copied(column)
    found = shortcuts.recall(_scanned, (library, name, times, missing, values, *args), kwargs)
    return None if found is None else library.written(found[0], found[1], column)


def _frame(library: Library, name: str, frame: Any, times: Any, args: Any, kwargs: Any) -> Any:
    if library.is_matrix(frame):
        values, missing = library.matrix(frame)
        found = shortcuts.recall(_scanned, (library, name, times, missing, values, *args), kwargs)
        needs_masks = found is None or isinstance(found[1], np.ndarray)
        return None if needs_masks else library.frame(found[0], frame, ALL, ALL)
    has_arrays = not {np.ndarray, tuple}.isdisjoint(map(type, (*args, *kwargs.values())))
    if has_arrays or not takes_apart(frame.shape, False):  # those are for the whole frame
        return None
    times = times if takes_apart(frame.shape, True) else None  # to cut it as the road would
    columns = []
    for column in library.columns(frame):
        if (found := _column(library, name, column, times, args, kwargs)) is None:
            return None
        columns.append(found)
    return library.frame(columns, frame, ALL, ALL) if columns else None


def quickly(library: Library, name: str, args: Any, kwargs: Any) -> Any:
    """An adapter's `quickly`, for a Series or a frame."""
    like, others = args[0], args[1:]
    if type(like) is library.frame_type:
        return _frame(library, name, like, library.bare_times(like), others, kwargs)
    if type(like) is not library.series_type:
        return None
    given = kwargs
    for option in ("by", "times"):
        if type(series := given.get(option)) is library.series_type:
            kwargs = kwargs | {option: library.bare(option, series, like)}
    column = _column(library, name, library.column(like), library.bare_times(like), others, kwargs)
    if column is not None:
        return library.series(column, like, ALL)
    # The groups must not be found twice.
    return (
        None
        if kwargs is given
        else dispatch.run(dispatch.FUNCTIONS[name](*args, **kwargs)).returned
    )
