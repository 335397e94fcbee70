"""Recording a call on the host as a script, in which its sizes and numbers are symbols."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from upsweep._backends import cpu
from upsweep._backends.cpu import recall
from upsweep._backends.cpu.script import Script
from upsweep._backends.cpu.structs import WRITEABLE
from upsweep._core.dtypes import Array
from upsweep._core.problem import Layout
from upsweep._core.symbols import Symbol, Worksheet
from upsweep._run.foreign import Described
from upsweep._run.keys import is_told_by_its_key
from upsweep._run.recorder import Later, NeedsValues, StandIn, leaves, refuse
from upsweep._run.rehearsal import HostRecorder
from upsweep._run.threads import get_num_threads


class _Recording:
    """One call, as it is written down: first its arguments, and then what is done with them."""

    def __init__(self) -> None:
        self.sheet = Worksheet()
        self.examples: dict[int, Array] = {}
        self._recorder = HostRecorder(self.sheet, self.examples)
        self._script, self._others = Script(self.sheet), list[Any]()
        self._arrays: list[Any] = []  # the script's value for each of the recorder's arrays
        self._tuples: dict[int, Symbol] = {}  # the same for each argument's, by its stand-in's id
        self._addresses: list[Any] = []  # the same for where each array starts

    def stand_in(self, value: Any) -> Any:
        """The argument with symbols in it. Arguments must come in the order of `recall`."""
        if isinstance(value, Described):
            return self._described(value)
        if isinstance(value, tuple):
            itself = self.sheet.input(id(value))
            rebuilt = tuple.__new__(type(value), list(map(self.stand_in, value)))
            self._tuples[id(rebuilt)] = itself
            return rebuilt
        if type(value) is np.ndarray:
            inputs: list[Any] = list(map(self.sheet.input, recall.inputs_of(value)))
            itself, address, *sizes = inputs
            self.examples[len(self._arrays)] = value
            self._arrays.append(itself)
            layout = Layout(value.dtype, (*sizes[: value.ndim],), (*sizes[value.ndim :],))
            # NumPy warns when `flags.writeable` is read of a result of `broadcast_arrays`.
            return self._recorder.given(layout, address, bool(value.flags.num & WRITEABLE))
        if type(value) in recall.INTEGERS + recall.FLOATS:
            return self.sheet.input(value)
        self._others.append(value)
        return value

    def _described(self, value: Described) -> StandIn:
        """`recall` reads it as any tuple: its own address, and then its members."""
        dtype, (address, shape, steps, *_) = value.dtype, value
        words = id(value), address, id(shape), *shape, id(steps), *steps
        inputs: list[Any] = list(map(self.sheet.input, words))
        itself, address, _, *sizes = inputs
        self.examples[len(self._arrays)] = np.asarray(value)
        self._recorder.described[len(self._arrays)] = value
        self._arrays.append(itself)
        strides = (step * dtype.itemsize for step in sizes[len(shape) + 1 :])
        return self._recorder.given(Layout(dtype, (*sizes[: len(shape)],), (*strides,)), address)

    def script(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        recorder, script = self._recorder, self._script
        if not all(map(is_told_by_its_key, self._others)):
            refuse()
        result = function(recorder, *args, **kwargs)
        given, done = len(self._arrays), 0
        self._addresses = list(map(recorder.address, recorder.arrays[:given]))
        fresh = recorder.fresh(result)
        for finding, source, arrays, launches in recorder.workspace.readings:
            self._run(fresh[len(self._arrays) - given : arrays - given], slice(done, launches))
            script.read(self._addresses[source], finding)
            done = launches
        self._run(fresh[len(self._arrays) - given :], slice(done, None))
        return script.finished(self._made(result))

    def _run(self, fresh: Sequence[Layout], launches: slice) -> None:
        """Make the next arrays, and then some of the recorder's launches."""
        script = self._script
        for layout in fresh:
            original = self._recorder.gathered.get(len(self._arrays))
            array = (
                script.array(layout)
                if original is None
                else script.call(np.ravel, self._arrays[original])
            )
            self._arrays.append(array)
            self._addresses.append(script.data(array))
            size = math.prod(layout.shape) * layout.dtype.itemsize
            if touching := cpu.touching(size, get_num_threads()):
                script.launch(touching, self._addresses[-1:])
        for prepared, operands in self._recorder.launches[launches]:
            for planned in prepared:
                script.launch(planned, list(map(self._address, operands)))

    def _address(self, x: Any) -> Any:
        if type(x) is StandIn:
            return self._addresses[x.source]
        return self._script.address_of(x) if type(x) is Symbol else self._script.data(x)

    def _made(self, value: Any) -> Any:
        """The script's value for a part of the call's result."""
        if type(value) is StandIn:
            is_array = value.source not in self._recorder.described
            return self._arrays[value.source] if is_array else refuse()
        if type(value) is Later:
            made = (
                self._script.integer(x) if type(x) is Symbol else self._made(x)
                for x in value.arguments
            )
            return self._script.call(value.function, *made)
        if type(value) is Symbol:
            return self._script.integer(value) if type(value.example) is int else refuse()
        if {StandIn, Symbol}.isdisjoint(map(type, leaves(value))):
            return self._script.object(value)
        if id(value) in self._tuples:
            return self._tuples[id(value)]
        return self._script.tuple(type(value), list(map(self._made, value)))


def script_for(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """The script of a call, or None if only this call's values stood in the way.

    A call that cannot be recorded gets a script that gives None, so it is tried only once.
    """
    recording = _Recording()
    args = list(map(recording.stand_in, args))
    kwargs = {name: recording.stand_in(value) for name, value in kwargs.items()}
    try:
        return recording.script(function, args, kwargs)
    except (NeedsValues, MemoryError):
        return None
    except Exception:  # the whole way then raises any error, in the caller's own terms
        nothing = Script(recording.sheet)
        return nothing.finished(nothing.object(None))
    finally:  # the recorder is in a cycle, which must not keep the caller's arrays
        recording.examples.clear()
