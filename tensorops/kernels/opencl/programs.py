"""From a schedule to a launcher: its program is built once, and its fields are packed."""

from array import array
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from struct import Struct
from struct import error as StructError
from typing import Any

import numpy as np

from tensorops.core.dtypes import DType
from tensorops.core.registry import Launcher
from tensorops.core.spec import Spec
from tensorops.funcs.axes import Ints
from tensorops.funcs.strides import broadcast_strides, extent
from tensorops.kernels.opencl.device import OpenCLDevice
from tensorops.kernels.opencl.runtime import Kernel
from tensorops.kernels.opencl.schedules.base import Operand, Schedule
from tensorops.kernels.opencl.source import DTYPE_NAMES, define, prelude, read_source

# PoCL compiles a kernel at its first launch, and again for the first grid this wide.
_WIDE_GRID = 65535

_kernels: dict[Hashable, Kernel] = {}


def device_of(spec: Spec) -> OpenCLDevice:
    return spec.device  # type: ignore[return-value]


def as_operand(spec: Spec, shape: Ints) -> Operand:
    if spec.shape == shape:
        return spec  # type: ignore[return-value]  # it has all of an operand's fields
    return Operand(
        broadcast_strides(spec.shape, spec.strides, shape), spec.itemsize, spec.alignment
    )


def needs_wide_index(specs: Iterable[Spec], device: OpenCLDevice) -> bool:
    limit = device.limits.wide_index_from
    for spec in specs:
        reach = spec.size
        if not spec.is_contiguous:
            low, high = extent(spec.shape, spec.strides)
            reach = max(reach, high - low)
        # Positions, which padding can double, must fit as well as distances in bytes.
        if reach * 2 >= limit or reach * spec.itemsize >= limit:
            return True
    return False


def parameter_list(operands: dict[str, Spec]) -> str:
    return ", ".join(
        f"REAL {name}_value" if spec.is_scalar else f"TENSOR({name}, {DTYPE_NAMES[spec.dtype]})"
        for name, spec in operands.items()
    )


def pack_constants(constants: Sequence[float], real: DType) -> bytes:
    """Padded to an even count and to 8 bytes. A value that does not fit becomes infinite."""
    values = [*constants, *[0] * (-len(constants) % max(8 // real.itemsize, 2))]
    return array(real.char, values if real.kind == "f" else map(int, values)).tobytes()


def scheduled_launcher(
    device: OpenCLDevice,
    schedule: Schedule,
    wide: bool,
    real: DType,
    operands: Sequence[Spec],
    identity: Hashable,
    body: Callable[[], str],
    constants: bytes = b"",
    idle_data: Sequence[Any] = (),
) -> Launcher:
    """A launcher that takes the operands' data, and then any more like `idle_data`.

    `body` gives the source between the shared headers and the schedule's file. It is called only
    for a new program, so `identity` must tell apart all that it can give.
    """
    packed = _pack_fields(schedule.fields, wide)
    if constants:  # they lead the struct, which is then padded to 8 bytes
        packed = constants + packed + bytes(len(packed) % 8)
    name, defines, accesses, group, (across, down), _ = schedule
    items, runtime = across * group, device.runtime
    key = [runtime, name, defines, accesses, group, wide, real, identity, items >= _WIDE_GRID]
    for spec in operands:
        key.append(spec.is_scalar or spec.dtype)
    kernel = _kernels.get(tuple(key))
    if kernel is None:
        source = program_source(device, schedule, wide, real, operands, body)
        nothing = [real.type(0) if spec.is_scalar else (None, 0) for spec in operands]
        idle, no_work = (*nothing, *idle_data), (bytes(len(packed)),)
        kernel = runtime.declare_types(device.build(source, name), idle, no_work)
        # A launch with nothing to do has the driver finish compiling now, in the first phase.
        idle_grid = (min(items, (_WIDE_GRID // group + 1) * group), 1)
        runtime.launcher(kernel, idle_grid, (group, 1), no_work)(*idle)
        device.wait()
        _kernels[tuple(key)] = kernel
    if down > 1:
        return runtime.launcher(kernel, (items, down), (group, 1), (packed,))
    return runtime.launcher(kernel, (items,), (group,), (packed,))


def _pack_fields(fields: Sequence[int], wide: bool) -> bytes:
    try:
        return _packer(len(fields), wide)(*fields)
    except StructError:  # strides which no work-item takes may wrap, so low halves will do
        return np.array(fields, np.int64).astype(np.int32).tobytes()


@cache
def _packer(count: int, wide: bool) -> Callable[..., bytes]:
    return Struct(f"{count}{'q' if wide else 'i'}").pack


def program_source(
    device: OpenCLDevice,
    schedule: Schedule,
    wide: bool,
    real: DType,
    operands: Sequence[Spec],
    body: Callable[[], str],
) -> str:
    limits, macros = device.limits, dict(schedule.defines)
    width = macros.pop("WIDTH", 1)
    macros |= {"GROUP": schedule.group, "SERIAL": int(limits.serial), "NVIDIA": int(limits.nvidia)}
    if device.kind == "cpu" and not limits.serial:  # only tests do this, and they wait for builds
        # Vectorised by PoCL 3.1, a loop over 24 held 16-bit values takes the 1st for the 17th.
        macros["UNROLL"] = '_Pragma("clang loop unroll(disable) vectorize(disable)")'
    stored = [spec.dtype for spec in operands if not spec.is_scalar]
    walk = read_source("walk") if "RANK" in macros else ""
    headers = define(macros) + prelude(real, stored, width, wide) + walk
    return headers + body() + read_source(schedule.name)
