"""The functions of the npm package, and the job behind each of their variants."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import upsweep as us
from upsweep._calls import dispatch, operators
from upsweep._calls.call import Call
from upsweep._core.builtin import PAIR
from upsweep._core.dtypes import total_dtype
from upsweep._core.expr import F32, F64, I32, DType
from upsweep._core.forms import SCALAR, Form
from upsweep._core.job import Job
from upsweep._core.operator import Definition, Operator
from upsweep._export import samples
from upsweep._export.choices import Choices, Custom
from upsweep._export.web import smoothing
from upsweep._run.host import Host

DTYPES = (F32, F64, I32)
_FLOATS = (F32, F64)
_FLAGS = ("exclusive", "reverse", "initial", "limit", "adjust")  # each doubles the variants
_RESERVED = ("backend", "dispose", "then", "constructor")

# A job is traced with these values, and the numbers that equal one are left for the caller to give.
_DDOF, _INITIAL = 0.654_296_875, 5_432_100
_MARKS: dict[str, float] = {
    "ddof": _DDOF,
    **{f"initial{i}": _INITIAL + i for i in range(8)},
    **{name: 7_654_321 + i for i, name in enumerate(smoothing.NUMBERS)},
}
_MARKED = {mark: name for name, mark in _MARKS.items()}

Family = Literal["scan", "recurrence", "smoothing", "window"]


class Variant(NamedTuple):
    """A function with one choice of its flags."""

    job: Job
    numbers: list[str]  # the option that gives each `Number` among the job's sources


class _TypedArrays(Host):
    """Gives results the dtypes that the package has arrays for."""

    def __init__(self, name: str) -> None:
        self._name = name

    def result_dtype(self, dtype: DType, widened_from: DType | None = None) -> DType:
        if dtype.kind not in "biuf":
            raise TypeError(f"JavaScript has no array for the {dtype} that {self._name} gives")
        return I32 if dtype.kind != "f" else F64 if dtype == F64 else F32


class WebFunction(NamedTuple):
    """A function of the npm package."""

    name: str
    family: Family
    call: Call  # of a `Bound`, with no items yet
    options: tuple[str, ...]
    dtypes: tuple[DType, ...] = DTYPES
    for_integers: Call | None = None  # where no window can be short of values
    fewest_values: int = 0  # that a window needs, whatever `minPeriods` is
    adjusted: Call | None = None  # where `adjust` is set
    commutes: bool = False  # so `reverse` only moves its windows, and takes no variant

    @property
    def definition(self) -> Definition:
        definition: Definition = self.call.op.definition
        return definition

    def kernel_name(self, dtype: DType) -> str:
        return samples.typed_name(self.name, dtype)

    def _initial(self, dtype: DType) -> Any:
        if self.family == "recurrence":
            return 1, _INITIAL
        state = self.definition.state
        return state.pack([dtype.type(_INITIAL + i) for i in range(len(state.shapes))])

    def _variant(self, dtype: DType, flags: tuple[str, ...], backend: str) -> Variant:
        call = self.for_integers if self.for_integers and dtype == I32 else self.call
        call = self.adjusted if self.adjusted and "adjust" in flags else call
        if self.family == "window" or "limit" in flags:
            # JavaScript gives the window. This one is never short of items, so nothing counts them.
            call = call._replace(rules=replace(call.rules, windowed=True), window=2, min_periods=1)
        traits = call.op.definition.traits
        call = call._replace(
            x=samples.sample(self.definition.item, dtype),
            exclusive="exclusive" in flags,
            reverse="reverse" in flags,
            initial=self._initial(dtype) if "initial" in flags else None,
            dtype=dtype if traits and traits.promote is total_dtype else None,  # or it would widen
            backend=backend,
        )
        job, (_, numbers, *_), *_ = samples.lowered(call, _TypedArrays(self.name))
        options = list(filter(None, map(self._option_of, numbers)))
        return Variant(samples.with_constants(job, numbers, self._option_of), options)

    def variants(self, dtype: DType, backend: str) -> dict[str, Variant]:
        """Each variant, by its flags, which are in the order of `_FLAGS` and joined by spaces."""
        flags = [] if self.commutes else [flag for flag in _FLAGS if flag in self.options]
        choices = itertools.product((False, True), repeat=len(flags))
        actives = (tuple(itertools.compress(flags, chosen)) for chosen in choices)
        return {" ".join(active): self._variant(dtype, active, backend) for active in actives}

    def _option_of(self, number: Any) -> str:
        """The option that a job's number is the mark of, or "" for a constant."""
        name = _MARKED.get(number.item(), "")
        given = smoothing.NUMBERS if self.family == "smoothing" else self.options
        return name if name.rstrip("01234567") in given else ""


