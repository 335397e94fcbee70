"""LLVM IR as text: typed values, structured control flow, and memory of any alignment."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from upsweep._codegen.llvm.machine import Machine

Index: TypeAlias = "Val | int"  # an int is known when the kernel is compiled


class Type(NamedTuple):
    scalar: str
    lanes: int = 1

    def __str__(self) -> str:
        return self.scalar if self.lanes == 1 else f"<{self.lanes} x {self.scalar}>"

    @property
    def suffix(self) -> str:
        """As it is spelt in the name of an intrinsic."""
        scalar = {"float": "f32", "double": "f64"}.get(self.scalar, self.scalar)
        return scalar if self.lanes == 1 else f"v{self.lanes}{scalar}"


VOID, BIT, INT, WORD, POINTER = map(Type, ("void", "i1", "i32", "i64", "ptr"))


def _operation(name: str, result: Type | None = None) -> Callable[[Val, Index], Val]:
    def method(self: Val, other: Index) -> Val:
        each = Type((result or self.type).scalar, self.type.lanes)
        return self.fn.emit(each, f"{name} {self}, {self.like(other).ref}")

    return method


class Val:
    """A value in a function. Its operators are those of a signed integer; a pointer adds bytes."""

    __slots__ = ("fn", "ref", "type")

    def __init__(self, fn: Function, type: Type, ref: str) -> None:
        self.fn, self.type, self.ref = fn, type, ref

    def __str__(self) -> str:
        return f"{self.type} {self.ref}"

    def __bool__(self) -> bool:
        raise TypeError("this value is known only when the kernel runs")

    def like(self, other: Index) -> Val:
        """`other`, as a constant of this value's type if it is a number."""
        return other if isinstance(other, Val) else self.fn.constant(other, self.type)

    def __add__(self, other: Index) -> Val:
        if other == 0:
            return self
        if self.type == POINTER:
            return self.fn.emit(POINTER, f"getelementptr i8, {self}, {self.fn.word(other)}")
        return _operation("add")(self, other)

    def __mul__(self, other: Index) -> Val:
        return _operation("mul")(self, other)

    def __rsub__(self, other: int) -> Val:
        return self.like(other) - self

    def __rfloordiv__(self, other: int) -> Val:
        return self.like(other) // self

    def __abs__(self) -> Val:
        return self.at_least(-self)

    def __neg__(self) -> Val:
        return self.like(0) - self

    __radd__, __rmul__, __sub__ = __add__, __mul__, _operation("sub")
    __floordiv__, __mod__ = _operation("udiv"), _operation("urem")
    __and__, __or__ = _operation("and"), _operation("or")
    __lt__, __ge__ = _operation("icmp slt", BIT), _operation("icmp sge", BIT)
    __gt__, __le__ = _operation("icmp sgt", BIT), _operation("icmp sle", BIT)
    eq, ne = _operation("icmp eq", BIT), _operation("icmp ne", BIT)

    def is_null(self) -> Val:
        return self.eq(self.fn.null())

    def choose(self, chosen: Index, otherwise: Index) -> Val:
        a = self.fn.word(chosen)
        return self.fn.emit(a.type, f"select {self}, {a}, {a.like(otherwise)}")

    def at_most(self, limit: Index) -> Val:
        return (self < limit).choose(self, limit)

    def at_least(self, limit: Index) -> Val:
        return (self > limit).choose(self, limit)

    def convert(self, how: str, to: Type) -> Val:
        return self.fn.emit(to, f"{how} {self} to {to}")

    def load(self, type: Type = WORD) -> Val:
        return self.fn.emit(type, f"load {type}, {self}, align 1")

    def store(self, value: Index) -> None:
        self.fn.do(f"store {self.fn.word(value)}, {self}, align 1")

    def words(self, count: int, type: Type = WORD) -> list[Val]:
        """Load that many consecutive 64-bit words."""
        return [(self + 8 * i).load(type) for i in range(count)]

    def clear(self, size: Val) -> None:
        """Store that many zero bytes."""
        zero, is_volatile = self.fn.constant(0, Type("i8")), self.fn.constant(0, BIT)
        self.fn.call(VOID, "llvm.memset.p0.i64", self, zero, size, is_volatile)

    def copy_from(self, source: Val, size: Val) -> None:
        is_volatile = self.fn.constant(0, BIT)
        self.fn.call(VOID, "llvm.memcpy.p0.p0.i64", self, source, size, is_volatile)

    def lane(self, index: int) -> Val:
        if self.type.lanes == 1:
            return self
        return self.fn.emit(Type(self.type.scalar), f"extractelement {self}, i32 {index}")

    def splat(self, lanes: int) -> Val:
        if lanes == 1:
            return self
        empty = self.fn.constant("poison", Type(self.type.scalar, lanes))
        first = self.fn.emit(empty.type, f"insertelement {empty}, {self}, i32 0")
        return first.shuffle(empty, [0] * lanes)

    def part(self, first: int, count: int) -> Val:
        """A shorter vector, of consecutive lanes."""
        return self.shuffle(self, range(first, first + count))

    def any(self) -> Val:
        """Whether any lane of a mask is set."""
        return self.convert("bitcast", Type(f"i{self.type.lanes}")).ne(0)

    def first_set(self, start: Val) -> Val:
        """The first lane of a mask, from `start` on, that is set; or a number past its last."""
        bits = self.convert("bitcast", Type(f"i{self.type.lanes}")).convert("zext", WORD)
        later = self.fn.emit(WORD, f"lshr {bits}, {start.ref}")
        return start + self.fn.call(WORD, "llvm.cttz.i64", later, self.fn.constant(0, BIT))

    def shuffle(self, other: Val, picks: Sequence[int]) -> Val:
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        result = Type(self.type.scalar, len(picks))
        return self.fn.emit(result, f"shufflevector {self}, {other}, {mask}")


