"""A thread's place: which track it works on, and where that track's fields lie."""

import functools
import operator

from upsweep._codegen.gpu.body import Array, Body, named, recast
from upsweep._codegen.gpu.spec import Access, Dialect, Spec
from upsweep._core.expr import I32, DType, Expr, apply, const, select


def least(a: Expr, b: Expr) -> Expr:
    return select(a < b, a, b)


class Track:
    """A thread's track. It is the `rank`-th of `depth` that share it, `pitch` apart."""

    def __init__(self, spec: Spec, dialect: Dialect, name: str) -> None:
        self._name = name
        self.spec, self.dialect, self.body = spec, dialect, Body(dialect)
        self.shared: list[tuple[Array, int]] = []
        self.thread = named("thread", I32)
        self._locate(self._share_out())

    def parameter(self, name: str) -> Expr:
        return named(f"p.{name}", self.dialect.index)

    def _share_out(self) -> Expr:
        """The number of this thread's track."""
        body, thread, workgroup, index = (
            self.body,
            self.thread,
            self.spec.workgroup,
            self.dialect.index,
        )
        self.rank, self.depth, self.pitch = const(0, I32), const(1, I32), const(1, I32)
        if workgroup.schedule == "inorder":
            return body.let(
                "track", named("group_index", index) * workgroup.threads + thread.cast(index)
            )
        depth_log = self.parameter("depth_log").cast(I32)
        width_log = body.let("width_log", workgroup.threads.bit_length() - 1 - depth_log)
        self.depth = body.let("depth", const(1, I32) << depth_log)
        if workgroup.schedule == "rows":
            rank, column = thread & (self.depth - 1), thread >> depth_log
        else:
            self.pitch = body.let("pitch", const(1, I32) << width_log)
            rank, column = thread >> width_log, thread & (self.pitch - 1)
        self.rank = body.let("rank", rank)
        return body.let(
            "track", (named("group_index", index) << width_log.cast(index)) + column.cast(index)
        )

    def _locate(self, track: Expr) -> None:
        body, p = self.body, self.parameter
        indices, rest = [], track
        for axis in reversed(range(1, self.spec.axes)):
            outer = body.let("outer", apply("quot", rest, p(f"size{axis}")))
            indices.append(body.let(f"index{axis}", rest - outer * p(f"size{axis}")))
            rest = outer
        self.stretch = body.let("stretch", rest)
        self.ahead = body.let("ahead", p("total") - self.stretch * p("length"))
        exists = (track < p("tracks")) & (indices[0] < p("last_size"))
        self.count = body.let("count", select(exists, least(self.ahead, p("length")), 0))
        indices = [self.stretch, *reversed(indices)]
        self._origins = body.lets(
            "origin",
            tuple(
                functools.reduce(
                    operator.add,
                    (x * p(f"walk{walk}_stride{axis}") for axis, x in enumerate(indices)),
                )
                for walk in range(self.spec.walks)
            ),
        )

    def access(self, field: int) -> Access:
        access = self.spec.accesses[field]
        assert access is not None
        return access

    def step(self, field: int) -> Expr:
        return self.parameter(f"walk{self.access(field).walk}_step")

    def address(self, field: int, position: Expr | None = None) -> Expr:
        """Where a field lies at that position. For a field of positions, this is its value."""
        origin = self.parameter(f"field{field}") + self._origins[self.access(field).walk]
        return origin if position is None else origin + position * self.step(field)

    def load(self, field: int, dtype: DType, address: Expr) -> Expr:
        space = self.access(field).space
        return recast(
            address if space == "position" else self.dialect.memory(space, dtype, address), dtype
        )

    def store(self, field: int, value: Expr, address: Expr) -> None:
        word = self.dialect.memory(self.access(field).space, value.dtype, address)
        self.body.assign((word,), (recast(value, word.dtype),))

    def share(self, name: str, dtype: DType, size: int) -> Array:
        self.shared.append((Array(f"{self._name}_{name}", dtype), size))
        return self.shared[-1][0]

    def barrier(self) -> None:
        self.body.line(self.dialect.barrier)

    def neighbour(self, rank: Expr) -> Expr:
        """The thread of that rank on this track."""
        return self.thread + (rank - self.rank) * self.pitch
