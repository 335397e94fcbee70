"""A place in a problem's arrays, as seen by some number of lanes."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from upsweep._codegen.llvm import bundles
from upsweep._codegen.llvm.builder import Function, Index, Val
from upsweep._codegen.llvm.lowering import Bindings, Values, lower
from upsweep._codegen.llvm.strands import Strand, times
from upsweep._core.expr import Exprs, used


class Cursor(NamedTuple):
    fn: Function
    lanes: int
    inputs: tuple[Strand, ...]
    outputs: tuple[Strand, ...]
    finals: tuple[Strand, ...]

    def _map(self, change: Callable[[Strand], Strand]) -> "Cursor":
        groups = (self.inputs, self.outputs, self.finals)
        return Cursor(self.fn, self.lanes, *(tuple(map(change, strands)) for strands in groups))

    def at(self, position: Index = 0, lane: Index = 0) -> "Cursor":
        return self._map(lambda strand: strand.at(position, lane))

    def with_lanes(self, lanes: int) -> "Cursor":
        return self._replace(lanes=lanes)

    def folded(self, lanes: int, distance: Index) -> "Cursor":
        """Lanes that lie along this one row, `distance` positions apart."""
        return self._map(lambda t: t.with_pitch(times(distance, t.step))).with_lanes(lanes)

    def flattened(self) -> "Cursor":
        """One row that visits every lane at each position. The strides must allow that."""
        return self._map(lambda strand: strand._replace(step=strand.pitch))

    def read(self, roots: Iterable[Exprs], count: int = 1) -> list[Values]:
        """What `roots` need of each of the next `count` items."""
        needed = used((root for group in roots for root in group), "item")
        vectors: dict[int, list[Val]] = {}
        for i in needed:
            if bundles.moves_together(strand := self.inputs[i], self.lanes, count):
                vectors.update(enumerate(bundles.read(strand, self.lanes, count), i))
            elif i not in vectors:
                vectors[i] = strand.read(self.lanes, count)
        return [{i: vectors[i][position] for i in needed} for position in range(count)]

    def write(self, outputs: Sequence[Sequence[Val]]) -> None:
        """Store the outputs of the next positions."""
        written = 0
        for i, strand in enumerate(self.outputs):
            if bundles.moves_together(strand, self.lanes, len(outputs)):
                written = i + strand.bundle
                bundles.write(strand, [output[i:written] for output in outputs])
            elif i >= written:
                strand.write([output[i] for output in outputs])

    def compute(self, roots: Exprs, bindings: Bindings) -> list[Val]:
        return lower(self.fn, self.lanes, roots, bindings)

    def compute_parts(self, state: Exprs, parts: Iterable[int], bindings: Bindings) -> Values:
        parts = list(parts)
        return dict(zip(parts, self.compute(tuple(state[i] for i in parts), bindings), strict=True))
