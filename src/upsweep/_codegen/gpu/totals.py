"""The scan of a track's thread totals: in order within short chains, and then chain by chain.

At both levels the next prefix is the last result, bit for bit, which keeps a sum monotone. A
logarithmic network would need a join for every one of its levels, at every output, to do that.
"""

from collections.abc import Callable

from upsweep._codegen.gpu.body import named
from upsweep._codegen.gpu.states import FALSE, TRUE, State, States
from upsweep._codegen.gpu.track import Track, least
from upsweep._core.expr import BOOL, I32, Expr, const


class Totals:
    """The totals of a workgroup's runs, which its threads pass to each other."""

    def __init__(self, track: Track, states: States) -> None:
        self._track, self._states, body = track, states, track.body
        workgroup = track.spec.workgroup
        is_unsure = workgroup.shuffles and workgroup.lanes_vary
        self._shuffles = (
            named("can_shuffle", BOOL) if is_unsure else const(workgroup.shuffles, BOOL)
        )
        parts = enumerate(track.spec.program.state)
        self._totals = [track.share(f"totals{i}", dtype, workgroup.threads) for i, dtype in parts]
        self._chain = body.let("chain", least(track.depth, const(workgroup.chain, I32)))
        self._link = body.let("link", track.rank & (self._chain - 1))

    def _publish(self, state: State) -> None:
        self._track.body.assign(self._published(self._track.thread).parts, state.parts)
        self._track.barrier()

    def _published(self, thread: Expr) -> State:
        return State(tuple(totals[thread] for totals in self._totals))

    def _total_behind(self, total: State, back: Expr) -> State:
        """The total of the thread so many places back in this one's chain."""
        track, body = self._track, self._track.body
        shared = self._published(track.thread - back * track.pitch).parts
        shuffled = tuple(Expr("shuffle", x.dtype, (x, back)) for x in total.parts)
        if self._shuffles is TRUE or self._shuffles is FALSE:
            return State(body.lets("earlier", shuffled if self._shuffles is TRUE else shared))
        earlier = body.variables("earlier", total.parts)
        for condition, parts in ((self._shuffles, shuffled), (~self._shuffles, shared)):
            with body.when(condition):
                body.assign(earlier, parts)
        return State(earlier)

    def _unless_shuffling(self, action: Callable[[], None]) -> None:
        if self._shuffles is FALSE:
            action()
        elif self._shuffles is not TRUE:
            with self._track.body.when(~self._shuffles):
                action()

    def _within_chain(self, total: State) -> State:
        """The totals of the threads before this one in its chain."""
        states, body = self._states, self._track.body
        near = states.variable("near", states.absent)
        self._unless_shuffling(lambda: self._publish(total))
        with body.each("j", self._chain - 1) as j:
            earlier = self._total_behind(total, self._link - j)
            with body.when(j < self._link):
                states.assign(near, states.joined(near, earlier))
        self._unless_shuffling(self._track.barrier)
        return near

    def scan(self, total: State, carry: State) -> tuple[State, State]:
        """What comes before this thread: in its chain, and before that. `carry` passes the tile."""
        track, states, body = self._track, self._states, self._track.body
        near = self._within_chain(total)
        self._publish(states.joined(near, total))
        far = states.variable("far", carry)
        with body.counting("end", self._chain - 1, track.depth, self._chain) as end:
            states.assign(carry, states.joined(carry, self._published(track.neighbour(end))))
            with body.when(end < track.rank):
                states.assign(far, carry)
        track.barrier()
        return near, far
