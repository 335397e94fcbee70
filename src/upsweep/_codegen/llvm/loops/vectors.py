"""A nest's code: vectors along its last axis, and each value as far out of the loops as can be."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from upsweep._codegen.elementary import expand
from upsweep._codegen.llvm.builder import INT, Cell, Function, Index, Val
from upsweep._codegen.llvm.loops import memory
from upsweep._codegen.llvm.loops.memory import Bases
from upsweep._codegen.llvm.loops.nests import Nest, Repetition, Routine, Store
from upsweep._codegen.llvm.lowering import Bindings, interleaved, lower, type_of
from upsweep._core import arithmetic, dtypes
from upsweep._core.counts import ceil_div
from upsweep._core.expr import BOOL, U8, DType, Expr, apply, const, select, var, variables, walk

_MOST_COPIES = 4  # vectors that are in flight at once, to hide each other's latency
_MOST_OPERATIONS = 600  # in all those copies, as compiling takes time in proportion


def _load(address: Val, dtype: DType, lanes: int) -> Val:
    if dtype != BOOL:
        return address.load(type_of(dtype, lanes))
    return address.load(type_of(U8, lanes)).convert("trunc", type_of(BOOL, lanes))


def _store(address: Val, value: Val) -> None:
    is_flag = value.type.scalar == "i1"
    address.store(value.convert("zext", type_of(U8, value.type.lanes)) if is_flag else value)


def _applied(fn: Function, lanes: int, template: Expr, operands: Sequence[Val]) -> Val:
    return lower(fn, lanes, (template,), {"item": dict(enumerate(operands))})[0]


def _add_scaled(a: Expr, b: Expr, total: Expr, hasty: bool) -> Expr:
    fused = apply("muladd", a, b, total)
    return fused if hasty else select(a.ne(0) & b.ne(0), fused, total)


def _template(node: Expr, hasty: bool = True) -> Expr:
    """The node's own operation, on scalars. In haste, zero times inf is NaN in a derivative too."""
    args = [x if x.op == "const" else var("item", i, x.dtype) for i, x in enumerate(node.args)]
    if node.op == "add_scaled":
        return _add_scaled(args[0], args[1], args[2], hasty)
    return Expr(
        "mul" if hasty and node.op == "scale" else node.op, node.dtype, tuple(args), node.detail
    )


@functools.lru_cache(1024)
def _operations(template: Expr) -> int:
    return sum(bool(x.args) for x in walk(expand((template,))))


class _Loop(NamedTuple):
    axis: int
    stop: int
    step: int = 1


class _Reduction:
    """How one reduction in a nest is accumulated."""

    def __init__(
        self, store: Store, terms: Sequence[Expr], loops: Sequence[_Loop], hasty: bool
    ) -> None:
        (self.value, self.place), self.terms = store, terms
        how, self.axes = self.value.detail
        dtype, rank = self.value.dtype, len(self.value.args[0].shape)
        self.is_horizontal = rank - 1 in self.axes
        # From this loop inward, the total stays in registers.
        self.level = max((i + 1 for i, x in enumerate(loops) if x.axis not in self.axes), default=0)
        self.in_memory = any(x.axis in self.axes for x in loops[: self.level])
        self.is_carried = self.level < len(loops)
        own = iter(memory.strides_of(self.value.type))
        self.strides = [0 if axis in self.axes else next(own) for axis in range(rank)]
        total, a, b = variables("item", [dtype] * 3)
        if how == "add":
            self.identity, self.join = const(-0.0 if dtype.kind == "f" else 0, dtype), total + a
        else:
            self.identity = const(dtypes.bounds(dtype)[how == "min"], dtype)
            rule = arithmetic.RULES[dtype.kind]["minimum" if how == "min" else "maximum"]
            self.join = select(a > total, a, total) if how == "peak" else rule(total, a)
        self.update = self.join
        if len(terms) == 2:
            self.update = _add_scaled(a, b, total, hasty or self.value.args[0].op == "mul")
        self.cells: list[Cell] = []


