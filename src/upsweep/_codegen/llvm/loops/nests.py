"""From expressions over arrays to nests of loops: what is stored, and which stores share a nest.

An operation on each scalar is computed where it is used. Only what is reduced, rearranged or viewed
is stored, and what would be costly to compute twice.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from upsweep._codegen.llvm.loops import moves
from upsweep._codegen.llvm.loops.lanes import Lanes
from upsweep._codegen.llvm.loops.memory import Memory, Place
from upsweep._core import shaped
from upsweep._core.elimination import elimination
from upsweep._core.evaluate import LIBRARY_BINARY, LIBRARY_UNARY
from upsweep._core.expr import I32, Expr, Shape, substitute, typed, var, walk

WHOLE = frozenset({"reduce", "take", "solve"})  # no part of one is ready before all of it is
COSTLY = frozenset({*LIBRARY_UNARY, *LIBRARY_BINARY, "div", "sqrt", "quot", "rem", "gcd"})
MOST_KEPT = 2**16  # scalars; a larger array is computed again, as it would leave the cache

Homes = Mapping[Expr, Place]


class Store(NamedTuple):
    value: Expr
    place: Place


class Nest(NamedTuple):
    """Loops over `shape`. At each index, every load from the `homes` comes before any store."""

    shape: Shape
    stores: tuple[Store, ...]
    homes: Homes


class Repetition(NamedTuple):
    """A routine that is run so many times, with their count so far at `turn`."""

    routine: "Routine"
    times: int
    turn: Place


Routine = Sequence[Nest | moves.Rearrangement | Repetition]


class _Task(NamedTuple):
    """A store, with the stored values that it loads, and those of them that it loads elsewhere."""

    store: Store
    shape: Shape
    is_whole: bool
    loads: frozenset[Expr]
    scattered: frozenset[Expr]

    @property
    def stands_alone(self) -> bool:
        return self.is_whole and self.store.value.op != "reduce"


def _stored_operands(node: Expr) -> Iterable[Expr]:
    if node.op in ("take", "solve"):
        return node.args
    is_view = node.op == "view"
    return (x for x in node.args if x.op != "const" and (is_view or (node.shape and not x.shape)))


class _Scheduler:
    def __init__(self, targets: Sequence[Store], known: Homes, memory: Memory) -> None:
        self._known, self._memory, self._homes = known, memory, dict(known)
        nodes = walk((x.value for x in targets), known)
        self._homes |= {x: memory.place_of(x) for x in nodes if x.op == "table" and x not in known}
        self._given = frozenset(self._homes)
        self._stores = [x for x in dict.fromkeys(targets) if not self._is_home(x)]
        for value, place in self._stores:
            if value.op not in ("const", "view"):
                self._homes.setdefault(value, place)
        for node in nodes:
            if node not in self._given:
                for stored in (*_stored_operands(node), *[node] * (node.op in WHOLE)):
                    if stored not in self._homes:
                        self._homes[stored] = memory.place_of(stored)
                        self._stores.append(Store(stored, self._homes[stored]))
        order = {node: i for i, node in enumerate(nodes)}
        self._stores.sort(key=lambda x: (order[x.value], self._is_copy(x)))
        self.groups = self._grouped(list(map(self._task, self._stores)))
        self._keep_shared()

    def _is_copy(self, store: Store) -> bool:
        return (
            store.value in self._given or self._homes.get(store.value, store.place) != store.place
        )

    def _inlined(self, store: Store) -> list[Expr]:
        """The nodes that the store computes, and those that it loads."""
        value = store.value
        return [value] if self._is_copy(store) else [*walk(value.args, self._homes), value]

    def _task(self, store: Store) -> _Task:
        value, is_copy, nodes = store.value, self._is_copy(store), self._inlined(store)
        is_whole = value.op in WHOLE and not is_copy
        shape = value.args[0].shape if is_whole else value.shape
        loads = {x for x in nodes if x in self._homes and (is_copy or x is not value)}
        viewed = {x.args[0] for x in nodes if x.op == "view" and x not in loads}
        scattered = {x for x in loads if x in viewed or x.shape != shape}
        return _Task(store, shape, is_whole, frozenset(loads), frozenset(scattered))

    def _grouped(self, pending: list[_Task]) -> list[list[Store]]:
        """Small nests go first, so that as much as can be is ready for each large one."""
        done, groups = set(self._given), []
        while pending:
            ready = (task for task in pending if task.loads <= done)
            first = min(ready, key=lambda task: typed(I32, task.shape).itemsize)
            group, fused = [], set[Expr]()
            for task in [first] if first.stands_alone else pending:
                fits = task is first or (task.shape == first.shape and not task.stands_alone)
                if fits and task.loads <= done | fused and task.scattered <= done:
                    group.append(task)
                    if not task.is_whole and self._is_home(task.store):
                        fused.add(task.store.value)
            done.update(task.store.value for task in group if self._is_home(task.store))
            groups.append([task.store for task in group])
            pending = [task for task in pending if not any(task is each for each in group)]
        return groups

    def _is_home(self, store: Store) -> bool:
        return self._homes.get(store.value) == store.place

    def _keep_shared(self) -> None:
        first_in: dict[Expr, list[Store]] = {}
        for group in self.groups:
            for store in list(group):
                for node in reversed(self._inlined(store)):
                    if node.op in COSTLY and node not in self._homes and node.size <= MOST_KEPT:
                        earlier = first_in.setdefault(node, group)
                        if earlier is not group and node in self._inlined(store):
                            self._homes[node] = self._memory.place_of(node)
                            earlier.append(Store(node, self._homes[node]))

    def overwritten_early(self) -> set[Place]:
        """The places that would be stored to while their old values are still needed."""
        early, written = set(), set[Place]()
        for group in self.groups:
            tasks = list(map(self._task, group))
            whole = {task.store.place for task in tasks if task.is_whole}
            now = {store.place for store in group}
            for task in tasks:
                for node in task.loads & self._known.keys():
                    place = self._known[node]
                    if place in written | whole or (place in now and node in task.scattered):
                        early.add(place)
            written |= now
        return early

    def steps(self, group: list[Store]) -> Routine:
        tasks = list(map(self._task, group))
        value, place = group[0]
        if tasks[0].stands_alone:
            sources = [self._homes[x] for x in value.args]
            if value.op == "take":
                return [moves.rearrangement(value, place, sources, self._memory)]
            return _solving(value, place, sources[0], self._memory)
        own = {store.value for store in group if not self._is_copy(store)}
        homes = {x: self._homes[x] for task in tasks for x in task.loads - own}
        return [Nest(tasks[0].shape, tuple(group), homes)]


def _solving(node: Expr, place: Place, source: Place, memory: Memory) -> Routine:
    height, width, *rows = node.args[0].shape
    names = var("extreme", 0, typed(node.dtype, (height, width))), var("extreme", 1, I32)
    step = substitute((elimination(names[0].type),), {"left": names[:1], "item": names[1:]})
    matrix, turn, cleared = Lanes(max(rows, default=1), lambda x: x is names[0])(names + step)
    known = {x: memory.place_of(x) for x in (matrix, turn)}
    solution = shaped.columns(matrix, height, width)
    return [
        *routine([Store(matrix, known[matrix])], {matrix: source}, memory),
        Repetition(routine([Store(cleared, known[matrix])], known, memory), height, known[turn]),
        *routine([Store(solution, place)], known, memory),
    ]


def routine(targets: Sequence[Store], known: Homes, memory: Memory) -> Routine:
    """What stores each target as if all at once. A place may be one that is `known`, and read."""
    late: list[Store] = []
    while True:
        direct = [Store(x.value, memory.place_of(x.value)) if x in late else x for x in targets]
        scheduler = _Scheduler(direct, known, memory)
        if not (early := scheduler.overwritten_early()):
            break
        late += [x for x in targets if x.place in early]
    steps = [step for group in scheduler.groups for step in scheduler.steps(group)]
    waiting = {x.value: memory.place_of(x.value) for x in late}
    return [*steps, *(routine(late, waiting, memory) if late else ())]
