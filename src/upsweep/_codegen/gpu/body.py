"""The statements of a kernel, in any language of the C family."""

import collections
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from upsweep._codegen.rewrites.iteration import Loop
from upsweep._core.dtypes import unsigned_like
from upsweep._core.expr import I32, DType, Expr, Exprs, const, substitute, walk

_LONGEST_PHRASE = 40  # characters; a longer one is given a name


class Language(Protocol):
    """The spelling of expressions and declarations."""

    def spelt(self, node: Expr, args: list[str]) -> str:
        """An expression that needs no further brackets, and holds each of `args` once."""

    def declaration(self, name: str, dtype: DType, mutable: bool) -> str: ...

    def array(self, name: str, dtype: DType, size: int) -> str: ...

    @property
    def unroll(self) -> str: ...


def named(text: str, dtype: DType) -> Expr:
    """The node for something that the kernel has in scope."""
    return Expr("name", dtype, detail=text)


def recast(x: Expr, dtype: DType) -> Expr:
    """The same bits, extended or cut to another size."""
    if x.dtype == dtype:
        return x
    source, target = (unsigned_like(t) if t.kind == "f" else t for t in (x.dtype, dtype))
    return x.bitcast(source).cast(target).bitcast(dtype)


class Array:
    def __init__(self, name: str, dtype: DType) -> None:
        self.name, self.dtype = name, dtype

    def __getitem__(self, index: Expr | int) -> Expr:
        place = const(index, I32) if isinstance(index, int) else index
        return Expr("element", self.dtype, (place,), self.name)


class Body:
    """The `lines` of a function, as they are being written."""

    def __init__(self, language: Language) -> None:
        self._language, self._depth = language, 1
        self._uses = collections.Counter[str]()
        self.lines: list[str] = []

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    def _fresh(self, hint: str) -> str:
        self._uses[hint] += 1
        return hint if self._uses[hint] == 1 else f"{hint}_{self._uses[hint]}"

    def _declared(self, hint: str, dtype: DType, text: str, mutable: bool = False) -> str:
        name = self._fresh(hint)
        self.line(f"{self._language.declaration(name, dtype, mutable)} = {text};")
        return name

    def _texts(self, roots: Exprs) -> list[str]:
        nodes = walk(roots)
        uses = collections.Counter(itertools.chain(roots, *(node.args for node in nodes)))
        texts: dict[Expr, str] = {}
        loops: dict[tuple[Loop, Exprs], Exprs] = {}
        for node in nodes:
            args = [texts[arg] for arg in node.args]
            if node.op == "iterate":
                key = node.detail[0], node.args
                if key not in loops:
                    loops[key] = self._iterated(key[0], tuple(map(named, args, _dtypes(node.args))))
                texts[node] = loops[key][node.detail[1]].detail
                continue
            if node.op != "element" and args and all(arg.op == "const" for arg in node.args):
                # WGSL refuses a constant expression that overflows.
                args[0] = self._declared("v", node.args[0].dtype, args[0])
            text = node.detail if node.op == "name" else self._language.spelt(node, args)
            is_wordy = len(text) > _LONGEST_PHRASE and node not in roots
            worth_a_name = node.args and (uses[node] > 1 or is_wordy)
            texts[node] = self._declared("v", node.dtype, text) if worth_a_name else text
        return [texts[root] for root in roots]

    def _iterated(self, loop: Loop, initial: Exprs) -> Exprs:
        state = self.variables("w", initial)
        with self._block("for (;;)"):
            with self.when(*substitute((loop.done,), {"left": state})):
                self.line("break;")
            self.assign(state, substitute(loop.update, {"left": state}))
        return state

    def _all_declared(self, hint: str, values: Exprs, mutable: bool) -> Exprs:
        hints = [hint] if len(values) == 1 else [f"{hint}{i}" for i in range(len(values))]
        triples = zip(hints, _dtypes(values), self._texts(values), strict=True)
        return tuple(named(self._declared(*each, mutable), each[1]) for each in triples)

    def lets(self, hint: str, values: Exprs) -> Exprs:
        return self._all_declared(hint, values, mutable=False)

    def let(self, hint: str, value: Expr) -> Expr:
        return self.lets(hint, (value,))[0]

    def variables(self, hint: str, values: Exprs) -> Exprs:
        return self._all_declared(hint, values, mutable=True)

    def array(self, hint: str, dtype: DType, size: int) -> Array:
        name = self._fresh(hint)
        self.line(f"{self._language.array(name, dtype, size)};")
        return Array(name, dtype)

    def assign(self, targets: Exprs, values: Exprs) -> None:
        """Assign all at once, so that the values may depend on the targets."""
        values = self.lets("next", values) if len(values) > 1 else values
        for target, value in zip(targets, values, strict=True):
            self.line("{} = {};".format(*self._texts((target,)), *self._texts((value,))))

    @contextmanager
    def _block(self, head: str) -> Iterator[None]:
        self.line(f"{head} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        with self._block("if ({})".format(*self._texts((condition,)))):
            yield

    @contextmanager
    def counting(self, hint: str, start: Expr, stop: Expr, stride: Expr) -> Iterator[Expr]:
        first, end, by = self._texts((start, stop, stride))
        if stop.op == "const" and self._language.unroll:
            self.line(self._language.unroll)
        name = self._fresh(hint)
        counter = self._language.declaration(name, start.dtype, True)
        with self._block(f"for ({counter} = {first}; {name} < {end}; {name} += {by})"):
            yield named(name, start.dtype)

    @contextmanager
    def each(self, hint: str, stop: Expr | int, start: int = 0) -> Iterator[Expr]:
        end = const(stop, I32) if isinstance(stop, int) else stop
        with self.counting(hint, const(start, I32), end, const(1, I32)) as counter:
            yield counter


def digits(constant: Expr) -> str:
    """A constant's exact digits. A float32's shortest may be out of range, and be refused."""
    return str(constant.value.item()).lower()


def _dtypes(values: Exprs) -> list[DType]:
    return [value.dtype for value in values]


INFIX = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "quot": "/",
    "rem": "%",
    "and": "&",
    "or": "|",
    "xor": "^",
    "shl": "<<",
    "shr": ">>",
    "lt": "<",
    "le": "<=",
    "eq": "==",
    "ne": "!=",
}
