"""xarray's Datasets: the call is made on each variable that has the dimension."""

from collections.abc import Hashable
from typing import Any

import xarray as xr

from upsweep._calls import dispatch
from upsweep._calls.call import Call, Outcome, members
from upsweep._containers.labels import kept_labels
from upsweep._containers.xarray import with_index


def _dimension(call: Call, dataset: Any) -> Hashable:
    dims: tuple[Hashable, ...] = tuple(dataset.dims)
    if call.axis is None and len(dims) == 1:
        return dims[0]
    if call.axis not in dims:
        raise ValueError(
            f"axis is {call.axis!r}; it must name one of the Dataset's dimensions, {dims}"
        )
    found: Hashable = call.axis
    return found


def _of_variable(call: Call, name: Hashable) -> Any:
    def own(argument: str, dataset: Any) -> Any:
        if name not in dataset.data_vars:
            raise ValueError(f"a Dataset in {argument} lacks the variable {name!r}")
        return dataset[name]

    try:
        return dispatch.run(call.mapped(xr.Dataset, own)).value
    except TypeError as error:
        raise TypeError(f"variable {name!r}: {error}") from None


def _in_place_of(like: Any, found: dict[Hashable, Any]) -> Any:
    """`like` with those results as its variables' data. This aligns nothing, and so is quick."""
    data = {name: found.get(name, like.variables[name]).data for name in like.data_vars}
    result = like.copy(deep=False, data=data)
    for name in found:
        result.variables[name].encoding = {}
    return result


def _assembled(call: Call, like: Any, found: dict[Hashable, Any]) -> Any:
    """`like` with those results for its variables, and only the labels that they bear."""
    is_alone = len(call.items) == 1 and not call.valid
    if is_alone and all(x.sizes == like.variables[name].sizes for name, x in found.items()):
        return _in_place_of(like, found)
    kept = {call.axis: kept_labels(call, like.sizes.get(call.axis, 0))}
    others = like.drop_vars(list(found)).isel(kept, missing_dims="ignore")
    return others.assign(found)[list(like.variables)]


def run(call: Call) -> Outcome:
    datasets = [x for x in call.items if isinstance(x, xr.Dataset)]
    if not datasets:
        raise TypeError("an option is a Dataset, but the input is not; pass one of its variables")
    if call.carry is not None or call.out is not None or call.return_state:
        raise TypeError(
            "a Dataset goes with neither out nor a Stream nor return_state; "
            "take its variables one by one"
        )
    dim = _dimension(call, like := datasets[0])
    call, used = with_index(call._replace(axis=dim), like, dim)
    like = like.drop_vars([name for name in used if name in like.data_vars]) if used else like
    names = [name for name in like.data_vars if dim in like.variables[name].dims]
    found = {name: _of_variable(call, name) for name in names}
    first = next(iter(found.values()), None)
    results = tuple(
        _assembled(call, like, {name: members(x)[i] for name, x in found.items()})
        for i in range(len(members(first)))
    )
    return Outcome(results if isinstance(first, tuple) else results[0])
