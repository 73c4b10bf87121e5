"""What all schedules are made from, and what they give."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from tensorops.funcs.axes import Ints
from tensorops.funcs.strides import Axis

# The widest access, in bytes. A GPU needs it to reach its bandwidth.
VECTOR_BYTES = 16
# What a GPU moves to or from memory at once.
SECTOR_BYTES = 32
# Up to here a call is bound by its launch, so one general program serves every layout.
SMALL_SIZE = 4096
GPU_GROUP = 256
WARP = 32
CPU_WIDTH = 16
# The elements that a work-item takes on a CPU, so that starting it costs little beside them.
CPU_ITEM_SIZE = 1 << 15
# Where outputs are written in shorter stretches, too few of their cache lines are whole.
LEAST_STREAMED_BYTES = 256

Access = Literal["ALIGNED", "ADJACENT", "STRIDED", "REPEATED"]


@dataclass(frozen=True)
class Limits:
    """All that schedules know of a device."""

    schedule: Literal["gpu", "cpu"]
    #: The major compute capability on NVIDIA's driver. 0 turns all NVIDIA-only paths off.
    nvidia: int
    compute_units: int
    max_group: int
    local_memory: int
    max_parameter_bytes: int
    float64: bool
    #: From this many bytes on, positions are 64 bits wide. It leaves room for padding.
    wide_index_from: int = 2**31 - 2**27
    #: From this many bytes on, a CPU writes an output round its cache, where it would not stay.
    streams_from: int = 16 << 20
    #: The bytes of `local_memory` that a kernel leaves to the driver.
    local_reserve: int = 128
    #: For tests: products go to the kernel for tensor cores, whose instructions are emulated.
    emulate_tensor_cores: bool = False

    @property
    def tensor_cores(self) -> bool:
        return self.nvidia >= 8 or self.emulate_tensor_cores

    @cached_property
    def serial(self) -> bool:
        return self.schedule == "cpu"

    def group(self, wanted: int) -> int:
        return wanted if wanted < self.max_group else self.max_group


@dataclass(slots=True)
class Operand:
    """A tensor as a schedule sees it, with its strides stretched to the op's shape."""

    strides: Ints
    itemsize: int
    alignment: int


class Schedule(NamedTuple):
    """One launch of the kernel `name`, which is in the file of that name."""

    name: str
    #: Compile-time parameters. With the operands' dtypes, they tell one program from another.
    defines: tuple[tuple[str, Any], ...]
    #: For each operand, what follows its dtype in the kernel's lists.
    accesses: tuple[Any, ...]
    group: int
    groups: tuple[int, int]
    #: The fields of the kernel's `Launch`.
    fields: list[int]


def ceil_div(number: int, divisor: int) -> int:
    return -(-number // divisor)


def ceil_power_of_two(number: int) -> int:
    return 1 << (number - 1).bit_length() if number > 1 else 1


def even_split(size: int, most: int) -> int:
    """The length of the equal parts, at most `most`, that cover `size` with the least left over."""
    return ceil_div(size, ceil_div(size, most))


def scaled(strides: Ints, factor: int) -> Ints:
    return tuple([stride * factor for stride in strides])


def split_axis(axis: Axis, inner: int) -> tuple[Axis, Axis]:
    """An axis as `inner` places and the rest, padded if `inner` does not divide it."""
    size, strides = axis
    return (inner, strides), (ceil_div(size, inner), scaled(strides, inner))


def division_fields(divisor: int, wide: bool) -> tuple[int, int]:
    """The multiplier and shift with which `quotient` in common.cl divides."""
    shift, bits = (divisor - 1).bit_length(), 64 if wide else 32
    magic = (((1 << shift) - divisor) << bits) // divisor + 1
    return magic - (magic >> bits - 1 << bits), shift  # signed, as fields are


def walk_fields(
    axes: Sequence[Axis], wide: bool, serial: bool = False, least_rank: int = 1
) -> tuple[int, list[int]]:
    """The rank to compile for, and the fields of walk.cl's `Walk`, whose count is first."""
    rank = len(axes) if len(axes) > least_rank else least_rank
    if rank > 6:  # rare, so they share programs
        rank = ceil_div(rank, 4) * 4
    fields = [1]
    for size, strides in axes:
        fields[0] *= size
        fields += (size, *division_fields(size, wide), *strides)
    if serial:
        fields[0] //= axes[0][0]
    if rank > len(axes):
        fields += ((1, 1, 0) + (0,) * len(axes[0][1])) * (rank - len(axes))
    return rank, fields


def vector_access(operand: Operand, track: int, axes: Sequence[Axis], width: int) -> Access:
    """How a vector lies in `operand` if its lanes are neighbours along `axes[0]`."""
    step = axes[0][1][track]
    if step != 1:
        return "STRIDED" if step else "REPEATED"
    if operand.alignment % (width * operand.itemsize):
        return "ADJACENT"
    for _, strides in axes[1:]:
        if strides[track] % width:
            return "ADJACENT"
    return "ALIGNED"


def cpu_access(step: int) -> Access:
    """A CPU does not mind alignment."""
    return "ADJACENT" if step == 1 else "STRIDED" if step else "REPEATED"


def is_worth_streaming(nbytes: int, stretch_bytes: int, limits: Limits) -> bool:
    """For an output that a CPU's work-item writes in unbroken stretches of `stretch_bytes`."""
    return nbytes >= limits.streams_from and stretch_bytes >= LEAST_STREAMED_BYTES


def by_locality(walk: Sequence[Axis], axes: Sequence[Axis]) -> list[Axis]:
    """Short steps first, whoever takes them: what is close in memory is then close in time.

    Operands that are broadcast along one of the call's `axes` have no say.
    """
    if len(walk) < 2:
        return list(walk)
    whole = [k for k, steps in enumerate(zip(*[steps for _, steps in axes])) if all(steps)]
    return sorted(walk, key=lambda axis: min([abs(axis[1][k]) for k in whole]))
