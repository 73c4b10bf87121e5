"""Schedules of out = a @ b. product.cl names the fields, and each kernel's file gives its idea."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from tensorops.funcs.axes import Ints
from tensorops.funcs.strides import Axis, merge_axes
from tensorops.kernels.opencl.schedules.base import (
    CPU_WIDTH,
    GPU_GROUP,
    SMALL_SIZE,
    VECTOR_BYTES,
    WARP,
    Access,
    Limits,
    Operand,
    Schedule,
    ceil_div,
    ceil_power_of_two,
    even_split,
    scaled,
    split_axis,
    vector_access,
    walk_fields,
)

A, B, OUT, BIAS = range(4)


class Tile(NamedTuple):
    kernel: str
    rows: int
    columns: int
    #: Along the inner axis, in bytes of the dtype that is summed in.
    depth_bytes: int
    blocks: int
    group: int


LARGE = Tile("matmul_tiles", 128, 128, 64, 2, 256)
MEDIUM = Tile("matmul_tiles", 64, 64, 128, 1, 256)
FLAT = Tile("matmul_tiles", 16, 128, 128, 1, 128)
PANEL = Tile("matmul_panels", 256, 32, 512, 4, 1)
DOTS = Tile("matmul_dots", 1, 1, 0, 0, GPU_GROUP)
# What takes each one's place on tensor cores. On an H100 larger ones, in 144 KB, gain 4%.
MMA_TILES = {
    LARGE: Tile("matmul_mma", 128, 128, 128, 2, 128),
    MEDIUM: Tile("matmul_mma", 64, 64, 256, 2, 128),
    FLAT: Tile("matmul_mma", 32, 64, 256, 2, 128),
}
MOST_STAGES = 4
# Tiles go in bands this high, so that those at work share their operands in the second cache.
BAND = 16
# From this many rows and columns on, an aligned copy of a factor costs less than passing it through
# registers for each tile. So does that of a small factor, if the other one is that large.
LEAST_COPIED_SIDE, SMALL_FACTOR = 256, 4 << 20
TILE_WIDTH = 4
CPU_GROUP = 8
# About the elements that a CPU transposes in a cycle.
TURNED_RUN = 4
# A matrix with no more elements than this would leave a tile mostly empty.
LEAST_TILE_AREA = 64
# The inner axis is cut until each compute unit has this many work-groups, or parts are this short.
GROUPS_PER_UNIT = 2
LEAST_PART = 256
# Each work-item of a dot product takes about this much of the inner axis, and twice that of a part.
TEAM_SHARE = 16


class Product(NamedTuple):
    """A call's axes. Each has the strides of a, b, out and the bias, if there is one."""

    rows: Axis
    columns: Axis
    inner: Axis
    batches: Sequence[Axis]
    operands: tuple[Operand, ...]
    #: Whether this is the transposed product, in which the caller's a and b have changed places.
    swapped: bool = False

    def transposed(self) -> "Product":
        rows, columns, inner, *batches = [
            (size, (b, a, *rest))
            for size, (a, b, *rest) in (self.columns, self.rows, self.inner, *self.batches)
        ]
        a, b, *rest = self.operands
        return Product(rows, columns, inner, batches, (b, a, *rest), not self.swapped)


class Launches(NamedTuple):
    swapped: bool
    multiply: Schedule
    #: If the inner axis is cut: the launch that adds the parts, and the bytes between the two.
    add: Schedule | None = None
    scratch_bytes: int = 0


