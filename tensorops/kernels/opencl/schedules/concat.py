"""The schedules that join many inputs in one launch. Constants were tuned on an H100."""

from collections.abc import Sequence
from functools import cache
from math import prod
from operator import attrgetter
from typing import NamedTuple

from tensorops.funcs.axes import Ints
from tensorops.kernels.opencl.schedules.base import (
    CPU_ITEM_SIZE,
    CPU_WIDTH,
    GPU_GROUP,
    SMALL_SIZE,
    VECTOR_BYTES,
    WARP,
    Limits,
    Schedule,
    ceil_div,
    ceil_power_of_two,
    division_fields,
    is_worth_streaming,
)

# How many pieces a program takes. A launch pads its own to the next of these.
PIECE_COUNTS = (2, 4, 8, 16, 32, 64)
UNIT_TYPES = {1: "uchar", 2: "ushort", 4: "uint", 8: "uint2", 16: "uint4"}
GPU_BATCHES = {1: 16, 2: 16, 4: 8, 8: 4, 16: 4}
CPU_BATCH = 4096
# On a CPU, pieces narrower than this on average take turns in a band of rows that stays cached.
CPU_WIDE_BYTES, CPU_BAND_BYTES, CPU_LEAST_DEPTH = 128, 8192, 16
GATHERED_BYTES = 128
# Up to this many elements, gathering an input takes less time than one more launch.
GATHERED_SIZE = {"gpu": 1 << 20, "cpu": SMALL_SIZE}
VIEW_AXES = 5
_PIECE_FIELDS, _VIEW_FIELDS = 6, 2 + VIEW_AXES
_width_of, _column_stride_of = attrgetter("width"), attrgetter("column_stride")


class Piece(NamedTuple):
    """An input as rows of `width` elements, which go to `column` of the output's rows."""

    width: int
    row_stride: int
    column_stride: int
    column: int
    alignment: int


class View(NamedTuple):
    """An input of any strides, `length` along the joined axis, which goes `shift` further on."""

    length: int
    strides: Ints
    shift: int


def is_worth_joining(piece: Piece, size: int, total: int, itemsize: int, limits: Limits) -> bool:
    """For a piece of `size` elements, in an output of `total`.

    One whose columns are not neighbours is gathered, and its launch then moves single elements.
    """
    if piece.column_stride == 1 or piece.width * itemsize < GATHERED_BYTES:
        return True
    return (
        size <= 2 * GATHERED_SIZE[limits.schedule] and total <= 8 * GATHERED_SIZE[limits.schedule]
    )


def is_worth_gathering(size: int, axes: int, limits: Limits) -> bool:
    return size <= GATHERED_SIZE[limits.schedule] and axes <= VIEW_AXES


def is_worth_merging(size: int, limits: Limits) -> bool:
    """Whether pieces of `size` elements in all join the launch of the views, and save their own."""
    return size <= 3 * GATHERED_SIZE[limits.schedule]


@cache
def most_pieces(parameter_bytes: int, wide: bool) -> int:
    """How many inputs one launch's arguments hold: each is a buffer, an offset and its fields."""
    each = 16 + max(_PIECE_FIELDS, _VIEW_FIELDS) * (8 if wide else 4)
    return max([n for n in PIECE_COUNTS if (n + 3) * each <= parameter_bytes])


@cache
def padded_count(inputs: int) -> int:
    return min([count for count in PIECE_COUNTS if count >= inputs])


def schedule_views(
    views: Sequence[View],
    axes: Sequence[tuple[int, int, int]],
    joined: int,
    itemsize: int,
    limits: Limits,
    wide: bool,
) -> Schedule:
    """`axes` are the output's, fastest first: each one's number, size and stride."""
    count, spare = padded_count(len(views)), VIEW_AXES - len(axes)
    parts: list[int] = []
    keys = 0
    for length, strides, shift in views:
        parts += (keys, shift, *[strides[d] for d, _, _ in axes], *[0] * spare)
        keys += length
    parts += (keys, *[0] * (_VIEW_FIELDS - 1)) * (count - len(views))
    sizes = [keys if d == joined else size for d, size, _ in axes]
    fields = [prod(sizes), itemsize, [d for d, _, _ in axes].index(joined)]
    for size, (_, _, stride) in zip(sizes, axes):
        fields += (size, *division_fields(size, wide), stride)
    fields += (1, 1, 0, 0) * spare
    defines = (("UNIT", UNIT_TYPES[itemsize]), ("AXES", VIEW_AXES), ("COUNT", count))
    group = limits.group(GPU_GROUP)
    groups = (ceil_div(fields[0], group), 1)
    return Schedule("concat_views", defines, (), group, groups, fields + parts)


