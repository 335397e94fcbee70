"""What `torch.compile` knows of the frame that it is reading. None of this is public in PyTorch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CellType, FunctionType
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo import exc, guards, source, variables
from torch._dynamo.comptime import comptime as comptime
from torch._dynamo.variables.base import AttributeMutationExisting, ValueMutationExisting

Scope = dict[str, Any]  # a frame's locals as `L`, and its globals as `G`
Reader = Callable[[Scope], Any]


class Unpinnable(Exception):
    """A function cannot be part of a graph. The message says why."""


class Frame:
    """The frame of upsweep's that called `comptime`, inside the user's that is being compiled."""

    def __init__(self, context: Any) -> None:
        self._translator = context._i_will_not_complain_if_bc_breaks_InstructionTranslator()
        self._output = self._translator.output
        self._locals = self._translator.symbolic_locals
        self.scope: Scope = {"L": self._output.local_scope, "G": self._output.global_scope}

    def assign(self, name: str, constant: Any) -> None:
        self._locals[name] = variables.ConstantVariable.create(constant)

    def refuse_if_whole(self, reason: str) -> None:
        """Raise if the graph may not break, where the break itself would not tell why."""
        if self._output.root_tx.one_graph:
            raise exc.Unsupported(reason)

    def example(self, name: str) -> Any:
        """A local variable as a graph would be given it, with fake tensors."""

        def fake(x: Any) -> Any:
            return x.node.meta["example_value"] if isinstance(x, torch.fx.Proxy) else x

        return torch.fx.node.map_aggregate(self._locals[name].as_proxy(), fake)

    @contextmanager
    def faking(self) -> Iterator[None]:
        with self._translator.fake_mode, enable_python_dispatcher():
            yield

    def reader(self, name: str) -> Reader:
        """What finds a local variable's value, from the scope that a call starts with."""
        return self._reader(self._locals[name])

    def _reader(self, variable: Any) -> Reader:
        if origin := variable.source:
            origin = origin.base if isinstance(origin, source.NumpyTensorSource) else origin
            code, helpers = compile(origin.name, "<guard>", "eval"), guards._get_closure_vars()
            return lambda scope: eval(code, {**helpers, **scope})
        if isinstance(variable, variables.ConstantVariable):
            value = variable.value
            return lambda scope: value
        if isinstance(variable, variables.NestedUserFunctionVariable):
            return self._maker(variable)
        raise Unpinnable(
            "it is, or it captures, something that the compiled function computes. "
            "Pass such a value in params"
        )

    def _maker(self, function: Any) -> Reader:
        """What makes a function again that the compiled one has made."""
        if function.kwdefaults or function in self._output.side_effects.store_attr_mutations:
            raise Unpinnable("it was made in the compiled function, with attributes or keywords")
        code, names = function.get_code(), function.f_globals
        cells = function.closure.items if function.closure else ()
        captured = [self._reader(self._output.side_effects.load_cell(cell)) for cell in cells]
        defaults = list(map(self._reader, function.defaults.items if function.defaults else ()))

        def made(scope: Scope) -> FunctionType:
            closure = tuple([CellType(read(scope)) for read in captured])
            return FunctionType(code, names, None, tuple([x(scope) for x in defaults]), closure)

        return made

    def pending_changes(self) -> tuple[list[Any], set[str]]:
        """The objects and the globals that the frame has changed. They change once it has run."""
        effects, objects, names = self._output.side_effects, [], set()
        alive = {id(x): x for x in effects.keepalive}
        for key, variable in effects.id_to_variable.items():
            existed = AttributeMutationExisting, ValueMutationExisting
            if isinstance(variable.mutation_type, existed) and effects.is_modified(variable):
                if isinstance(variable, variables.NewGlobalVariable):
                    names.add(variable.source.global_name)
                else:
                    objects.append(alive[key])
        return objects, names

    def overwritten(self) -> list[torch.Tensor]:
        """The graph's inputs that it has written to so far, of which some may be NumPy's arrays."""
        inputs = (node.meta for node in self._output.graph.find_nodes(op="placeholder"))
        return [
            given.example
            for meta in inputs
            if (given := meta.get("grapharg"))
            and isinstance(fake := meta["example_value"], torch.Tensor)
            and (fake.is_inference() or fake._version)
        ]

    def require(self, holds: Callable[[Scope], bool], description: str) -> None:
        """Have a call use the graph only if the condition holds when it starts."""

        def install(builder: Any, guard: Any) -> None:
            names = builder.scope["G"]
            # A guard on the function itself is passed over while its owner's dict is unchanged.
            builder.guard_manager.root.add_epilogue_lambda_guard(
                lambda frame: holds({"L": frame, "G": names}), [description], guard.user_stack
            )

        guards.install_guard(source.GlobalStateSource().make_guard(install))
