"""What the road asks of a library's arrays: the one protocol of all runners."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from upsweep._core import dtypes
from upsweep._core.axes import along, with_length
from upsweep._core.dtypes import Array
from upsweep._core.expr import DType, Shape
from upsweep._core.job import Job, Operands, shifted
from upsweep._run import chunked, segments
from upsweep._run.workspace import ON_HOST


class Runner:
    """Runs jobs on one library's arrays. The defaults suit those that take NumPy's functions."""

    workspace = ON_HOST  # of the arrays that are `fetched`
    hidden_axes = 0

    @property
    def has_64_bits(self) -> bool:
        return True

    def owns(self, x: Any) -> bool:
        raise NotImplementedError

    def run(self, job: Job, operands: Operands) -> Sequence[Any]:
        """The results of a job that has no `stop`."""
        raise NotImplementedError

    def deliver(self, job: Job, operands: Operands, outs: Sequence[Any]) -> Sequence[Any]:
        """The results of any job, of which the first are written to `outs`."""
        whole = job.stop is None
        results = self.run(job, operands) if whole else chunked.windows(self, job, operands)
        for out, result in zip(outs, results, strict=False):
            self.assign(out, result)
        return *outs, *results[len(outs) :]

    def require_output(self, out: Any) -> None:
        if not self.owns(out):
            raise TypeError("out must be an array of the same library as the input")

    def assign(self, out: Any, result: Any) -> None:
        out[...] = result

    def dtype_of(self, x: Any) -> DType:
        dtype: DType = x.dtype
        return dtype

    def shape_of(self, x: Any) -> Shape:
        """The array's shape in this call, which a compiled graph may go on to vary."""
        return tuple(x.shape)

    def values_of(self, x: Any) -> Array | None:
        """A view of the array's values, if they are at hand."""
        return None

    def fetched(self, x: Any) -> Array:
        """The values of an array that has some, wherever it lies."""
        return np.asarray(x)

    def reads_later(self, vector: Any) -> bool:
        """Whether labels or times are left as they are until their job is run."""
        return self.owns(vector) and not isinstance(vector, np.ndarray)

    def looks_up(self, job: Job) -> bool:
        """Whether the back end that runs the job takes a program's `lookup`."""
        return False

    def needs_gradient(self, x: Any) -> bool:
        return False

    def is_weakly_typed(self, x: Any) -> bool:
        """Whether the array was a Python number before it was traced."""
        return False

    def result_dtype(self, dtype: DType, widened_from: DType | None = None) -> DType:
        """The dtype that the library gives where NumPy gives `dtype`."""
        return dtype

    def storable(self, x: Array) -> Array:
        """The NumPy array, in a dtype that `constant` keeps."""
        return x.astype(self.result_dtype(dtypes.native(x.dtype)), copy=False)

    def constant(self, x: Array) -> Any:
        """A NumPy array as one of the runner's own."""
        return x

    def broadcast(self, x: Any, shape: Shape) -> Any:
        return np.broadcast_to(x, shape)

    def flattened(self, x: Any) -> Any:
        return x.reshape(-1)

    def pad(self, x: Any, axis: int, before: int, after: int) -> Any:
        """`x` with so many zeros before it and after it along the axis."""
        first, last = (np.zeros(with_length(x.shape, axis, n), x.dtype) for n in (before, after))
        return np.concatenate([first, x, last], axis)

    def take(self, x: Any, rows: Any, axis: int) -> Any:
        """The items at `rows` along the axis. `rows` has as many axes, and may be broadcast."""
        if rows.size == rows.shape[axis]:
            return np.take(x, rows.reshape(-1), axis)
        return np.take_along_axis(x, rows, axis)

    def sum_to(self, x: Any, shape: Shape, dtype: DType) -> Any:
        """`x` summed along the axes that have size 1 in `shape`."""
        axes = tuple([axis for axis, size in enumerate(shape) if size != x.shape[axis]])
        total = x.sum(axes, dtypes.wide_dtype(dtype), keepdims=True) if axes else x
        return total.astype(dtype, copy=False)

    def concatenated(self, xs: Sequence[Any], axis: int) -> Any:
        """The arrays joined along the axis, in their common dtype."""
        return np.concatenate(xs, axis)

    def index_array(self, x: Array) -> Any:
        """Labels, times or positions as a job takes them, with every bit kept."""
        return self.constant(x)

    def segment_starts(self, labels: Any, reverse: bool, rank: int, axis: int) -> Any:
        """Whether each label begins a segment in scan order, as an array of `rank` axes."""
        if isinstance(labels, np.ndarray):
            starts = self.constant(segments.segment_starts(labels, reverse, 0, len(labels)))
        else:
            changes = segments.label_changes(labels, dtypes.kind(self.dtype_of(labels)))
            starts = shifted(self, changes, 0, int(not reverse), labels.shape[0])
        return along(starts, rank, axis)
