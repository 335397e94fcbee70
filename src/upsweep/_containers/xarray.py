"""xarray: arrays are matched by their dimensions' names, and their data is scanned as it is."""

import itertools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import xarray as xr

from upsweep._calls import dispatch, road
from upsweep._calls.arrays import ranks_of
from upsweep._calls.call import Call, Names, Outcome, members, replaced
from upsweep._calls.checks import as_axis
from upsweep._calls.groups import Groups, joint, named
from upsweep._calls.times import noting_zone
from upsweep._containers.carries import matched
from upsweep._containers.labels import kept_labels, like_inputs, of_index, refuse_extra_output
from upsweep._containers.named import Finder, needs_times
from upsweep._containers.quick import plain_call
from upsweep._run import shortcuts
from upsweep._run.runner import Runner

Dims = tuple[Hashable, ...]

_FLAT = "item"  # the dimension of a flattened array


def _arranged(x: Any, dims: Dims, argument: str) -> Any:
    """The array's data, with an axis for each of `dims`."""
    if not set(x.dims) <= set(dims):
        raise ValueError(f"{argument} has dimensions {x.dims}, but may have only {dims}")
    return x.data if x.dims == dims else x.variable.set_dims(dims).data


def _axis(given: Any, dims: Dims, item_ndim: int) -> int:
    if given is not None and given in dims:
        given = dims.index(given)
    elif isinstance(given, str):
        raise ValueError(f"axis is {given!r}, but the input's dimensions are {dims}")
    return as_axis(given, max(len(dims) - item_ndim, 1), [item_ndim])


def _result_dims(values: Any, dims: Dims, arrays: list[Any], leading: int) -> Dims:
    """A result's own axes have the item's names if they have its shape, and else new ones."""
    sizes = {dim: size for x in arrays for dim, size in x.sizes.items()}
    if values.shape[leading:] == tuple(sizes[dim] for dim in dims[leading:]):
        return dims
    unused = (name for name in map("dim_{}".format, itertools.count(leading)) if name not in sizes)
    return *dims[:leading], *itertools.islice(unused, values.ndim - leading)


def _item_ndim(call: Call) -> int:
    ranks = set(ranks_of(call.item_ndim, len(call.items), "item_ndim", "xs"))
    if len(ranks) > 1:
        raise ValueError("with DataArrays, item_ndim is one number for all of xs; pass their .data")
    return ranks.pop()


def _with_data(like: Any, values: Any) -> Any:
    result = like.copy(deep=False, data=values)
    result.encoding = {}  # the input's packing need not suit the result
    return result


def _labelled(
    values: Any, like: Any, arrays: list[Any], dims: Dims, leading: int, along: dict[Hashable, Any]
) -> Any:
    """The name and attributes of `like`, and the coordinates of all the arrays."""
    if all(x is like for x in arrays) and (dims, values.shape) == (like.dims, like.shape):
        return _with_data(like, values)
    coords = {}
    for x in reversed(arrays):
        coords.update(x.isel(along, missing_dims="ignore").coords)
    dims = _result_dims(values, dims, arrays, leading)
    coords = {name: labels for name, labels in coords.items() if set(labels.dims) <= set(dims)}
    result = xr.DataArray(values, coords, dims, attrs=like.attrs)
    result.name = like.name  # given None, the constructor would take a Dask array's name
    return result


def _stacked(call: Call) -> Call:
    """The call on one dimension, which keeps every coordinate."""
    x, reset = call.x, call.reset
    if isinstance(reset, xr.DataArray):
        reset = reset.variable.set_dims(x.sizes).data.reshape(-1)
    elif np.ndim(reset) == x.ndim:
        reset = np.broadcast_to(reset, x.shape).reshape(-1)
    return call._replace(x=x.stack({_FLAT: x.dims}, create_index=False), reset=reset)


def _names(arrays: list[Any], dims: Dims) -> Names:
    indexes = {dim: index for x in arrays for dim, index in x.indexes.items()}
    return [(dim, of_index(indexes[dim]) if dim in indexes else None) for dim in dims]


def _wrapped(call: Call, outcome: Outcome, wrap: Callable[[Any], Any]) -> Outcome:
    return outcome._replace(value=wrap(outcome.value) if call.out is None else call.out)


def groups(labels: Any) -> Groups:
    return named(joint([labels.data]), [getattr(labels, "name", None)])


