"""Every use of PyTorch's private names, for what it has no public way to do.

`torch._dynamo` takes a second to load, so only what runs under the compiler names it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import CellType, FunctionType
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._dispatch.python import enable_python_dispatcher
from torch._functorch import pyfunctorch
from torch._higher_order_ops.scan import scan_op as scan_op
from torch._subclasses.functional_tensor import FunctorchFunctionalizeAPI
from torch.autograd import forward_ad

F = TypeVar("F", bound=Callable[..., Any])
Tensors = Sequence[Tensor]
Scope = dict[str, Any]  # a frame's locals as `L`, and its globals as `G`
Reader = Callable[[Scope], Any]

_functorch = torch._C._functorch

LIBRARY = torch._C.__file__  # which links its OpenMP
is_wrapped = _functorch.is_functorch_wrapped_tensor
is_vectorized = _functorch.is_legacy_batchedtensor
has_no_memory = Tensor._is_zerotensor
_count_modes, _is_tracing = torch._C._len_torch_dispatch_stack, torch._C._is_tracing
is_under_torch_func = torch._C._are_functorch_transforms_active
is_forward_mode_on = forward_ad._is_fwd_grad_enabled
below_autograd = torch._C._AutoDispatchBelowAutograd
add_batch_axis, remove_batch_axis = torch._add_batch_dim, torch._remove_batch_dim


def example_size(size: Any) -> Any:
    """The value that a symbolic size has in this call, if it has one, with no guard on it."""
    return size if size.node.hint is None else size.node.hint


def direct_apply(function: Any) -> Callable[..., Any]:
    """An autograd function's `apply`, without the Python that prepares it for `torch.func`."""
    return super(torch.autograd.Function, function).apply  # type: ignore[no-any-return]


def dual_level() -> int:
    """The level of forward mode, or -1 outside it."""
    return forward_ad._current_level  # type: ignore[no-any-return]


def is_being_recorded() -> bool:
    return bool(_count_modes() or _is_tracing())


def all_are_watched() -> bool:
    """Whether forward mode, a dispatch mode or the tracer must see every operation."""
    return forward_ad._current_level >= 0 or is_being_recorded()


@contextmanager
def at_dual_level(level: int) -> Iterator[None]:
    """Set forward mode's level meanwhile, as a graph sets it only in C++."""
    before = dual_level()
    if level <= before:
        yield
        return
    forward_ad._current_level = level
    try:
        yield
    finally:
        forward_ad._current_level = before


@contextmanager
def seen_by_outer_jvp(operands: Tensors) -> Iterator[Tensors]:
    """Yield the operands without the innermost `jvp`'s tangents, with forward mode on.

    PyTorch turns forward mode off inside a `jvp` rule, so an enclosing one would give zeros.
    """
    innermost = _functorch.peek_interpreter_stack()
    if innermost is None or innermost.key() != _functorch.TransformType.Jvp:
        yield operands
        return
    with forward_ad._set_fwd_grad_enabled(True):
        yield [_functorch._unwrap_for_grad(x, innermost.level()) for x in operands]


def past_functionalize(operation: Callable[[Tensors], Tensors], given: Tensors) -> Tensors | None:
    """The operation's results if the innermost transformation is `functionalize`, else None."""
    innermost = pyfunctorch.retrieve_current_functorch_interpreter()
    if innermost.key() != _functorch.TransformType.Functionalize:
        return None
    functional = FunctorchFunctionalizeAPI(innermost)
    unwrapped = functional.unwrap_tensors(given)
    with functional.redispatch_to_next():
        results = operation(unwrapped)
    return list(functional.wrap_tensors(results))


def never_compiled(function: F) -> F:
    """Keep `torch.compile` out of this function and all that it calls, at no cost to a call.

    Where that gives up on a function, it still compiles those beneath it, and ours hold addresses.
    """
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function


def while_compiling() -> Any:
    """What makes the compiler call a function as it reads that line, with a `Frame`'s context."""
    from torch._dynamo.comptime import comptime

    return comptime


class Unpinnable(Exception):
    """A function cannot be part of a graph. The message says why."""


class Frame:
    """What the compiler knows of a frame of upsweep's, inside the user's that it is reading."""

    def __init__(self, context: Any) -> None:
        self._translator = context._i_will_not_complain_if_bc_breaks_InstructionTranslator()
        self._output = self._translator.output
        self._locals = self._translator.symbolic_locals
        self.scope: Scope = {"L": self._output.local_scope, "G": self._output.global_scope}

    def assign(self, name: str, constant: Any) -> None:
        self._locals[name] = torch._dynamo.variables.ConstantVariable.create(constant)

    def refuse_if_whole(self, reason: str) -> None:
        """Raise if the graph may not break, where the break itself would not tell why."""
        if self._output.root_tx.one_graph:
            raise torch._dynamo.exc.Unsupported(reason)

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
        """A function that finds a local variable's value, in the scope that a call starts with."""
        return self._reader(self._locals[name])

    def _reader(self, variable: Any) -> Reader:
        from torch._dynamo import guards, source, variables

        if origin := variable.source:
            origin = origin.base if isinstance(origin, source.NumpyTensorSource) else origin
            text = origin.name() if callable(origin.name) else origin.name  # a method until 2.10
            code, helpers = compile(text, "<guard>", "eval"), guards._get_closure_vars()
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
        """A reader for a function that the compiled one has made. It makes that function again."""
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
        from torch._dynamo.variables import NewGlobalVariable, base

        effects, objects, names = self._output.side_effects, [], set()
        alive = {id(x): x for x in effects.keepalive}
        for key, variable in effects.id_to_variable.items():
            existed = base.AttributeMutationExisting, base.ValueMutationExisting
            if isinstance(variable.mutation_type, existed) and effects.is_modified(variable):
                if isinstance(variable, NewGlobalVariable):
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
        from torch._dynamo import guards, source

        def install(builder: Any, guard: Any) -> None:
            # A guard on the function itself is passed over while its owner's dict is unchanged.
            builder.add_python_lambda_leaf_guard_to_root(
                ["holds({'L': L, 'G': G})"], [description], {"holds": holds}, is_epilogue=True
            )

        guards.install_guard(source.GlobalStateSource().make_guard(install))