def joined(pieces: Sequence[Val]) -> Val:
    """One vector from a power of two of them."""
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [a.shuffle(b, range(2 * a.type.lanes)) for a, b in pairs]
    return pieces[0]


class Cell:
    """A variable, which LLVM keeps in a register."""

    def __init__(self, fn: Function, initial: Index) -> None:
        self._type = fn.word(initial).type
        self._address = fn.allocate(str(self._type))
        self.set(initial)

    def get(self) -> Val:
        return self._address.load(self._type)

    def set(self, value: Index) -> None:
        self._address.store(value)


class Function:
    def __init__(
        self, module: Module, name: str, result: Type, parameters: dict[str, Type]
    ) -> None:
        self.module = module
        self.parameters = [Val(self, type, f"%{key}") for key, type in parameters.items()]
        self.name, self.internal, self.attributes, self.section = name, False, ["nounwind"], ""
        self._signature = f"{result} @{name}({', '.join(map(str, self.parameters))})"
        self._stack: list[str] = []
        self._slots: dict[tuple[Type, int], str] = {}
        self._lines: list[str] = []
        self._numbers = itertools.count()

    def __str__(self) -> str:
        head = ["define", *["internal"] * self.internal, self._signature, *self.attributes]
        head += [f'section "{self.section}"', "{"] if self.section else ["{"]
        return "\n".join([" ".join(head), *self._stack, *self._lines, "}"])

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def emit(self, type: Type, instruction: str) -> Val:
        value = Val(self, type, f"%v{next(self._numbers)}")
        self.do(f"{value.ref} = {instruction}")
        return value

    def allocate(self, what: str) -> Val:
        address = Val(self, POINTER, f"%s{next(self._numbers)}")
        self._stack.append(f"  {address.ref} = alloca {what}, align 16")
        return address

    def slot(self, type: Type, index: int) -> Val:
        """Stack memory that all who ask for it share, as WebAssembly's stack is small."""
        if (type, index) not in self._slots:
            self._slots[type, index] = self.allocate(str(type)).ref
        return self.constant(self._slots[type, index], POINTER)

    def constant(self, literal: int | str, type: Type = WORD) -> Val:
        whole = type.lanes == 1 or literal in ("poison", "zeroinitializer")
        return Val(self, type, str(literal) if whole else f"splat ({type.scalar} {literal})")

    def null(self) -> Val:
        return self.constant("null", POINTER)

    def text(self, text: str) -> Val:
        """A C string. It must be plain ASCII, with no quotes or backslashes."""
        name = f'@"upsweep.text.{text}"'
        self.module.parts[name] = f'{name} = private constant [{len(text) + 1} x i8] c"{text}\\00"'
        return self.constant(name, POINTER)

    def data(self, content: bytes) -> Val:
        name, escaped = f"@{self.name}.data", "\\" + content.hex("\\")
        definition = f'private constant [{len(content)} x i8] c"{escaped}", align 64'
        self.module.parts[name] = f"{name} = {definition}"
        return self.constant(name, POINTER)

    def word(self, index: Index) -> Val:
        return index if isinstance(index, Val) else self.constant(index)

    def vector(self, scalars: Sequence[Val]) -> Val:
        if len(scalars) == 1:
            return scalars[0]
        vector = self.constant("poison", Type(scalars[0].type.scalar, len(scalars)))
        for lane, scalar in enumerate(scalars):
            vector = self.emit(vector.type, f"insertelement {vector}, {scalar}, i32 {lane}")
        return vector

    def call(self, result: Type, callee: str | Val, *arguments: Val) -> Val:
        """Call an address, or a name, which is declared if this module does not define it."""
        if isinstance(callee, str):
            types = ", ".join(str(argument.type) for argument in arguments)
            self.module.parts.setdefault(callee, f"declare {result} @{callee}({types})")
        target = f"@{callee}" if isinstance(callee, str) else callee.ref
        instruction = f"call {result} {target}({', '.join(map(str, arguments))})"
        if result != VOID:
            return self.emit(result, instruction)
        self.do(instruction)
        return self.constant("poison")

    def finish(self, result: Val | None = None) -> None:
        self.do(f"ret {VOID if result is None else result}")

    def _label(self, hint: str) -> str:
        return f"{hint}{next(self._numbers)}"

    def _branch(self, condition: Val, taken: str, otherwise: str, next_block: str) -> None:
        self.do(f"br {condition}, label %{taken}, label %{otherwise}")
        self._lines.append(f"{next_block}:")

    def _enter(self, block: str) -> None:
        self.do(f"br label %{block}")
        self._lines.append(f"{block}:")

    @contextmanager
    def when(self, condition: Val) -> Iterator[None]:
        then, after = self._label("then"), self._label("after")
        self._branch(condition, then, after, then)
        yield
        self._enter(after)

    def cases(self, value: Val, count: int) -> Iterator[int]:
        """Branch on a value that is less than `count`. Yields each, while its code is written."""
        labels, after = [self._label("case") for _ in range(count)], self._label("after")
        table = " ".join(
            f"{value.like(i)}, label %{label}" for i, label in enumerate(labels[1:], 1)
        )
        self.do(f"switch {value}, label %{labels[0]} [{table}]")
        for i, label in enumerate(labels):
            self._lines.append(f"{label}:")
            yield i
            self.do(f"br label %{after}")
        self._lines.append(f"{after}:")

    @contextmanager
    def repeat(self) -> Iterator[Callable[[Val], None]]:
        """Loop for ever. Yields a function that leaves the loop if its argument holds."""
        top, after = self._label("repeat"), self._label("after")

        def leave_if(condition: Val) -> None:
            stay = self._label("stay")
            self._branch(condition, after, stay, stay)

        self._enter(top)
        yield leave_if
        self.do(f"br label %{top}")
        self._lines.append(f"{after}:")

    @contextmanager
    def loop(self, start: Index, stop: Index, step: Index = 1) -> Iterator[Val]:
        counter = Cell(self, start)
        with self.when(self.word(start) < stop), self.repeat() as leave_if:
            index = counter.get()
            yield index
            counter.set(following := index + step)
            leave_if(following >= stop)


class Module:
    def __init__(self) -> None:
        self.parts: dict[str, str | Function] = {}
        self.machine = Machine("")  # until a kernel in it names one

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.parts.values())) + "\n"

    def function(self, name: str, result: Type, /, **parameters: Type) -> Function:
        function = self.parts[name] = Function(self, name, result, parameters)
        return function
