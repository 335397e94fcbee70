"""Moving a tile between memory and the threads, each of which takes a run of consecutive items.

Where that would scatter their reads, they read in stripes, and trade items through shared memory.
"""

import functools
import operator
from collections.abc import Callable, Mapping

from upsweep._codegen.gpu.body import Array, recast
from upsweep._codegen.gpu.spec import staging_word
from upsweep._codegen.gpu.track import Track, least
from upsweep._core.expr import I32, Expr, Exprs, const


class Tile:
    """The items of a track from `start` on. `steady` holds the inputs that never change."""

    def __init__(self, track: Track, start: Expr, steady: Exprs) -> None:
        self._track, self._start, self._steady = track, start, steady
        spec, body = track.spec, track.body
        self._run, self._is_staged = spec.workgroup.items, spec.workgroup.is_staged
        size = (track.depth * self._run).cast(start.dtype)
        self._filled = body.let("filled", least(track.count - start, size).cast(I32))
        if self._is_staged:  # an odd pitch keeps the threads in different banks
            size_in_words = spec.workgroup.threads * (self._run + 1)
            self._staging = track.share("staging", staging_word(spec.program), size_in_words)
        accesses = enumerate(spec.accesses[: len(steady)])
        varying = {i: access for i, access in accesses if access and not access.steady}
        self._counted = [i for i, access in varying.items() if access.space == "position"]
        self._inputs = {
            i: body.array(f"x{i}", steady[i].dtype, self._run)
            for i in varying
            if i not in self._counted
        }
        self._load()

    def _offset(self, k: Expr, striped: bool) -> Expr:
        track = self._track
        return k * track.depth + track.rank if striped else track.rank * self._run + k

    def _position(self, offset: Expr) -> Expr:
        return self._start + offset.cast(self._start.dtype)

    def _slot(self, k: Expr, striped: bool) -> Expr:
        """The word of shared memory for this thread's `k`-th item.

        A stripe holds whole runs, as a track has at least as many threads as a run has items.
        """
        track, run_log = self._track, self._run.bit_length() - 1
        if not striped:
            return self._staging[track.thread * (self._run + 1) + k]
        first = track.neighbour(track.rank >> run_log) * (self._run + 1) + (
            track.rank & self._run - 1
        )
        return self._staging[first + k * ((track.depth >> run_log) * track.pitch * (self._run + 1))]

    def _trade(self, values: Array, to_stripes: bool) -> None:
        body = self._track.body
        with body.each("k", self._run) as k:
            body.assign((self._slot(k, not to_stripes),), (recast(values[k], self._staging.dtype),))
        self._track.barrier()
        with body.each("k", self._run) as k:
            body.assign((values[k],), (recast(self._slot(k, to_stripes), values.dtype),))
        self._track.barrier()

    def _move(self, fields: Mapping[int, Array], move: Callable[[int, Expr, Expr], None]) -> None:
        """Call `move(field, value, address)` on each of this thread's items that is there."""
        track, body = self._track, self._track.body
        first = self._offset(const(0, I32), self._is_staged)
        stride = track.depth if self._is_staged else const(1, I32)
        followed = sorted({*fields, *(x for field in fields for x in track.access(field).mask)})
        starts = tuple(track.address(field, self._position(first)) for field in followed)
        addresses = dict(zip(followed, body.variables("address", starts), strict=True))
        (left,) = body.variables("left", (self._filled - first,))
        with body.each("k", self._run) as k:
            for field, values in fields.items():
                present = (addresses[position] >= 0 for position in track.access(field).mask)
                with body.when(functools.reduce(operator.and_, present, left > 0)):
                    move(field, values[k], addresses[field])
            for field, address in addresses.items():
                body.assign((address,), (address + stride.cast(address.dtype) * track.step(field),))
            body.assign((left,), (left - stride,))

    def _load(self) -> None:
        def load(field: int, value: Expr, address: Expr) -> None:
            self._track.body.assign((value,), (self._track.load(field, value.dtype, address),))

        self._move(self._inputs, load)
        for values in self._inputs.values() if self._is_staged else ():
            self._trade(values, to_stripes=False)

    def position(self, k: Expr) -> Expr:
        return self._position(self._offset(k, striped=False))

    def item(self, k: Expr) -> Exprs:
        """The `k`-th item of this thread's run. Past the track's end it is harmless junk."""
        item = list(self._steady)
        for field, values in self._inputs.items():
            item[field] = values[k]
        for field in self._counted:
            item[field] = recast(self._track.address(field, self.position(k)), item[field].dtype)
        return tuple(item)

    def store(self, outputs: list[Array]) -> None:
        for values in outputs if self._is_staged else ():
            self._trade(values, to_stripes=True)
        self._move(dict(enumerate(outputs, len(self._steady))), self._track.store)
