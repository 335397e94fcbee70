"""What to export: the user's operators and steps, named as `module:name`, and which functions."""

import fnmatch
import importlib
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from upsweep._calls import operators
from upsweep._calls.call import Call
from upsweep._core.expr import DType
from upsweep._core.forms import SCALAR, of_scalars
from upsweep._export import samples

T = TypeVar("T")
R = TypeVar("R")

# It becomes part of a name in C, Rust and JavaScript. Nothing else of the user's is written out.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_FORMS = [SCALAR, *(of_scalars(size, is_tuple=True) for size in range(1, 9))]
_MISFITS = (TypeError, ValueError, IndexError)


class Custom(NamedTuple):
    """An operator or a step of the user's."""

    name: str
    call: Call  # of a `Bound`, with no items yet
    dtypes: list[DType]  # of those that were asked for, the ones that it is defined on


def _imported(reference: str) -> tuple[str, Any]:
    module, _, name = reference.partition(":")
    if not _NAME.fullmatch(name) or not all(map(str.isidentifier, module.split("."))):
        raise ValueError(
            f"{reference!r} is not module:name, with a name of ASCII letters, digits and _"
        )
    if name.startswith("upsweep_"):  # in Rust, it could take the name of another's symbol
        raise ValueError(f"the prefix upsweep_ is the export's own; rename {reference}")
    sys.path.insert(0, os.getcwd())
    try:
        return name, getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"cannot import {reference}: {error}") from error
    finally:
        sys.path.remove(os.getcwd())


def _successes(attempt: Callable[[T], R], choices: Sequence[T], name: str) -> Iterator[R]:
    """What `attempt` makes of each choice that fits. If none does, the first one's error."""
    errors = []
    for choice in choices:
        try:
            made = attempt(choice)
        except _MISFITS as error:
            errors.append(error)
        else:
            yield made
    if len(errors) == len(choices):
        raise ValueError(f"cannot export {name}: {errors[0]}") from errors[0]


def _custom(reference: str, is_step: bool, dtypes: Sequence[DType], check: bool) -> Custom:
    name, function = _imported(reference)
    unbound = Call(replace(samples.RULES, steps=is_step), function, None, check=False)

    def on(dtype: DType, **options: Any) -> DType:
        samples.lowered(call._replace(x=samples.sample(call.op.definition.item, dtype), **options))
        return dtype

    # An item is a scalar if that will do, and else the shortest tuple that will.
    how = " as a step whose state starts as its first item" * is_step
    call = next(_successes(lambda form: operators.traced(unbound, form), _FORMS, reference + how))
    # A dtype must hold the identity too.
    exclusive = call.op.definition.has_identity
    taken = list(_successes(lambda dtype: on(dtype, exclusive=exclusive), dtypes, reference))
    on(taken[0], check=check)
    return Custom(name, call, taken)


class Choices(NamedTuple):
    """The options that all exports share."""

    operators: Sequence[str] = ()
    steps: Sequence[str] = ()
    check: bool = True
    only: Sequence[str] = ()  # patterns of names

    def chosen(self, names: Sequence[str]) -> set[str]:
        """The names that match a pattern of `only`, or all if it has none."""
        found = set()
        for pattern in self.only or ["*"]:
            if not (matches := [name for name in names if fnmatch.fnmatchcase(name, pattern)]):
                raise ValueError(f"--only {pattern!r} matches none of {', '.join(names)}")
            found.update(matches)
        return found

    def customs(self, dtypes: Sequence[DType], reserved: Iterable[str]) -> list[Custom]:
        """The user's operators and steps, imported and traced. None may take a reserved name."""
        # Names become those of files, whose case many file systems ignore.
        found, taken = [], {name.lower(): name for name in reserved}
        for is_step, references in ((False, self.operators), (True, self.steps)):
            for reference in references:
                found.append(custom := _custom(reference, is_step, dtypes, self.check))
                if clash := taken.get(custom.name.lower()):
                    raise ValueError(f"the export already has a {clash}; rename {reference}")
                taken[custom.name.lower()] = custom.name
        return found