def schedule_matmul(
    shape: Ints,
    operands: tuple[Operand, ...],
    real_bytes: int,
    limits: Limits,
    wide: bool,
    mma: bool = False,
) -> Launches:
    """`shape` is (*batches, rows, columns, inner), and the operands' strides are for that.

    The operands are a, b, out and perhaps a bias, which only the last launch takes. `mma` says that
    tensor cores can multiply these dtypes.
    """
    product = _merged(shape, operands)
    tile, product = (
        _choose_on_cpu(product) if limits.serial else _choose_on_gpu(product, limits, mma)
    )
    wanted, least = GROUPS_PER_UNIT * limits.compute_units, LEAST_PART
    if mma and tile in MMA_TILES:
        # For an unaligned factor the large tile has no registers to spare. The flat one is slower
        # on such rows of a weight, and quicker on such columns.
        avoids = tile is LARGE or _is_along_inner(product, B)
        tile = MMA_TILES[MEDIUM if avoids and _unaligned(product) else tile]
        least *= 2
        if min(product.rows[0], product.columns[0]) <= MEDIUM.rows:  # bound by reads in flight
            wanted *= 2
    elif tile is FLAT:
        wanted *= 4
    whole = _schedule(product, tile, max(product.inner[0], 1), real_bytes, limits, wide)
    if tile is DOTS and not limits.serial:  # light work-groups, so more of them
        team = _team(product, limits)
        wanted, least = (16 if team == 1 else 4) * wanted, 2 * TEAM_SHARE * team
    parts = min(wanted // whole.groups[0], product.inner[0] // least)
    if parts < 2 or prod(shape) <= SMALL_SIZE:
        return Launches(product.swapped, whole)

    # Whole slabs and vectors go to each part, and the parts' sums lie one result after another.
    unit = max(WARP, tile.depth_bytes // real_bytes) if mma else WARP
    part = ceil_div(product.inner[0], parts * unit) * unit
    parts = ceil_div(product.inner[0], part)
    dense, final, size = [], [], 1
    for count, (a, b, *rest) in (product.columns, product.rows, *product.batches):
        dense.append((count, (a, b, size)))
        final.append((count, (size, 0, *rest)))
        size *= count
    scratch = Operand((), real_bytes, VECTOR_BYTES)
    first = Product(dense[1], dense[0], product.inner, dense[2:], (*product.operands[:2], scratch))
    across_parts = (parts, (size, *[0] * len(operands[B:])))
    finishing = (scratch, scratch, *operands[OUT:])
    second = Product(final[1], final[0], across_parts, final[2:], finishing)
    return Launches(
        product.swapped,
        _schedule(first, tile, part, real_bytes, limits, wide),
        _schedule(second, DOTS, parts, real_bytes, limits, wide, ones=True),
        parts * size * real_bytes,
    )


def factors_to_align(shape: Ints, operands: tuple[Operand, ...]) -> list[int]:
    """Which of a and b are better copied before tensor cores multiply them."""
    product = _merged(shape, operands)
    (rows, _), (columns, _), (inner, _), batches, *_ = product
    depth = inner * prod([size for size, _ in batches])
    found = []
    for track in _unaligned(product):
        own, other = (rows, columns) if track == A else (columns, rows)
        is_cheap = own >= LEAST_COPIED_SIDE or own * depth <= SMALL_FACTOR < other * depth
        if is_cheap and min(other, inner) >= LEAST_COPIED_SIDE:
            found.append(track)
    return found


def _merged(shape: Ints, operands: tuple[Operand, ...]) -> Product:
    """The fewest axes: a batch that shares one b is more rows, if the strides allow it."""
    strides = [operand.strides for operand in operands]
    rows, columns, inner = [
        (shape[axis], tuple([steps[axis] * (shape[axis] > 1) for steps in strides]))
        for axis in (-3, -2, -1)
    ]
    sides, batches = [rows, columns], []
    for size, steps in merge_axes(shape[:-3], [steps[:-3] for steps in strides]):
        for side, other in ((0, B), (1, A)):
            count, own = sides[side]
            if not steps[other] and (count == 1 or steps == scaled(own, count)):
                sides[side] = (count * size, own if count > 1 else steps)
                break
        else:
            batches.append((size, steps))
    return Product(sides[0], sides[1], inner, batches, operands)


def _is_small(product: Product) -> bool:
    area = product.rows[0] * product.columns[0]
    work = area * product.inner[0] * prod([size for size, _ in product.batches])
    return area <= LEAST_TILE_AREA or work <= SMALL_SIZE


def _choose_on_gpu(product: Product, limits: Limits, mma: bool) -> tuple[Tile, Product]:
    flat = product if product.rows[0] <= product.columns[0] else product.transposed()
    short, long = flat.rows[0], flat.columns[0]
    # Tensor cores idle on a vector, but their tile's copies still read a matrix fastest.
    is_read_well = mma and not _is_along_inner(flat, B) and not _unaligned(flat)
    if (short == 1 and not is_read_well) or _is_small(product) or limits.max_group < LARGE.group:
        return DOTS, flat
    if short <= 2 * FLAT.rows and long > MEDIUM.columns:
        return FLAT, flat
    if abs(product.rows[1][OUT]) < abs(product.columns[1][OUT]):
        product = product.transposed()
    tiles = ceil_div(short, LARGE.rows) * ceil_div(long, LARGE.columns)
    fills = tiles * prod([size for size, _ in product.batches]) >= limits.compute_units
    return LARGE if fills and short > MEDIUM.rows else MEDIUM, product


def _choose_on_cpu(product: Product) -> tuple[Tile, Product]:
    flat = product if product.rows[0] <= product.columns[0] else product.transposed()
    if _is_small(product) or (flat.rows[0] <= PANEL.blocks and flat.inner[1][:2] == (1, 1)):
        return DOTS, flat
    return PANEL, min(product, product.transposed(), key=_panel_cost)


def _is_turned(product: Product) -> bool:
    """Whether matmul_panels reads b along the inner axis, and transposes squares of it."""
    return product.inner[1][B] == 1 and product.columns[1][B] != 1 and product.inner[0] >= CPU_WIDTH


def _panel_cost(product: Product) -> float:
    """About the cycles that matmul_panels takes: an element outside a run costs one to move."""
    (rows, _), (columns, (_, b, out, *_)), (inner, (a, *_)) = product[:3]
    panels = ceil_div(columns, PANEL.columns)
    multiply = ceil_div(rows, PANEL.blocks) * PANEL.blocks * panels
    b_run = CPU_WIDTH if b == 1 else TURNED_RUN if _is_turned(product) else 1
    moves = [
        (rows * panels * inner, CPU_WIDTH if a == 1 else 1),
        (ceil_div(rows, PANEL.rows) * columns * inner, b_run),
        (rows * columns, CPU_WIDTH if out == 1 else 1),
    ]
    return multiply * inner + sum([count / run for count, run in moves])


def _is_along_inner(product: Product, track: int) -> bool:
    _, steps = product.rows if track == A else product.columns
    outer, inner = abs(steps[track]), abs(product.inner[1][track])
    return not outer or 0 < inner <= outer


def _access(product: Product, track: int, along: Axis, width: int) -> Access:
    axes = (product.rows, product.columns, product.inner, *product.batches)
    others = [axis for axis in axes if axis is not along]
    return vector_access(product.operands[track], track, [along, *others], width)


def _unaligned(product: Product) -> list[int]:
    """The factors that cannot be read in aligned vectors of the greatest size."""
    found = []
    for track, outer in ((A, product.rows), (B, product.columns)):
        along = product.inner if _is_along_inner(product, track) else outer
        width = VECTOR_BYTES // product.operands[track].itemsize
        if _access(product, track, along, width) != "ALIGNED":
            found.append(track)
    return found


def _mma_defines(product: Product, tile: Tile, depth: int, limits: Limits) -> dict[str, int]:
    stage_bytes = (tile.rows + tile.columns) * depth * product.operands[A].itemsize
    defines = {
        "STAGES": min(MOST_STAGES, (limits.local_memory - limits.local_reserve) // stage_bytes)
    }
    for track, name in ((A, "A"), (B, "B")):
        defines[f"{name}_ALONG"] = int(_is_along_inner(product, track))
        defines[f"{name}_DENSE"] = int(track not in _unaligned(product))
    return defines


def _team(product: Product, limits: Limits) -> int:
    """How many work-items share a dot product: one, where neighbouring dots lie side by side."""
    larger = B if product.columns[1][B] else A
    count = product.columns[0] * product.rows[0]
    if limits.serial or (count >= WARP and not _is_along_inner(product, larger)):
        return 1
    return min(ceil_power_of_two(product.inner[0] // TEAM_SHARE), _dots_group(limits))


def _dots_group(limits: Limits) -> int:
    most = limits.group(CPU_GROUP if limits.serial else DOTS.group)
    return 1 << most.bit_length() - 1


def _schedule(
    product: Product,
    tile: Tile,
    part: int,
    real_bytes: int,
    limits: Limits,
    wide: bool,
    ones: bool = False,
) -> Schedule:
    rows, columns, inner, batches, operands, _ = product
    team, group, teams = 1, tile.group, 1
    if tile is DOTS:
        team, group = _team(product, limits), _dots_group(limits)
        teams, along_inner = group // team, (True, True)
        width = VECTOR_BYTES // max(operands[A].itemsize, operands[B].itemsize)
        defines: dict[str, int] = {"ONES": int(ones)}
    else:
        along_inner = (_is_along_inner(product, A), _is_along_inner(product, B))
        width = TILE_WIDTH
        defines = {"ROWS": tile.rows, "COLUMNS": tile.columns, "BLOCKS": tile.blocks}
        defines["DEPTH"] = tile.depth_bytes // real_bytes
    if limits.serial:
        width, along_inner = (
            CPU_WIDTH * 4 // real_bytes,
            (True, tile is DOTS or _is_turned(product)),
        )

    def is_dense(track: int, along: Axis) -> bool:
        access = _access(product, track, along, width)
        return access == "ALIGNED" or (limits.serial and access == "ADJACENT")

    results = prod([size for size, _ in (rows, columns, *batches)])
    sides = [
        (ceil_div(rows[0], tile.rows), scaled((*rows[1], 1, 0, 0), tile.rows)),
        (ceil_div(columns[0], tile.columns), scaled((*columns[1], 0, 1, 0), tile.columns)),
    ]
    # The shorter side is walked first, so that the larger operand is read from memory once.
    if rows[0] > columns[0] or (tile is DOTS and team == 1 and not limits.serial):
        sides.reverse()
    if tile in MMA_TILES.values():
        defines |= _mma_defines(product, tile, defines["DEPTH"], limits)
        band, bands = split_axis(sides[0], even_split(sides[0][0], BAND))
        sides = [band, sides[1], bands]
    steps = (*scaled(inner[1][:OUT], part), results, *[0] * len(operands[BIAS:]), 0, 0, part)
    cut, tracks = (ceil_div(inner[0], part), steps), len(steps)
    axes = [*sides, cut, *[(size, (*steps, 0, 0, 0)) for size, steps in batches]]
    axes = [axis for axis in axes if axis[0] > 1] or [(1, (0,) * tracks)]
    rank, fields = walk_fields(axes, wide, least_rank=6)
    groups = ceil_div(fields[0], teams)
    fields += (rows[0], columns[0], inner[0], part, team.bit_length() - 1)
    for track, outer in ((A, rows), (B, columns)):
        along = along_inner[track]
        fields += (outer[1][track], inner[1][track], along)
        fields.append(is_dense(track, inner if along else outer))
    for track in range(OUT, len(operands)):
        fields += (rows[1][track], columns[1][track], is_dense(track, columns))
    defines |= {"WIDTH": width, "RANK": rank, "TRACKS": tracks}
    return Schedule(tile.kernel, tuple(defines.items()), (), group, (groups, 1), fields)
