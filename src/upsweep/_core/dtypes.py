"""The dtypes that users bring, and the IR scalars that stand for each."""

from typing import Any, TypeAlias

import numpy as np

from upsweep import _locks
from upsweep._core.expr import F32, F64, I64, U8, U16, DType

Array: TypeAlias = np.ndarray[Any, Any]

NAT = np.iinfo(np.int64).min

KIND_NAMES = {
    "b": "bool",
    "i": "signed integers",
    "u": "unsigned integers",
    "f": "floats",
    "c": "complex numbers",
    "m": "timedelta64",
    "M": "datetime64",
}


def kind(dtype: DType) -> str:
    """NumPy's kind letter, with bfloat16 counted as a float."""
    return "f" if dtype.kind == "V" and dtype.name == "bfloat16" else dtype.kind


def named(name: str) -> DType:
    """The dtype of that name. NumPy knows bfloat16 only once ml_dtypes is imported."""
    if name == "bfloat16":
        try:
            _locks.imported("ml_dtypes")
        except ImportError:
            raise TypeError("bfloat16 needs one more package: pip install ml_dtypes") from None
    return np.dtype(name)


def is_half(dtype: DType) -> bool:
    return dtype.itemsize == 2 and kind(dtype) == "f"


def is_long(dtype: DType) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 8


def unsigned_like(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def require_supported(dtype: DType, argument: str) -> None:
    letter = kind(dtype)
    if letter not in KIND_NAMES or dtype.itemsize > (16 if letter == "c" else 8):
        raise TypeError(
            f"{argument} has dtype {dtype}, which no back end can scan; convert it to bool, "
            "an integer, a float or complex type of up to double precision, or a time type"
        )


def computed_as(dtype: DType) -> tuple[DType, ...]:
    """The IR scalars that hold one value during a computation."""
    if dtype.kind == "c":
        return (F32 if dtype.itemsize == 8 else F64,) * 2
    if dtype.kind in "mM":
        return (I64,)
    return (F32,) if is_half(dtype) else (native(dtype),)


def stored_as(dtype: DType) -> tuple[DType, ...]:
    """The IR scalars that one value occupies in memory, in order."""
    if dtype.kind == "b":
        return (U8,)
    if is_half(dtype):
        return (U16,)
    return computed_as(dtype)


def total_dtype(dtype: DType) -> DType:
    """The dtype of NumPy's sums and products: bool and narrow integers widen."""
    if dtype.kind in "biu":
        return np.promote_types(dtype, np.uint if dtype.kind == "u" else np.int_)
    return dtype


def float_dtype(dtype: DType) -> DType:
    return F64 if dtype.kind in "biu" else dtype


def wide_dtype(dtype: DType) -> DType:
    return {"f": F64, "c": np.dtype(np.complex128)}.get(kind(dtype), dtype)


def holds_nan(dtype: DType) -> bool:
    """Whether it has a value for what is missing: NaN or NaT."""
    return kind(dtype) in "fcmM"


def missing(dtype: DType) -> Any:
    """The value of a missing item: NaT or NaN."""
    return np.array("NaT", dtype)[()] if dtype.kind in "mM" else np.nan


def bounds(dtype: DType) -> tuple[Any, Any]:
    """The least and the greatest value."""
    if dtype.kind == "b":
        return False, True
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    if dtype.kind in "mM":
        least, greatest = np.array([NAT + 1, -(NAT + 1)]).view(dtype)
        return least, greatest
    return -np.inf, np.inf


def exactly(value: Any, dtype: DType, argument: str) -> Array:
    """`value` as an array of `dtype`. Floats may round; any other loss is an error."""
    given = np.asarray(value)
    if given.dtype == dtype:
        return given
    if given.dtype == object and isinstance(value, int):  # wider than any NumPy integer
        if value.bit_length() > 1023:
            raise ValueError(f"{argument} is too large for any dtype")
        given = np.asarray(float(value))
    require_supported(given.dtype, argument)
    if given.dtype.kind != dtype.kind and not castable(given.dtype, dtype):
        raise TypeError(f"{argument} has dtype {given.dtype}, which does not convert to {dtype}")
    with np.errstate(all="ignore"):
        converted = given.astype(dtype)
        if kind(dtype) in "fc":
            return converted
        lost = (converted != given) & ~(np.isnan(converted) & np.isnan(given))
    if lost.any():
        raise ValueError(
            f"{argument} holds {given[lost].flat[0]}, which {dtype} cannot represent; "
            "pass a dtype that can"
        )
    return converted


def castable(source: DType, target: DType) -> bool:
    """Whether a kernel can make the cast, which must keep a value's meaning and its unit."""
    if source.kind in "mM" or target.kind in "mM":
        return native(source) == native(target) or (target.kind == "m" and source.kind in "iu")
    return source.kind != "c" or target.kind in "cb"
