"""A plan: the passes of compute kernels that solve a problem, and their scratch memory."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from upsweep._backends.gpu.arrangement import pitch
from upsweep._backends.staging import dense_strides
from upsweep._codegen.gpu.spec import Spec
from upsweep._core.counts import round_up
from upsweep._core.expr import DType, Shape
from upsweep._core.problem import Field

SCRATCH = -2  # an operand that the back end provides
IMMEDIATE = -4  # from this operand down, each is a number whose "address" is its own bits


class Pass(NamedTuple):
    """One launch of a kernel, whose parameters are `numbers` and then each field's address."""

    spec: Spec
    workgroups: int
    numbers: tuple[int, ...]
    fields: tuple[Field, ...]
    moved: int  # items and states that it reads and writes

    @property
    def parameters(self) -> tuple[int, ...]:
        """The parameters for a kernel whose addresses count from the start of each operand."""
        return *self.numbers, *(field.offset for field in self.fields)


class Plan(NamedTuple):
    passes: tuple[Pass, ...]
    scratch_bytes: int

    @property
    def specs(self) -> list[Spec]:
        return [each.spec for each in self.passes]


def in_turn(plans: Sequence[Plan]) -> Plan:
    """The plan that runs each of these, one after the other, in the same scratch memory."""
    passes = tuple(each for plan in plans for each in plan.passes)
    return Plan(passes, max(plan.scratch_bytes for plan in plans))


def planes(
    dtypes: Sequence[DType], like: Field, shape: Shape, start: int
) -> tuple[tuple[Field, ...], int]:
    """Dense scratch fields from byte `start` on, and where they end."""
    strides, count = dense_strides(like, shape), math.prod(shape)
    fields = []
    for dtype in dtypes:
        step, *others = (stride * pitch(dtype) for stride in strides)
        fields.append(Field(SCRATCH, start, step, tuple(others)))
        start += round_up(count * pitch(dtype), 8)
    return tuple(fields), start
