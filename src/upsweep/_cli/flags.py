"""The flags of `upsweep run`, made from the signatures and the docstrings of the functions."""

import inspect
import re
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from upsweep._calls.durations import Length
from upsweep._cli import functions

_FILES = "reset", "segments", "by", "times"
_LISTED = 4  # the help of a flag names the functions that take it, if they are no more than this


def spelt(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def _number(text: str) -> int | float | complex:
    """An integer keeps all its digits."""
    for kind in (int, float, complex):
        try:
            return kind(text)
        except ValueError:
            continue
    raise typer.BadParameter(f"{text!r} is not a number")


def _length(text: str) -> Any:
    """A number, or else the text of a duration."""
    try:
        return _number(text)
    except typer.BadParameter:
        return text


def _first_sentences() -> dict[str, str]:
    """What the docstrings' `Args` say of each option. The function that says the most wins."""
    docstrings = (inspect.getdoc(function) or "" for function in functions.ALL.values())
    tables = [re.findall(r"^    (\w+): ((?s:.*?)\.)(?:\s|$)", text, re.M) for text in docstrings]
    return {name: text for table in sorted(tables, key=len) for name, text in table}


def _annotation(option: inspect.Parameter, text: str) -> Any:
    name, kinds = option.name, {option.annotation, *get_args(option.annotation)}
    if name in _FILES:
        return Annotated[Path | None, typer.Option(metavar="FILE.npy", help=text)]
    if bool in kinds:
        negation = f"/{spelt(f'no_{name}')}" if option.default is True else ""
        return Annotated[bool | None, typer.Option(spelt(name) + negation, help=text)]
    if kinds >= set(get_args(Length)):
        return Annotated[Any, typer.Option(parser=_length, metavar="LENGTH", help=text)]
    if name == "initial" or float in kinds:
        return Annotated[Any, typer.Option(parser=_number, metavar="NUMBER", help=text)]
    if name == "axis" or int in kinds:
        return Annotated[int | None, typer.Option(help=text)]
    return Annotated[str | None, typer.Option(help=text)]


def of_all_functions() -> list[inspect.Parameter]:
    """A parameter, as Typer reads them, for each option of any function of one array."""
    takers: dict[str, dict[str, inspect.Parameter]] = {}
    for function, make_call in functions.OF_ONE_ARRAY.items():
        for name, option in functions.parameters(make_call).items():
            takers.setdefault(name, {})[function] = option
    del takers["x"], takers["out"]
    sentences, flags = _first_sentences(), []
    for name, options in sorted(takers.items(), key=lambda taken: -len(taken[1])):
        only = f" For {', '.join(options)}." if len(options) <= _LISTED else ""
        text = " ".join(f"{sentences.get(name, '')}{only}".replace("`", "").split())
        option = next(iter(options.values()))
        annotation = _annotation(option, text)
        flags.append(option.replace(kind=option.KEYWORD_ONLY, default=None, annotation=annotation))
    return flags
