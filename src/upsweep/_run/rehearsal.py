"""The recorder of calls on the host. It runs an index's kernels, as later sizes depend on them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from upsweep._backends import cpu, registry
from upsweep._backends.cpu import indexing, launcher
from upsweep._core.dtypes import Array
from upsweep._core.expr import DType
from upsweep._core.job import Job
from upsweep._core.symbols import Symbol, Worksheet, example_of
from upsweep._run import problems
from upsweep._run.direct import Direct
from upsweep._run.recorder import NeedsValues, Recorder, StandIn, refuse
from upsweep._run.threads import get_num_threads
from upsweep._run.workspace import Pieces, Workspace


class Reading(NamedTuple):
    """A finding, the array that holds it, and how many arrays and launches come before it."""

    finding: Symbol
    source: int
    arrays: int
    launches: int


class _Rehearsal(Workspace):
    """A recording's workspace. Each vector is a stand-in, with a real one behind it."""

    def __init__(self, recorder: Recorder, sheet: Worksheet, examples: dict[int, Array]) -> None:
        self._recorder, self._sheet, self._examples = recorder, sheet, examples
        self.readings: list[Reading] = []

    def holds(self, x: Any) -> bool:
        return self._recorder.owns(x)

    def empty(self, length: int, dtype: DType) -> Any:
        return self._recorder.empty(problems.packed(dtype, (length,)))

    def dense(self, vector: Any) -> Any:
        return vector if vector.strides[0] == vector.dtype.itemsize else refuse()

    def launch(self, pieces: Pieces, *operands: Any) -> None:
        # A long call gains little by a script, and would lose much by one that proved unfit.
        if pieces.length > pieces.size:
            refuse()
        self._recorder.launch([indexing.planned(*pieces, get_num_threads())], operands)

    def _example(self, x: Any) -> Array:
        if type(x) is not StandIn:
            return np.asarray(example_of(x))
        if x.source not in self._examples:
            self._examples[x.source] = np.empty(list(map(example_of, x.shape)), x.dtype)
        return self._examples[x.source]

    def read(self, findings: Any, pick: Callable[[list[int]], int] = max) -> Any:
        """The finding of the one piece, as a symbol, once the kernels so far have been run."""
        arrays, launches = self._recorder.arrays, self._recorder.launches
        done = self.readings[-1].launches if self.readings else 0
        for ((code, words),), operands in launches[done:]:
            planned = launcher.Planned(code, list(map(example_of, words)))
            indexing.launch(planned, map(self._example, operands))
        finding = self._sheet.finding(self._example(findings).item())
        self.readings.append(Reading(finding, findings.source, len(arrays), len(launches)))
        return finding

    def values_of(self, vector: Any) -> Any:
        raise NeedsValues


class HostRecorder(Recorder):
    """The recorder whose launches are the CPU back end's.

    `examples` has the real array behind each stand-in that is given, by its source.
    """

    workspace: _Rehearsal

    def __init__(self, sheet: Worksheet, examples: dict[int, Array]) -> None:
        super().__init__(Direct())
        self.workspace = _Rehearsal(self, sheet, examples)

    def looks_up(self, job: Job) -> bool:
        return registry.looks_up(job) or refuse()

    def fetched(self, x: Any) -> Any:
        return x if self.owns(x) else refuse()

    constant = fetched

    def prepare(self, placement: problems.Placement) -> list[Any]:
        if not registry.is_cpu(placement.job.backend):
            refuse()
        return [cpu.planned(each, get_num_threads()) for each in problems.problems_of(placement)]
