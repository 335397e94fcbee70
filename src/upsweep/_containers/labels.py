"""What the containers with names and labels share."""

from collections.abc import Callable, Sized
from typing import Any

from upsweep._calls.call import Call, members
from upsweep._calls.windows import in_rows


def like_inputs(value: Any, call: Call, like: Any, wrap: Callable[[Any, Any], Any]) -> Any:
    """Wrap each output like the input in its own place in `xs`, if that is of the same kind."""
    if not isinstance(value, tuple):
        return wrap(value, like)
    given = call.items if len(call.items) == len(value) else (like,) * len(value)
    models = (x if type(x) is type(like) and x.shape == like.shape else like for x in given)
    return tuple(map(wrap, value, models))


def kept_labels(call: Call, length: int) -> slice:
    """Which labels along the axis the outputs bear. Whole windows bear those of their own items."""
    if not call.valid:
        return slice(None)
    _, back, lead = in_rows(call)
    earlier = call.carry.ledger.items if call.carry and call.carry.ledger else 0
    return slice(max(back - earlier, 0), max(length - max(lead, 0), 0))


def of_index(index: Any) -> Any:
    """The labels of a pandas index as an array. Times in a zone become dense ones, in UTC."""
    return index.to_numpy(getattr(index.dtype, "base", None))


def require_labels(count: int, labels: Sized) -> None:
    """Broadcasting may stretch an axis of one item, but not its labels."""
    if count != len(labels):
        raise ValueError(
            f"an array beside the table gives it {count} items where it has labels for "
            f"{len(labels)}; make their shapes agree"
        )


def refuse_arrays(call: Call, has_many: bool) -> None:
    """A column holds scalars. Where a call `has_many`, their last states would have no names."""
    if any(members(call.item_ndim)):
        raise ValueError("item_ndim does not go with a Series or a frame; pass a tuple of columns")
    if call.return_state and has_many:
        raise ValueError("return_state does not go with a frame or an expression; pass a Series")


def refuse_extra_output(call: Call, labels: str) -> None:
    if call.include_initial:
        raise ValueError(
            f"include_initial adds an output that has no place in {labels}; "
            "use exclusive=True, or scan the bare values"
        )
