"""The one GPU algorithm: a track is scanned tile by tile, from its prefix if it has one."""

from collections.abc import Sequence

from upsweep._codegen.gpu.spec import Dialect, Spec
from upsweep._codegen.gpu.states import State, States
from upsweep._codegen.gpu.tile import Tile
from upsweep._codegen.gpu.totals import Totals
from upsweep._codegen.gpu.track import Track
from upsweep._core.expr import I32, Expr, Exprs, const, substitute


class _Kernel:
    def __init__(self, spec: Spec, dialect: Dialect, name: str) -> None:
        self._spec, self._program, self._run = spec, spec.program, spec.workgroup.items
        self.track = Track(spec, dialect, name)
        self._body = self.track.body
        self._finals = len(spec.program.inputs) + len(spec.program.project)
        self._steady = self._steady_inputs()
        self._states = States(spec.program, self._body, self._steady)

    def _read_once(self, name: str, first: int, blanks: Exprs, wanted: Expr) -> Exprs:
        track, values = self.track, list(blanks)
        for i, access in enumerate(self._spec.accesses[first : first + len(blanks)]):
            if access and access.steady:
                (values[i],) = self._body.variables(f"{name}{i}", (blanks[i],))
                with self._body.when(wanted):
                    loaded = track.load(first + i, blanks[i].dtype, track.address(first + i))
                    self._body.assign((values[i],), (loaded,))
        return tuple(values)

    def _steady_inputs(self) -> Exprs:
        blanks = tuple(const(0, dtype) for dtype in self._program.inputs)
        return self._read_once("steady", 0, blanks, self.track.count > 0)

    def _start(self) -> tuple[State, list[State]]:
        """The carry, and the prefix if that is to be joined to each output by itself."""
        track, states, program = self.track, self._states, self._program
        start = State(states.opening(), track.stretch.eq(0)) if program.seeded else states.absent
        first = self._finals + len(program.closing)
        if first == len(self._spec.accesses):
            return states.variable("carry", start), []
        follows = self._body.let("follows", (track.stretch > 0) & (track.count > 0))
        prefix = State(self._read_once("prefix", first, states.absent.parts, follows), follows)
        if self._spec.nested:
            return states.variable("carry", start), [prefix]
        return states.variable("carry", prefix.or_else(start)), []

    def _close(self, state: State) -> None:
        closing = substitute(self._program.closing, {"left": state.parts})
        for field, value in enumerate(self._body.lets("closing", closing), self._finals):
            self.track.store(field, value, self.track.address(field))

    def _advance(self, state: State, tile: Tile, first: int = 0) -> None:
        with self._body.each("k", self._run, first) as k:
            self._states.assign(state, self._states.stepped(state, tile.item(k)))

    def _write(self, tile: Tile, state: State, prefixes: list[State]) -> None:
        """Go along this thread's run from `state`. The `prefixes` are the innermost first."""
        track, states, program, body = self.track, self._states, self._program, self._body
        outputs = [body.array(f"y{i}", x.dtype, self._run) for i, x in enumerate(program.project)]

        with body.each("k", self._run) as k:
            item = tile.item(k)

            def show(parts: Exprs) -> None:
                shown = substitute(program.project, {"left": parts, "item": item})
                body.assign(tuple(values[k] for values in outputs), shown)

            if program.exclusive:
                show(states.after(prefixes, state).otherwise(states.opening()))
            states.assign(state, states.stepped(state, item))
            after = states.after(prefixes, State(state.parts))
            if not program.exclusive:
                show(after.parts)
            if program.closing:
                with body.when(tile.position(k).eq(track.ahead - 1) & track.ahead.eq(track.count)):
                    self._close(after)
        tile.store(outputs)

    def _scan_together(self, tile: Tile, totals: Totals, carry: State, outer: list[State]) -> None:
        states = self._states
        total = states.variable("total", states.lifted(tile.item(const(0, I32))))
        self._advance(total, tile, first=1)
        near, far = totals.scan(total, carry)
        if self._program.project and self._spec.nested:
            self._write(tile, states.variable("state", states.absent), [near, far, *outer])
        elif self._program.project:
            self._write(tile, states.variable("state", states.joined(far, near)), [])

    def build(self) -> None:
        track, body, index = self.track, self._body, self.track.dialect.index
        carry, outer = self._start()
        totals = None if self._spec.workgroup.schedule == "inorder" else Totals(track, self._states)
        # Threads that meet at barriers must all go round as often.
        stop = track.parameter("length") if totals else track.count
        with body.counting(
            "start", const(0, index), stop, (track.depth * self._run).cast(index)
        ) as start:
            tile = Tile(track, start, self._steady)
            if totals:
                self._scan_together(tile, totals, carry, outer)
            elif self._program.project:
                self._write(tile, carry, outer)
            else:
                self._advance(carry, tile)
        if not self._program.project:
            with body.when(track.rank.eq(0) & (track.count > 0)):
                self._close(carry)


def kernel_name(number: int) -> str:
    return f"pass{number}"


def render(specs: Sequence[Spec], dialect: Dialect) -> str:
    """The text of a module with an entry point for each spec."""
    texts = [dialect.preamble]
    for number, spec in enumerate(specs):
        kernel = _Kernel(spec, dialect, kernel_name(number))
        kernel.build()
        texts.append(
            dialect.kernel(kernel_name(number), spec, kernel.track.shared, kernel.track.body.lines)
        )
    return "\n".join(texts)
