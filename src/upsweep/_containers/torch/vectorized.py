"""The batches of the older `vmap`, which `vectorize=True` and `is_grads_batched` use."""

from collections.abc import Sequence

import torch

from upsweep._containers.torch.private import add_batch_axis, is_vectorized, remove_batch_axis

_LEVELS = 64


def _size_at(x: torch.Tensor, level: int) -> int | None:
    """The size of the tensor's batch at that level. Without one, it gains any that is asked for."""
    one, two = (len(remove_batch_axis(x, level, size, 0)) for size in (1, 2))
    return one if one == two else None


class Batches:
    """The hidden axes of some tensors, outermost first.

    They are read from the tensors, since PyTorch counts its levels for each thread, and a backward
    pass may run on another.
    """

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        self.sizes: dict[int, int] = {}  # by level
        for level in range(_LEVELS):
            if not (tensors := list(filter(is_vectorized, tensors))):
                return
            for x in tensors:
                if (size := _size_at(x, level)) is not None:
                    self.sizes[level] = size
            tensors = [remove_batch_axis(x, level, 1, 0) for x in tensors]
        raise TypeError("vectorize=True does not go with torch.func; use torch.func.jacrev")

    def exposed(self, x: torch.Tensor) -> torch.Tensor:
        """The tensor with a leading axis for each batch, of size 1 if it is not in that batch."""
        for level in reversed(self.sizes):
            x = remove_batch_axis(x, level, 1, 0)
        return x

    def hidden(self, x: torch.Tensor) -> torch.Tensor:
        x = x.expand(*self.sizes.values(), *x.shape[len(self.sizes) :])
        for level in self.sizes:
            x = add_batch_axis(x, 0, level)
        return x
