"""The error for an unknown keyword, which says what was probably meant."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import NoReturn, ParamSpec, TypeVar

from upsweep import _locks

P = ParamSpec("P")
T = TypeVar("T")

# Other libraries' words for upsweep's.
_SYNONYMS = {"dim": "axis", "dims": "axis", "axes": "axis", "min_count": "min_periods"}
_SYNONYMS |= {"min_samples": "min_periods", "window_size": "window", "correction": "ddof"}


def refuse(name: str, keyword: str, known: Sequence[str]) -> NoReturn:
    near = _locks.imported("difflib").get_close_matches(
        _SYNONYMS.get(keyword, keyword), known, 1, 0.7
    )
    advice = f"did you mean {near[0]!r}?" if near else f"it takes {', '.join(known)}"
    raise TypeError(f"{name}() got an unexpected keyword argument {keyword!r}; {advice}")


def naming_keywords(function: Callable[P, T]) -> Callable[P, T]:
    name = function.__qualname__.removesuffix(".__init__")
    signature = inspect.signature(function)
    known = tuple(each for each in signature.parameters if each != "self")

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        for keyword in kwargs:
            if keyword not in known:
                refuse(name, keyword, known)
        return function(*args, **kwargs)

    checked.__signature__ = signature  # type: ignore[attr-defined]
    return checked
