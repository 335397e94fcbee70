"""NumPy's masked arrays."""

from typing import Any

import numpy as np
from numpy.ma import MaskedArray

from upsweep._calls import dispatch
from upsweep._calls.call import Call, Outcome, replaced
from upsweep._calls.groups import Groups, of_array
from upsweep._calls.times import refuse_missing
from upsweep._containers.gapped import as_masked, gaps_of, read, scanned, without_masks


def groups(labels: Any) -> Groups:
    values, missing = read(labels)
    if missing is None or values.ndim != 1:
        return of_array(values)
    return of_array(np.where(missing, np.nan, values.astype(object)))


def times(given: Any) -> Any:
    values, missing = read(given)
    if missing is not None:
        raise refuse_missing(int(missing.argmax()))
    return values


def run(call: Call) -> Outcome:
    call = without_masks(call)
    data = call.data
    others = [x for x in data if not isinstance(x, MaskedArray)]
    if len(others) == len(data):
        return dispatch.run(call)
    if dispatch.library_among(others):
        raise TypeError("masked arrays go only with NumPy arrays; convert the others")
    value, missing, *others = scanned(call, list(map(read, call.items)))
    if call.out is None:
        value = replaced(value, np.ndarray, lambda x: as_masked(x, gaps_of(call, x, missing)))
    return Outcome(value, None, *others)
