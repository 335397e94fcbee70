"""Gives each label that a stream meets a code, which it keeps in every later chunk."""

from typing import Any

import numpy as np

from upsweep._calls import groups
from upsweep._calls.call import Ledger
from upsweep._calls.checks import require_vector
from upsweep._calls.groups import KeyNames
from upsweep._core.dtypes import Array
from upsweep._core.expr import I64


def _require_as_many_keys(ledger: Ledger, names: KeyNames, labels: list[Any]) -> None:
    """Refuses another number of keys. One key whose labels are tuples may stand for several."""
    count, others = len(ledger.keys or names), labels if ledger.keys else ledger.labels or ()
    for label in others if count > 1 else ():
        if label is not None and (width := len(label) if type(label) is tuple else 1) != count:
            now, before = (width, count) if ledger.keys else (count, width)
            raise ValueError(f"the number of keys in by is {now}, not {before} as before")


def _in_order_of(keys: KeyNames, names: KeyNames, labels: list[Any]) -> list[Any]:
    """Returns the labels in the stream's order of keys, if they have the same distinct names."""
    places = [names.index(key) for key in keys if key is not None and key in names]
    if sorted(places) != list(range(len(names))) or len(names) != len(keys):
        return labels
    return [label and tuple([label[i] for i in places]) for label in labels]


def coded(ledger: Ledger, by: Any, length: int) -> tuple[Ledger, Array]:
    """Returns a ledger that has the chunk's new labels too, and the code of each of its rows."""
    found = groups.joint(groups.keys_in(by))
    require_vector("by", groups.codes_of(found).shape, length)
    own, rows = groups.distinct(found)
    names, labels = groups.names_of(found), groups.labels_at(found, rows)
    _require_as_many_keys(ledger, names, labels)
    keys = names if names[1:] and not any(ledger.keys) else ledger.keys
    known, labels = ledger.labels or {}, _in_order_of(keys, names, labels)
    if new := [label for label in dict.fromkeys(labels) if label not in known]:
        known = known | {label: code for code, label in enumerate(new, len(known))}
    codes = np.array([known[label] for label in labels], I64)[own]
    return ledger._replace(labels=known, keys=keys), codes
