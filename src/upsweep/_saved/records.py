"""Records and their expressions as JSON, and back.

A record is `{"Slot": {"dtype": "<f4"}}`, without the fields that have their defaults. An expression
is its place in one list of nodes, each `[op, dtype, operands, detail]`. Operands come first in that
list, so a deep expression makes for no deep recursion.
"""

import contextlib
import dataclasses
import functools
import json
from reprlib import repr as brief
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from upsweep._core import dtypes
from upsweep._core.expr import DType, Expr, walk
from upsweep._saved.allowed import (
    DTYPE,
    OPERATIONS,
    RECORDS,
    SCALARS,
    Saved,
    UnsoundError,
    require,
)

_NO_DEFAULT = dataclasses.MISSING


@functools.cache
def _fields(record: Any) -> dict[str, tuple[Any, Any]]:
    """Each field's annotation and default. One that equality ignores is not saved."""
    hints = get_type_hints(record)
    if dataclasses.is_dataclass(record):
        return {x.name: (hints[x.name], x.default) for x in dataclasses.fields(record) if x.compare}
    return {x: (hints[x], record._field_defaults.get(x, _NO_DEFAULT)) for x in record._fields}


def _spelt(dtype: DType) -> Any:
    if dtype.subdtype:
        return [_spelt(dtype.base), list(dtype.shape)]
    return dtype.str[0] + dtype.name if dtype.kind == "V" else dtype.str


def _data(value: Any, roots: list[Expr]) -> Any:
    """The value as lists and dictionaries. Its expressions stay, and are added to `roots`."""
    kind: Any = type(value)
    if kind in RECORDS:
        found = {}
        for name, (hint, default) in _fields(kind).items():
            member = getattr(value, name)
            data = bool(member) if hint is bool else _data(member, roots)
            if default is _NO_DEFAULT or data != _data(default, []):
                found[name] = data
        return {kind.__name__: found}
    if isinstance(value, tuple):
        return [_data(member, roots) for member in value]
    if isinstance(value, np.dtype):
        return _spelt(value)
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, Expr):
        roots.append(value)
    return value.item() if isinstance(value, np.generic) else value


def written(saved: Saved) -> str:
    roots: list[Expr] = []
    record = _data(saved, roots)
    places = {node: place for place, node in enumerate(walk(roots))}
    nodes = [[x.op, _spelt(x.dtype), x.args, _data(x.detail, [])] for x in places]
    return json.dumps([nodes, record], separators=(",", ":"), default=places.__getitem__)


def _dtype(data: Any) -> DType:
    try:
        match data:
            case str() if DTYPE.fullmatch(data):
                if data[1:] != "bfloat16":
                    return np.dtype(data)
                plain = dtypes.named("bfloat16")
                return plain if data == _spelt(plain) else plain.newbyteorder()
            case [str(base), [*shape]] if all(type(size) is int for size in shape):
                return np.dtype((_dtype(base), tuple(shape)))
    except (TypeError, ValueError, OverflowError) as error:
        raise UnsoundError(f"it has the dtype {brief(data)}: {error}") from None
    raise UnsoundError(f"it has the unknown dtype {brief(data)}")


def _bytes(data: Any) -> bytes:
    try:
        require(list(data) == ["bytes"], f"it has {brief(data)} in the place of bytes")
        return bytes.fromhex(data["bytes"])
    except (TypeError, ValueError):
        raise UnsoundError(f"it has {brief(data)} in the place of bytes") from None


def _detail(data: Any) -> Any:
    if type(data) is list:
        return tuple(map(_detail, data))
    return data if data is None or type(data) in (int, str) else _bytes(data)


def _node_at(place: Any, nodes: list[Expr]) -> Expr:
    if type(place) is not int or not 0 <= place < len(nodes):
        raise UnsoundError(f"it names the node {brief(place)}, which it does not have")
    return nodes[place]


def _node(data: Any, earlier: list[Expr]) -> Expr:
    match data:
        case [str(op), str(spelling), list(places), given] if op in OPERATIONS:
            dtype, args = _dtype(spelling), tuple([_node_at(i, earlier) for i in places])
            if dtype in SCALARS and OPERATIONS[op](dtype, args, detail := _detail(given)):
                with contextlib.suppress(ValueError):  # the operands' shapes differ
                    return Expr(op, dtype, args, detail)
    raise UnsoundError(f"its node {brief(data)} is no operation that this upsweep knows")


def _record(record: Any, data: Any, nodes: list[Expr]) -> Any:
    name, fields = record.__name__, _fields(record)
    require(type(data) is dict, f"its {name} has no fields")
    for key in data:
        require(key in fields, f"its {name} has a field {brief(key)}, unknown to this upsweep")
    for key, (_, default) in fields.items():
        require(key in data or default is not _NO_DEFAULT, f"its {name} has no {key}")
    return record(**{key: _value(x, fields[key][0], key, nodes) for key, x in data.items()})


def _value(data: Any, hint: Any, name: str, nodes: list[Expr]) -> Any:
    """The value of a field. One that is annotated `Any` is a count or a span."""
    hint = int | float | None if hint is Any else hint
    for option in get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,):
        kind, members = get_origin(option) or option, get_args(option)
        if kind is type(data) or (kind is Literal and data in members):
            return data
        if kind is tuple and type(data) is list and members[1:] == (...,):
            return tuple([_value(member, members[0], name, nodes) for member in data])
        if kind in RECORDS and type(data) is dict and list(data) == [kind.__name__]:
            return _record(kind, data[kind.__name__], nodes)
        if kind is Expr and type(data) is int:
            return _node_at(data, nodes)
        if kind is np.dtype and data is not None:
            return _dtype(data)
        if kind is bytes and data is not None:
            return _bytes(data)
    raise UnsoundError(f"its {name} cannot be {brief(data)}")


def read(content: str) -> Saved:
    try:
        match json.loads(content):
            case [list(listed), record]:
                nodes: list[Expr] = []
                for data in listed:
                    nodes.append(_node(data, nodes))
                saved: Saved = _value(record, Saved, "content", nodes)
                return saved
    except (json.JSONDecodeError, RecursionError):
        pass
    except ValueError as error:  # an integer with more digits than Python reads
        raise UnsoundError(str(error)) from None
    raise UnsoundError("its content is not a list of nodes and a record")
