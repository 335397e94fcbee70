"""Matching a stream's carry to a chunk that has its names in another order."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from upsweep._calls.call import Call, Carry, Names, Outcome, replaced
from upsweep._core.forms import on_axis


def _places(earlier: Sequence[Any] | None, later: Sequence[Any] | None) -> list[int] | None:
    """Where each of `later` was, if they are the same distinct names in another order."""
    if earlier is None or later is None:
        return None
    # Two NaNs differ, but as labels they are the same.
    earlier, later = ([np.nan if _is_nan(x) else x for x in names] for names in (earlier, later))
    places = {name: place for place, name in enumerate(earlier)}
    if not len(earlier) == len(later) == len(places) or places.keys() != set(later):
        return None
    found = [places[name] for name in later]
    return None if found == sorted(found) else found


def in_order(values: Any, own: Sequence[Any] | None, names: Sequence[Any] | None) -> Any:
    """A list or a vector with labels of its `own`, in the order of `names` if they are those."""
    if (places := _places(own, names)) is None:
        return values
    return [values[i] for i in places] if isinstance(values, list) else values[places]


def _is_nan(label: Any) -> bool:
    return isinstance(label, float) and label != label


def _arranged(carry: Carry, names: Names) -> Carry:
    """The carry with its axes and its rows in the order of `names`, as far as they are its own."""
    if carry.names is None or len(carry.names) != len(names) or carry.other_axes is None:
        return carry
    axes = _places(*([dim for dim, _ in each] for each in (carry.names, names)))
    axes = axes or list(range(len(names)))
    rows = [_places(carry.names[i][1], labels) for i, (_, labels) in zip(axes, names, strict=True)]

    def arranged(x: Any) -> Any:
        order = list(range(len(axes)))
        for axis, source in enumerate(axes):
            if (other := order.index(source)) != axis:
                x, order[axis], order[other] = x.swapaxes(axis, other), source, order[axis]
            x = x if rows[axis] is None else x[on_axis(axis, np.array(rows[axis]))]
        return x

    state = None if carry.state is None else replaced(carry.state, object, arranged)
    return carry._replace(state=state, other_axes=tuple(carry.other_axes[i] for i in axes))


def _own_order(earlier: Names | None, later: Names) -> Names:
    """The chunk's names, in the earlier order wherever they are the same ones."""
    if earlier is None or len(earlier) != len(later):
        return later
    axes = _places(*([dim for dim, _ in each] for each in (later, earlier)))
    pairs = zip(earlier, [later[i] for i in axes] if axes else later, strict=True)
    return [
        (dim, old if new is None or _places(old, new) else new) for (_, old), (dim, new) in pairs
    ]


def matched(call: Call, names: Names, run: Callable[[Call], Outcome]) -> Outcome:
    """Run a stream's call on a chunk with those names. Its state keeps the order that it had."""
    assert call.carry is not None
    carry = _arranged(call.carry, names)._replace(names=None)
    outcome = run(call._replace(carry=carry, initial=carry.state) if call.carry.names else call)
    assert outcome.carry is not None
    if not outcome.carry.dtypes:  # the state is still `initial`, which may have any shape
        return outcome
    kept = _own_order(call.carry.names, names)
    carry = _arranged(outcome.carry._replace(names=names), kept)
    return outcome._replace(carry=carry._replace(names=kept))
