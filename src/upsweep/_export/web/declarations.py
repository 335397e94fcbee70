"""The TypeScript signature of each function."""

from collections.abc import Iterable

from upsweep._core.forms import Form
from upsweep._export.web.functions import WebFunction


def _tuple_or_one(form: Form, member: str) -> str:
    return f"[{', '.join([member] * len(form.shapes))}]" if form.is_tuple else member


def _signature(function: WebFunction) -> str:
    definition = function.definition
    arguments = {
        "scan": f"x: {_tuple_or_one(definition.item, 'Input')}",
        "recurrence": "a: Input | number, b: Input",
        "smoothing": "x: Input",
        "window": f"x: Input, {'y: Input, ' * definition.item.is_tuple}window: number",
    }[function.family]
    options = " | ".join(f'"{option}"' for option in ("axis", *function.options))
    result = _tuple_or_one(definition.result, "Tensor")
    optional = "" if function.family == "smoothing" else "?"  # its rate has no default
    parameters = f"{arguments}, options{optional}: Pick<Options, {options}>"
    return f"  {function.name}: ({parameters}) => Promise<{result}>;"


def declarations(functions: Iterable[WebFunction]) -> str:
    lines = [
        'import type { Input, Options, Tensor } from "../index.js";\n',
        "export interface Functions {",
        *map(_signature, functions),
        "}\n",
    ]
    return "\n".join(lines)
