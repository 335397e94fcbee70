"""Calls as people make them: a fresh output, the container in and out, and often a new shape.

The peers are the methods that a user already has.
"""

import functools
import importlib
import importlib.util
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import upsweep as us
from upsweep._bench.answers import require_agreement
from upsweep._bench.peers import module_of
from upsweep._bench.results import Result
from upsweep._bench.timing import Contenders, Functions, best_seconds, best_seconds_on_new_inputs

Arguments = tuple[Any, ...]

_IN_A_BATCH = 100  # of new shapes


class Errand(NamedTuple):
    name: str
    floor: float
    contenders: Callable[[], Functions]
    arguments: Callable[[int], Arguments]  # of a size
    sizes: range  # one, or else each is used once
    peers: tuple[str, ...] = ("NumPy",)

    @property
    def installed_peers(self) -> list[str]:
        return [x for x in self.peers if importlib.util.find_spec(module_of(x))]


def _values(*shape: int) -> Any:
    return np.random.default_rng(shape).random(shape)


def _array(length: int) -> Arguments:
    return (_values(length),)


def _array_and_window(length: int) -> Arguments:
    return _values(length), 5 + length % 13


def _tensor(length: int) -> Arguments:
    return importlib.import_module("torch").tensor(_values(8, length).astype("f4")), 1


def _holed(length: int) -> Any:
    values = _values(length)
    return np.where(values < 0.01, np.nan, values)


def _wide(columns: int) -> Any:
    values = _values(250, columns)
    values[0] = np.nan
    return values


def _pandas_series(length: int) -> Arguments:
    return (importlib.import_module("pandas").Series(_holed(length)),)


def _pandas_frame(columns: int) -> Arguments:
    return (importlib.import_module("pandas").DataFrame(_wide(columns)).astype("Float64"),)


def _polars_series(length: int) -> Arguments:
    return (importlib.import_module("polars").Series(_holed(length), nan_to_null=True),)


def _polars_frame(columns: int) -> Arguments:
    return (importlib.import_module("polars").DataFrame(_wide(columns)).fill_nan(None),)


def _sums() -> Functions:
    def with_pytorch(x: Any) -> Any:
        torch = importlib.import_module("torch")
        return torch.cumsum(torch.from_numpy(x), 0)

    return {"upsweep": us.cumsum, "NumPy": np.cumsum, "PyTorch": with_pytorch}


def _means() -> Functions:
    return {
        "upsweep": us.rolling_mean,
        "Bottleneck": importlib.import_module("bottleneck").move_mean,
    }


def _tensor_sums() -> Functions:
    return {"upsweep": us.cumsum, "PyTorch": importlib.import_module("torch").cumsum}


def _pandas_sums() -> Functions:
    return {"upsweep": us.cumsum, "pandas": lambda x: x.cumsum()}


def _polars_sums() -> Functions:
    return {"upsweep": us.cumsum, "Polars": lambda x: x.cum_sum()}


def _polars_frame_sums() -> Functions:
    every_column = importlib.import_module("polars").all()
    return {"upsweep": us.cumsum, "Polars": lambda x: x.select(every_column.cum_sum())}


def _pushes() -> Functions:
    return {"upsweep": us.Stream(us.ops.add).push, "NumPy": np.cumsum}


def _just(size: int) -> range:
    return range(size, size + 1)


_SHORT, _LONGER = range(20, 2001), range(2000, 20_001)
_NEW_MEANS = functools.partial(
    Errand, contenders=_means, arguments=_array_and_window, peers=("Bottleneck",)
)
_PANDAS = functools.partial(Errand, contenders=_pandas_sums, peers=("pandas",))
ERRANDS = (
    Errand("cumsum, new lengths of 20 to 2,000", 1, _sums, _array, _SHORT),
    Errand("cumsum, new lengths of 2,000 to 20,000", 2, _sums, _array, _LONGER),
    _NEW_MEANS("rolling_mean, new lengths of 20 to 2,000", 0.7, sizes=_SHORT),
    _NEW_MEANS("rolling_mean, new lengths of 2,000 to 20,000", 1, sizes=_LONGER),
    Errand(
        "cumsum, tensors of 8 rows, new lengths",
        0.7,
        _tensor_sums,
        _tensor,
        range(100, 3001),
        ("PyTorch",),
    ),
    Errand("cumsum, 10^7 items", 1.5, _sums, _array, _just(10**7), ("NumPy", "PyTorch")),
    _PANDAS(
        "cumsum, pandas Series of 1,000 with NaN", 1, arguments=_pandas_series, sizes=_just(1000)
    ),
    _PANDAS(
        "cumsum, pandas Series of 100,000 with NaN", 2, arguments=_pandas_series, sizes=_just(10**5)
    ),
    Errand(
        "cumsum, Polars Series of 100,000 with nulls",
        1,
        _polars_sums,
        _polars_series,
        _just(10**5),
        ("Polars",),
    ),
    Errand(
        "cumsum, Polars frame of 250 by 1,000 with nulls",
        0.25,
        _polars_frame_sums,
        _polars_frame,
        _just(1000),
        ("Polars",),
    ),
    _PANDAS(
        "cumsum, pandas frame of 250 by 1,000, Float64",
        1,
        arguments=_pandas_frame,
        sizes=_just(1000),
    ),
    Errand("Stream.push, 16 items", 0.5, _pushes, _array, _just(16)),
)


def _called(functions: Functions, arguments: Arguments) -> Contenders:
    return {name: functools.partial(f, *arguments) for name, f in functions.items()}


def _is_implemented(function: Callable[..., Any], arguments: Any) -> bool:
    """An older version of a peer may lack an option."""
    try:
        function(*arguments)
    except NotImplementedError:
        return False
    return True


def run(errand: Errand, rounds: int) -> Result:
    every = errand.contenders()
    functions = {name: every[name] for name in ("upsweep", *errand.installed_peers)}
    if "PyTorch" in functions:
        importlib.import_module("torch").set_num_threads(us.get_num_threads())
    # Every batch spans the whole range, and no two share a size. The first checks and warms up.
    sizes = errand.sizes[:: max(len(errand.sizes) // (_IN_A_BATCH * (rounds + 1)), 1)]
    first, *batches = (
        list(map(errand.arguments, sizes[i :: rounds + 1])) for i in range(rounds + 1)
    )
    tried = errand.contenders()  # others, as a stream would remember the trial
    functions = {name: f for name, f in functions.items() if _is_implemented(tried[name], first[0])}
    for arguments in first:
        require_agreement(errand.name, _called(functions, arguments))
    if len(sizes) > 1:
        seconds = best_seconds_on_new_inputs(functions, first, batches)
    else:
        seconds = best_seconds(_called(functions, first[0]), rounds)
    return Result.of(errand.name, seconds, errand.floor)
