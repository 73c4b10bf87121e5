"""concat. Inputs share launches where they can, and any other is a strided copy."""

from __future__ import annotations  # else inner functions evaluate theirs for each plan

from collections.abc import Sequence
from functools import partial
from math import prod
from operator import itemgetter
from struct import Struct
from typing import Any

from tensorops.core.dtypes import uint8
from tensorops.core.registry import Launcher, register_kernel
from tensorops.core.spec import Spec
from tensorops.kernels.opencl.device import OpenCLDevice
from tensorops.kernels.opencl.movement import copy_launcher
from tensorops.kernels.opencl.programs import device_of, needs_wide_index, scheduled_launcher
from tensorops.kernels.opencl.schedules.base import Schedule
from tensorops.kernels.opencl.schedules.concat import (
    Piece,
    View,
    is_worth_gathering,
    is_worth_joining,
    is_worth_merging,
    most_pieces,
    padded_count,
    schedule_pieces,
    schedule_views,
)
from tensorops.kernels.opencl.source import define, read_source, x_list

# Up to this many inputs are passed as tensors are everywhere else.
_SEPARATE = 4


@register_kernel("concat", "opencl", layout="strided")
def concat(xs: list[Spec], axis: int, out: Spec) -> Launcher:
    device, itemsize = device_of(out), out.itemsize
    limits, matrix = device.limits, _Matrix(out, axis)
    wide = needs_wide_index([out, *xs], device)
    pieces: dict[int, Piece] = {}
    views: dict[int, View] = {}
    copies: list[tuple[int, int, Launcher]] = []
    shift = 0
    for index, x in enumerate(xs):
        piece = matrix.piece(x, shift) if (is_alike := x.size and x.dtype == out.dtype) else None
        if piece and is_worth_joining(piece, x.size, out.size, itemsize, limits):
            pieces[index] = piece
        elif is_alike and is_worth_gathering(x.size, len(matrix.axes), limits):
            views[index] = View(x.shape[axis], x.strides, shift)
        elif x.size:
            copies.append((index, shift, copy_launcher(x, out.view(x.shape, out.strides, shift))))
        shift += x.shape[axis] * out.strides[axis]
    if views and is_worth_merging(sum(xs[i].size for i in pieces), limits):
        views |= {i: View(xs[i].shape[axis], xs[i].strides, p.column) for i, p in pieces.items()}
        pieces, views = {}, dict(sorted(views.items()))

    joins, most = [], most_pieces(limits.max_parameter_bytes, wide)
    whole = Piece(0, matrix.row_stride or 0, 1, 0, out.alignment)
    for indices, batch in _batches(pieces, most):
        schedule = schedule_pieces(batch, matrix.rows, whole, itemsize, limits, wide)
        joins.append(_join(schedule, indices, device, wide))
    for indices, gathered in _batches(views, most):
        axes = [(d, out.shape[d], out.strides[d]) for d in matrix.axes]
        schedule = schedule_views(gathered, axes, axis, itemsize, limits, wide)
        joins.append(_join(schedule, indices, device, wide))
    if len(joins) == 1 and not copies:
        return joins[0]

    def launch(xs: list[Any], out: Any) -> None:
        for each in joins:
            each(xs, out)
        for index, shift, copy in copies:
            copy(xs[index], (out[0], out[1] + shift))

    return launch


def _batches[PartT](parts: dict[int, PartT], most: int) -> list[tuple[list[int], list[PartT]]]:
    """For each launch, the numbers of its inputs and their parts."""
    indices, values = [*parts], [*parts.values()]
    if len(parts) <= most:
        return [(indices, values)] if parts else []
    return [(indices[at : at + most], values[at : at + most]) for at in range(0, len(parts), most)]


class _Matrix:
    """The output as a matrix, whose rows are the axes that are slower in memory than `axis`."""

    def __init__(self, out: Spec, axis: int) -> None:
        moving = []
        for d, size in enumerate(out.shape):
            if size > 1 or d == axis:
                moving.append((abs(out.strides[d]), d))
        #: The axes that matter, fastest first.
        self.axes = [d for _, d in sorted(moving)]
        split = self.axes.index(axis) + 1
        self._inner, self._outer = self.axes[:split], self.axes[split:]
        self._is_contiguous = out.is_contiguous and out.shape[axis] > 1
        self.rows = prod(map(out.shape.__getitem__, self._outer))
        self.row_stride = self._rows_of(out) if _one_stride(out, self._inner) == 1 else None

    def _rows_of(self, x: Spec) -> int | None:
        return _one_stride(x, self._outer) if self._outer else 0

    def piece(self, x: Spec, column: int) -> Piece | None:
        """`x` as columns of the matrix, if it can be seen so."""
        width = x.size // self.rows
        if x.is_contiguous and self._is_contiguous:
            return Piece(width, width if self._outer else 0, 1, column, x.alignment)
        row_stride, column_stride = self._rows_of(x), _one_stride(x, self._inner)
        if self.row_stride is None or row_stride is None or column_stride is None:
            return None
        return Piece(width, row_stride, column_stride, column, x.alignment)


def _one_stride(x: Spec, axes: list[int]) -> int | None:
    """The stride of `axes`, fastest first, as one axis. None if they don't merge."""
    stride, count = 1, 1
    for d in axes:
        if x.shape[d] > 1:
            if count == 1:
                stride = x.strides[d]
            elif x.strides[d] != stride * count:
                return None
            count *= x.shape[d]
    return stride


def _join(schedule: Schedule, indices: Sequence[int], device: OpenCLDevice, wide: bool) -> Launcher:
    """One launch, of the inputs at `indices`."""
    count = padded_count(len(indices))
    spare, body = count - len(indices), partial(_source, schedule.name, count)
    if count <= _SEPARATE:  # spare parameters get the first input again
        idle: list[Any] = [(None, 0)] * (count + 1)
        launch = scheduled_launcher(device, schedule, wide, uint8, (), None, body, b"", idle)
        padded = itemgetter(*indices, *[indices[0]] * spare)
        return lambda xs, out: launch(*padded(xs), out)
    idle = [(None,) * count, bytes(8 * count), (None, 0)]
    launch = scheduled_launcher(device, schedule, wide, uint8, (), None, body, b"", idle)
    pick, absent = itemgetter(*indices), (None,) * spare  # no buffer for a driver to keep track of
    pack = Struct(f"{len(indices)}q{8 * spare}x").pack

    def join(xs: list[Any], out: Any) -> None:
        buffers, offsets = zip(*pick(xs))
        launch(buffers, absent, pack(*offsets), out)

    return join


def _source(name: str, count: int) -> str:
    macros = {"PIECES(X)": x_list(range(count)), "SEARCH": _search(0, count), "SEPARATE": _SEPARATE}
    serial = read_source("serial") if name == "concat_serial" else ""
    return define(macros) + serial + read_source("pieces")


def _search(first: int, end: int) -> str:
    if end - first == 1:
        return f"PICK({first})"
    middle = (first + end) // 2
    return f"EITHER({middle}, {_search(first, middle)}, {_search(middle, end)})"