def _call_of(function: Any, *args: Any, **options: Any) -> Call:
    return dispatch.FUNCTIONS[function.__name__](*args, **options)


def _marked(op: Operator, *numbers: str, item: Form = SCALAR) -> Call:
    """A call of `op`, whose numbers are the marks of those names."""
    marks = tuple(_MARKS[name] for name in numbers)
    return operators.traced(Call(samples.RULES, op, None, numbers=marks), item)


def _scans() -> Iterator[WebFunction]:
    both, reverse = ("exclusive", "reverse"), ("reverse",)
    for functions, options, dtypes in (
        ((us.cumsum, us.cumprod, us.cummax, us.cummin), both, DTYPES),
        ((us.logcumsumexp,), both, _FLOATS),
        ((us.cumargmax, us.cumargmin), reverse, DTYPES),
        ((us.cummean,), reverse, _FLOATS),
        ((us.cumvar, us.cumstd), (*reverse, "ddof"), _FLOATS),
    ):
        for function in functions:
            call = _call_of(function, None, **{"ddof": _DDOF} if "ddof" in options else {})
            yield WebFunction(
                function.__name__, "scan", operators.traced(call, SCALAR), options, dtypes
            )
    call = operators.traced(_call_of(us.linear_recurrence, None, None), PAIR)
    yield WebFunction("linearRecurrence", "recurrence", call, ("reverse", "initial"))
    yield WebFunction("ffill", "scan", _marked(_call_of(us.ffill, None).op), ("reverse", "limit"))


def _smoothings() -> Iterator[WebFunction]:
    shared = ("alpha", "span", "halflife", "com", "adjust", "minPeriods", "ignoreNa")
    for function in (us.ewma, us.ewmvar, us.ewmstd):
        ops = (_call_of(function, None, alpha=1, adjust=adjust).op for adjust in (False, True))
        plain, adjusted = (_marked(smoothing.operator(op), *smoothing.NUMBERS) for op in ops)
        options = shared if function is us.ewma else (*shared, "bias")
        yield WebFunction(
            function.__name__, "smoothing", plain, options, _FLOATS, adjusted=adjusted
        )


def _window(name: str, item: Form = SCALAR) -> WebFunction:
    call = _call_of(getattr(us, f"rolling_{name}"), *[None] * len(item.shapes), None)
    statistic, ddof = call.op, ["ddof"] * len(call.numbers)
    gives_positions = name.startswith("arg")
    return WebFunction(
        f"rolling{name.capitalize()}",
        "window",
        _marked(statistic.counted(F64), "minPeriods", *ddof, item=item),
        ("minPeriods", "center", "valid", "reverse", *ddof),
        DTYPES if statistic.exact or gives_positions else _FLOATS,
        for_integers=statistic.exact and _marked(statistic.exact),
        fewest_values=statistic.fewest,
        commutes=not gives_positions,  # a tie goes to the latest
    )


def _windows() -> Iterator[WebFunction]:
    yield from map(_window, ("sum", "mean", "min", "max", "var", "std", "argmax", "argmin"))
    yield from (_window(name, PAIR) for name in ("cov", "corr"))


def _custom(custom: Custom) -> WebFunction:
    name, call, dtypes = custom
    definition = call.op.definition
    taken = definition.has_identity, True, not definition.associative
    options = itertools.compress(("exclusive", "reverse", "initial"), taken)
    return WebFunction(name, "scan", call, tuple(options), tuple(dtypes))


def exported(choices: Choices) -> dict[WebFunction, list[DType]]:
    """Each function that was asked for, with the dtypes that were."""
    found = [*_scans(), *_smoothings(), *_windows()]
    found += map(_custom, choices.customs(DTYPES, [*_RESERVED, *(f.name for f in found)]))
    chosen = choices.chosen([f.kernel_name(dtype) for f in found for dtype in f.dtypes])
    dtypes = {f: [dtype for dtype in f.dtypes if f.kernel_name(dtype) in chosen] for f in found}
    return {function: kept for function, kept in dtypes.items() if kept}