class _NestCode:
    def __init__(
        self, fn: Function, nest: Nest, bases: Bases, vector_bytes: int, hasty: bool
    ) -> None:
        self._fn, self._nest, self._bases, self._hasty = fn, nest, bases, hasty
        self._last, self._length = len(nest.shape) - 1, nest.shape[-1] if nest.shape else 1
        reduced = [x for x in nest.stores if x.value.op == "reduce" and x.value not in nest.homes]
        self._stores = [x for x in nest.stores if x not in reduced]
        terms = [self._terms(x.value) for x in reduced]
        roots = [*(x.value for x in self._stores), *(x for own in terms for x in own)]
        views = {x for x in walk(roots, nest.homes) if x.op == "view"}
        self._leaves = {*nest.homes, *views}
        self._nodes = walk(roots, self._leaves)
        widest = max(4, *(x.dtype.itemsize for x in self._nodes))
        self._lanes = min(vector_bytes // widest, memory.padded_length(self._length))
        self._copies = self._count_copies()
        loops = [_Loop(axis, size) for axis, size in enumerate(nest.shape[:-1])]
        loops.append(_Loop(self._last, self._length, self._lanes * self._copies))
        self._loops = sorted(
            (loop for loop in loops if loop.stop > loop.step),
            key=lambda loop: sum(loop.axis in x.value.detail[1] for x in reduced),
        )
        self._reductions = [
            _Reduction(*pair, self._loops, hasty) for pair in zip(reduced, terms, strict=True)
        ]
        self._axes: dict[Expr, set[int]] = {}
        for node in self._nodes:
            if node in self._leaves:
                self._axes[node] = {i for i, n in enumerate(self._source(node)[2]) if n}
            else:
                self._axes[node] = set().union(*(self._axes[x] for x in node.args))
        self._index: dict[int, Val] = {}
        self._values: dict[Expr, list[Val]] = {}
        self._flags: dict[Expr, list[Val]] = {}

    def _terms(self, node: Expr) -> tuple[Expr, ...]:
        """A sum of products takes its factors, and multiplies as it adds."""
        (x,) = node.args
        is_product = x.op in ("mul", "scale") and x.dtype.kind == "f" and x not in self._nest.homes
        return x.args if is_product and node.detail[0] == "add" else (x,)

    def _count_copies(self) -> int:
        computed = (x for x in self._nodes if x not in self._leaves and x.args)
        cost, vectors = (
            sum(map(_operations, map(_template, computed))),
            ceil_div(self._length, self._lanes),
        )
        most = min(max(_MOST_OPERATIONS // max(cost, 1), 1), _MOST_COPIES)
        return max(copies for copies in range(1, most + 1) if vectors % copies == 0)

    def _source(self, leaf: Expr) -> tuple[Expr, int, Sequence[int]]:
        """What a leaf is loaded from, at what offset, and with what strides."""
        if leaf in self._nest.homes:
            return leaf, 0, memory.strides_of(leaf.type)
        return leaf.args[0], *memory.walk_strides(leaf, leaf.shape)

    def _address(
        self, place: memory.Place, strides: Sequence[int], copy: int, start: int = 0
    ) -> Val:
        address = self._bases[place.region]
        for axis, index in self._index.items():
            address += index * strides[axis] if strides and strides[axis] else 0
        return address + (place.offset + start + (copy and copy * self._lanes * strides[-1]))

    def _loaded(self, leaf: Expr, copy: int) -> Val:
        source, start, strides = self._source(leaf)
        if source not in self._nest.homes:
            return _applied(self._fn, self._lanes, source, ())
        address = self._address(self._nest.homes[source], strides, copy, start)
        if self._last in self._axes[leaf]:
            return _load(address, leaf.dtype, self._lanes)
        return _load(address, leaf.dtype, 1).splat(self._lanes)

    def _computed(self, node: Expr, copies: range) -> list[Val]:
        if node in self._leaves:
            return [self._loaded(node, copy) for copy in copies]
        operands = list(enumerate(map(self._vectors, node.args)))
        bindings: list[Bindings] = [{"item": {i: x[copy] for i, x in operands}} for copy in copies]
        found = interleaved(self._fn, self._lanes, (_template(node, self._hasty),), bindings)
        return [vector for (vector,) in found]

    def _vectors(self, node: Expr) -> list[Val]:
        """One for each copy. Flags are made where they are used, as few machines can keep them."""
        made = self._flags if node.dtype == BOOL else self._values
        if node not in made:
            distinct = self._copies if self._last in self._axes[node] else 1
            made[node] = self._computed(node, range(distinct)) * (self._copies // distinct)
        return made[node]

    def emit(self) -> None:
        for each in self._reductions:
            if each.in_memory:
                size = each.value.dtype.itemsize
                lanes = min(self._lanes, memory.padded_length((1, *each.value.shape)[-1]))
                with self._fn.loop(0, memory.bytes_of(each.value.type), lanes * size) as offset:
                    identity = _applied(self._fn, lanes, each.identity, ())
                    _store(each.place.address(self._bases) + offset, identity)
        self._emit_level(0)

    def _emit_level(self, level: int) -> None:
        self._flags = {}
        inner = {loop.axis for loop in self._loops[level:]}
        own = [each for each in self._reductions if each.level == level]
        for each in own:
            self._open(each)
        for node in self._nodes:
            if node.dtype != BOOL and not self._axes[node] & inner:
                self._vectors(node)
        if level < len(self._loops):
            axis, stop, step = self._loops[level]
            with self._fn.loop(0, stop, step) as self._index[axis]:
                self._emit_level(level + 1)
            del self._index[axis]
        else:
            self._emit_innermost()
        for each in own:
            self._close(each)

    def _emit_innermost(self) -> None:
        copies = range(self._copies)
        values = [self._vectors(x.value) for x in self._stores]
        for each in self._reductions:
            for copy in copies:
                cell = each.cells[copy % len(each.cells)]
                terms = [self._vectors(x)[copy] for x in each.terms]
                total = _applied(self._fn, self._lanes, each.update, [before := cell.get(), *terms])
                is_ragged = each.is_horizontal and self._length % self._lanes and copy == copies[-1]
                cell.set(self._within(copy).choose(total, before) if is_ragged else total)
        for store, vectors in zip(self._stores, values, strict=True):
            for copy, vector in enumerate(vectors):
                _store(
                    self._address(store.place, memory.strides_of(store.value.type), copy), vector
                )

    def _within(self, copy: int) -> Val:
        """Which lanes hold scalars, and not padding."""
        fn, lanes = self._fn, self._lanes
        start: Index = self._index.get(self._last, 0)
        left = fn.word(self._length - copy * lanes - start).convert("trunc", INT)
        counted = fn.vector([fn.constant(lane, INT) for lane in range(lanes)])
        return counted < left.splat(lanes)

    def _open(self, each: _Reduction) -> None:
        def first(copy: int) -> Val:
            if each.in_memory and not each.is_horizontal:
                address = self._address(each.place, each.strides, copy)
                return _load(address, each.value.dtype, self._lanes)
            return _applied(self._fn, self._lanes, each.identity, ())

        count = 1 if each.is_horizontal and not each.is_carried else self._copies
        each.cells = [Cell(self._fn, first(copy)) for copy in range(count)]

    def _close(self, each: _Reduction) -> None:
        def joined(a: Val, b: Val) -> Val:
            return _applied(self._fn, a.type.lanes, each.join, (a, b))

        totals = [cell.get() for cell in each.cells]
        if not each.is_horizontal:
            for copy, total in enumerate(totals):
                _store(self._address(each.place, each.strides, copy), total)
            return
        total, address = (
            functools.reduce(joined, totals),
            self._address(each.place, each.strides, 0),
        )
        while (half := total.type.lanes // 2) > 1:
            total = joined(
                total.shuffle(total, range(half)), total.shuffle(total, range(half, 2 * half))
            )
        total = joined(total.lane(0), total.lane(1)) if half else total
        _store(
            address, joined(_load(address, each.value.dtype, 1), total) if each.in_memory else total
        )


def emit(fn: Function, routine: Routine, bases: Bases, vector_bytes: int, hasty: bool) -> None:
    for step in routine:
        if isinstance(step, Nest):
            _NestCode(fn, step, bases, vector_bytes, hasty).emit()
        elif isinstance(step, Repetition):
            with fn.loop(0, step.times) as turn:
                step.turn.address(bases).store(turn.convert("trunc", INT))
                emit(fn, step.routine, bases, vector_bytes, hasty)
        else:
            step.emit(fn, bases)
