"""Matching a stream's carry to a chunk that has its names in another order."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from upsweep._calls.call import Call, Carry, Names, Outcome, replaced
from upsweep._core.axes import on_axis
from upsweep._core.dtypes import Array


def _key(label: Any) -> Any:
    """What hashes, pickles and equals itself, as NaN and a user's object may not."""
    is_plain = type(label) in (str, int) or (type(label) is float and label == label)
    return label if is_plain else repr(label)


def _kept(labels: Any) -> Array:
    """Numbers and times stay a dense array, as there may be one for each of very many rows."""
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "iufmM":
        return labels.copy()
    return np.fromiter(map(_key, labels), object, len(labels))


def _places(earlier: Any, later: Any) -> list[int] | None:
    """Where each of `later` was, if they are the same distinct names in another order."""
    if earlier is None or later is None or len(earlier) != len(later):
        return None
    earlier, later = _kept(earlier), _kept(later)
    if earlier.dtype.kind == later.dtype.kind:
        if np.array_equal(earlier, later):
            return None
        earlier, later = np.stack([earlier, later])  # times then have one unit
    places = {_key(name): place for place, name in enumerate(earlier.tolist())}
    found = [places.get(_key(name), -1) for name in later.tolist()]
    return found if sorted(found) == list(range(len(found))) != found else None


def in_order(values: Any, own: Any, names: Any) -> Any:
    """A list or a vector with labels of its `own`, in the order of `names` if they are those."""
    if (places := _places(own, names)) is None:
        return values
    return [values[i] for i in places] if isinstance(values, list) else values[places]


def _axes(earlier: Names, later: Names) -> Sequence[int]:
    """Where each of the later dimensions was."""
    return _places(*([dim for dim, _ in each] for each in (earlier, later))) or range(len(later))


def _arranged(carry: Carry, names: Names) -> Carry:
    """The carry with its axes and its rows in the order of `names`, as far as they are its own."""
    if carry.names is None or len(carry.names) != len(names) or carry.other_axes is None:
        return carry
    axes = _axes(carry.names, names)
    rows = [_places(carry.names[i][1], labels) for i, (_, labels) in zip(axes, names, strict=True)]

    def arranged(x: Any) -> Any:
        order = list(range(len(axes)))
        for axis, source in enumerate(axes):  # every library has `swapaxes`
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
    pairs = zip(earlier, (later[i] for i in _axes(later, earlier)), strict=True)
    return [
        (dim, old if new is None or _places(old, new) else new) for (_, old), (dim, new) in pairs
    ]


def _initial(call: Call, carry: Carry, names: Names) -> Any:
    """What new groups start from. It was given in the order of the first chunk."""

    def arranged(x: Any) -> Any:
        if np.shape(x) != carry.other_axes:
            return x
        return _arranged(
            carry._replace(state=np.asarray(x) if isinstance(x, list) else x), names
        ).state

    return None if call.initial is None else replaced(call.initial, object, arranged)


def matched(
    call: Call, names: Names, run: Callable[[Call], Outcome], has_labels: bool = False
) -> Outcome:
    """Run a stream's call on a chunk with those names. Its state keeps the order that it had.

    An `initial` that `has_labels` is in the chunk's order already.
    """
    assert call.carry is not None
    names = [(dim and _key(dim), None if x is None else _kept(x)) for dim, x in names]
    carry = _arranged(call.carry, names)._replace(names=None)
    if call.carry.ledger and not has_labels:
        call = call._replace(initial=_initial(call, call.carry, names))
    assert call.carry is not None
    outcome = run(call.with_carry(carry) if call.carry.names else call)
    assert outcome.carry is not None
    if not (outcome.carry.ledger.items if outcome.carry.ledger else outcome.carry.dtypes):
        # The state is still `initial`, which may have any shape.
        return outcome
    kept = _own_order(call.carry.names, names)
    carry = _arranged(outcome.carry._replace(names=names), kept)
    return outcome._replace(carry=carry._replace(names=kept))