def schedule_pieces(
    pieces: Sequence[Piece], rows: int, out: Piece, itemsize: int, limits: Limits, wide: bool
) -> Schedule:
    """Sizes are in elements, and alignments in bytes."""
    total = sum(map(_width_of, pieces))
    if limits.serial:
        return _serial(pieces, total, rows, out, itemsize, limits, wide)
    gathers = {*map(_column_stride_of, pieces)} != {1}
    sizes = itemsize if gathers or total * rows <= SMALL_SIZE else VECTOR_BYTES
    for width, row_stride, _, column, alignment in (*pieces, out):
        sizes |= (width | row_stride | column) * itemsize | alignment
    unit = sizes & -sizes
    per_unit = unit // itemsize
    batch = GPU_BATCHES[unit]
    # Rows a warp apart keep all of a batch's stores aligned. But a piece that is gathered is
    # read along its columns, and a work-group must then use all that it fetches.
    spacing = ceil_power_of_two(GPU_GROUP * per_unit // total)
    if not gathers and rows >= 4 * batch * WARP:
        spacing = max(spacing, WARP)
    down = rows >= 4 * batch * spacing or total < WARP * batch * len(pieces) * per_unit
    down = down and rows >= batch

    count = padded_count(len(pieces))
    fields: list[int] = []
    keys = 0
    for elements, row_stride, column_stride, column, _ in pieces:
        width = own = elements // per_unit
        if not down:
            own = ceil_div(width, batch)
            if own >= 8 * WARP:  # whole warps then share sectors alike
                own = ceil_div(own, WARP) * WARP
        fields += (keys, own, width, row_stride // per_unit, column_stride, column // per_unit)
        keys += own
    fields += (keys, *[0] * (_PIECE_FIELDS - 1)) * (count - len(pieces))
    items = keys * (ceil_div(rows, batch * spacing) * spacing if down else rows)
    head = [items, keys, *division_fields(keys, wide), rows, out.row_stride // per_unit, itemsize]
    group = limits.group(GPU_GROUP)
    defines = (("UNIT", UNIT_TYPES[unit]), ("BATCH", batch), ("COUNT", count))
    groups = (ceil_div(items, group), 1)
    return Schedule("concat", defines, (), group, groups, [*head, int(down), spacing, *fields])


def _serial(
    pieces: Sequence[Piece],
    total: int,
    rows: int,
    out: Piece,
    itemsize: int,
    limits: Limits,
    wide: bool,
) -> Schedule:
    count, row_bytes = padded_count(len(pieces)), total * itemsize
    parts: list[int] = []
    keys = 0
    for width, row_stride, column_stride, column, _ in pieces:
        parts += (keys, width, row_stride, column_stride, column)
        keys += ceil_div(width, CPU_BATCH)
    parts += (keys, 0, 0, 0, 0) * (count - len(pieces))
    is_narrow = row_bytes < CPU_WIDE_BYTES * len(pieces)
    depth = max(CPU_BAND_BYTES // row_bytes, CPU_LEAST_DEPTH) if is_narrow else 1
    blocks = keys * ceil_div(rows, depth)
    per_item = ceil_div(CPU_ITEM_SIZE * keys, total * depth)
    nbytes = rows * max(total, abs(out.row_stride)) * itemsize
    streams = not is_narrow and is_worth_streaming(nbytes, row_bytes, limits)
    head = [blocks, keys, *division_fields(keys, wide), rows, out.row_stride, itemsize]
    defines = (
        ("WIDTH", CPU_WIDTH),
        ("DTYPE", f"u{8 * itemsize}"),
        ("BATCH", CPU_BATCH),
        ("COUNT", count),
    )
    groups = (ceil_div(blocks, per_item), 1)
    return Schedule(
        "concat_serial", defines, (), 1, groups, [*head, depth, per_item, streams, *parts]
    )