def times(given: Any) -> Any:
    return noting_zone(given.data)


def with_index(call: Call, like: Any, dim: Hashable) -> tuple[Call, list[Hashable]]:
    """The call with `like`'s variables in the place of their names, and those names."""
    if needs_times(call) and dim in like.coords and like[dim].dtype.kind in "mM":
        call = call._replace(times=like[dim])
    if call.by is call.times is None:
        return call, []

    def find(name: Hashable) -> Any:
        try:
            return like[name] if isinstance(name, str) else None
        except (KeyError, AttributeError):  # the second is for a name such as "time.nothing"
            return None

    names = Finder(find, "a coordinate or a variable of the input", like.sizes[dim])
    return names.resolved(call), names.used


def _on_data(runner: Runner, name: str, dims: Dims, /, *args: Any, **kwargs: Any) -> Any:
    call = plain_call(name, args, kwargs)
    return road.run(runner, call._replace(axis=_axis(call.axis, dims, 0))).value


def quickly(name: str, args: Any, kwargs: Any) -> Any:
    like = args[0]
    if type(like) is not xr.DataArray or not like.dims:
        return None
    values = shortcuts.recall(_on_data, (name, like.dims, like.data, *args[1:]), kwargs)
    return None if values is None else _with_data(like, values)


def run(call: Call) -> Outcome:
    given = [x for x in call.data if isinstance(x, xr.DataArray)]
    if len(given) > 1:
        xr.align(*given, join="exact", copy=False)
    arrays = sorted((x for x in call.items if isinstance(x, xr.DataArray)), key=lambda x: -x.ndim)
    if not arrays or not arrays[0].ndim:
        bare, kind = call.mapped(xr.DataArray, lambda _, x: x.data), np.ndarray if arrays else ()
        return _wrapped(call, dispatch.run(bare), lambda value: replaced(value, kind, xr.DataArray))
    if call.rules.flattens and call.axis is None and arrays[0].ndim > 1:
        return run(_stacked(call))

    dims = tuple(dict.fromkeys(dim for x in arrays for dim in x.dims))
    if any(np.ndim(x) > len(dims) for x in call.items):
        raise ValueError(f"an array has more axes than the dimensions {dims}; make it a DataArray")
    item_ndim = _item_ndim(call)
    axis = _axis(call.axis, dims, item_ndim)
    dim, others = dims[axis], dims[:axis] + dims[axis + 1 :]
    if call.include_initial and any(dim in y.dims for x in arrays for y in x.coords.values()):
        refuse_extra_output(call, f"the coordinates of {dim!r}")
    call, _ = with_index(call, next(x for x in arrays if dim in x.dims), dim)
    wanted: dict[str, Dims] = {"reset": dims[: len(dims) - item_ndim], "initial": others}
    wanted |= dict.fromkeys(("segments", "by", "times"), (dim,))

    def unwrapped(name: str, x: Any) -> Any:
        if name == "params":
            return x.data
        if name == "initial" and any(members(call.state_ndim)):  # the state's own come last
            own = (each for each in x.dims if each not in batch and each != dim)
            return _arranged(x, (*batch, *own), name)
        if name == "initial" and call.rules.steps:
            return _arranged(x, batch, name)
        data = _arranged(x, wanted.get(name, dims), name)
        return named(joint([data]), [x.name]) if name == "by" and call.carry else data

    batch = others[: len(others) - item_ndim]
    bare = call.mapped(xr.DataArray, unwrapped)._replace(axis=axis)

    def labelled(values: Any, like: Any) -> Any:
        kept = kept_labels(call, max(x.sizes.get(dim, 0) for x in arrays))
        return _labelled(values, like, arrays, dims, len(dims) - item_ndim, {dim: kept})

    if call.carry:
        has_labels = isinstance(call.initial, xr.DataArray)
        outcome = matched(bare, _names(arrays, batch), dispatch.run, has_labels)
    else:
        outcome = dispatch.run(bare)
    if outcome.state is not None:
        rows = [x.drop_vars([k for k, v in x.coords.items() if dim in v.dims]) for x in arrays]
        state = [
            _labelled(x, arrays[0], rows, others, len(batch), {}) for x in members(outcome.state)
        ]
        outcome = outcome._replace(state=tuple(state) if type(outcome.state) is tuple else state[0])
    return _wrapped(call, outcome, lambda value: like_inputs(value, call, arrays[0], labelled))
