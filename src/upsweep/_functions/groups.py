"""Groups that are found once, and used in many calls."""

from typing import Any

from upsweep._calls import dispatch
from upsweep._calls.groups import joint, keys_in, settled


def groups(by: Any) -> Any:
    """The groups of some labels, to pass as `by`. Finding those of text takes longer than a scan.

    `by` is a label for each row, or a tuple or a frame of several such keys. The result goes with
    any data that has the same rows in the same order. Labels with no values yet stay lazy.

    >>> g = us.groups((["a", "b", "a", "a"], [1, 1, 1, 2]))
    >>> us.cumsum([1, 2, 4, 8], by=g), us.cummax([3, 2, 1, 0], by=g)
    (array([1, 2, 5, 8]), array([3, 2, 3, 0]))
    """
    keys = keys_in(tuple(by) if dispatch.lists_keys(by) else by)
    return settled(joint(keys)) if all(map(dispatch.has_values, keys)) else by
