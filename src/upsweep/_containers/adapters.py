"""Which adapter takes which classes. Each is imported when its first array is seen."""

import functools
from typing import Any

from upsweep import _floors, _locks
from upsweep._calls.dispatch import Adapter

_OF_ARROW = "Array", "ChunkedArray", "RecordBatch", "Table"


def _loaded(name: str, library: str) -> Any:
    with _locks.COMPILING:  # the check may import
        _floors.require(library)
        return _locks.imported(f"{__package__}.{name}")


def _adapter(name: str, *classes: str, **details: Any) -> tuple[str, Adapter]:
    library = classes[0].partition(".")[0] if classes else name
    return name, Adapter(functools.partial(_loaded, name, library), classes, **details)


ADAPTERS = dict(
    [
        _adapter("pyarrow", *(f"pyarrow.{name}" for name in _OF_ARROW)),
        _adapter("datasets", "xarray.Dataset"),
        _adapter("xarray", "xarray.DataArray"),
        _adapter("expressions", "polars.Expr"),
        _adapter("pandas", "pandas.DataFrame", "pandas.Series"),
        _adapter("polars", "polars.DataFrame", "polars.Series"),
        _adapter("masked", "numpy.MaskedArray"),
        _adapter("jax", mark="aval", arrays="JAX arrays"),
        _adapter("torch", mark="__torch_dispatch__", arrays="PyTorch tensors"),
        _adapter("dask", "dask.Array", arrays="Dask arrays"),
        _adapter("cupy", "cupy.ndarray", arrays="CuPy arrays"),
        _adapter("numpy"),
    ]
)
