"""Schedules of the elementwise family, which also makes all strided copies.

Axis A is the outputs' fastest. An input crosses if another axis, B, is its fastest.
Constants were tuned on an H100.
"""

from collections.abc import Sequence
from functools import cache
from math import prod
from operator import attrgetter

from tensorops.funcs.axes import Ints
from tensorops.funcs.strides import Axis, merge_axes
from tensorops.kernels.opencl.schedules.base import (
    GPU_GROUP,
    SECTOR_BYTES,
    SMALL_SIZE,
    VECTOR_BYTES,
    Access,
    Limits,
    Operand,
    Schedule,
    by_locality,
    ceil_div,
    division_fields,
    even_split,
    scaled,
    split_axis,
    vector_access,
    walk_fields,
)
from tensorops.kernels.opencl.schedules.staged import schedule_staged
from tensorops.kernels.opencl.schedules.tiles import MOST_PACKED, best_tile, map_cost

# Blocks along A and along B that neighbouring work-items take.
GPU_BLOCK_RUNS = (4, 16)
GPU_BLOCK_RUNS_READING_A = (16, 8)
CPU_GROUP = 8
TILE_WIDTH = 16
SHORT_B = 8

_strides_of, _itemsize_of = attrgetter("strides"), attrgetter("itemsize")


class Problem:
    """The merged axes of one call, A first. Operands are the inputs and then the outputs."""

    def __init__(
        self, axes: list[Axis], operands: Sequence[Operand], inputs: int, limits: Limits, wide: bool
    ) -> None:
        self.operands, self.inputs, self.limits, self.wide = operands, inputs, limits, wide
        self.axes, self.width = axes, VECTOR_BYTES // max(map(_itemsize_of, operands))

    def accesses(self, axes: Sequence[Axis], width: int) -> list[Access]:
        return [vector_access(item, k, axes, width) for k, item in enumerate(self.operands)]

    def stores_are_aligned(self, accesses: Sequence[Access]) -> bool:
        return set(accesses[self.inputs :]) == {"ALIGNED"}

    def schedule(
        self,
        name: str,
        width: int,
        accesses: Sequence[Access],
        axes: Sequence[Axis],
        fields: Sequence[int],
        crossing: Sequence[int] = (),
        least_rank: int = 1,
        group: int = GPU_GROUP,
    ) -> Schedule:
        group = self.limits.group(group)
        rank, walk = walk_fields(axes, self.wide, least_rank=least_rank)
        groups = walk[0] if name == "tiles" else ceil_div(walk[0], group)
        defines = (("WIDTH", width), ("RANK", rank), ("TRACKS", len(axes[0][1])))
        marked = _marked(tuple(accesses), tuple(crossing))
        return Schedule(name, defines, marked, group, (groups, 1), [*walk, *fields])


@cache
def _marked(accesses: tuple[Access, ...], crossing: Ints) -> tuple[str, ...]:
    return tuple([f"{access}, {k in crossing:d}" for k, access in enumerate(accesses)])


def schedule_elementwise(
    shape: Ints, operands: Sequence[Operand], inputs: int, limits: Limits, wide: bool
) -> Schedule:
    axes = merge_axes(shape, list(map(_strides_of, operands))) or [(1, (0,) * len(operands))]
    if prod(shape) <= SMALL_SIZE:
        return _small(axes, limits, wide)
    b, crossing = _find_crossing(axes, inputs) if len(axes) > 1 else (0, [])
    if limits.serial:
        return schedule_staged(axes, operands, inputs, b, crossing, limits, wide)
    problem = Problem(axes, operands, inputs, limits, wide)
    # An A of one vector needs no blocks: neighbours gather it from runs along B.
    is_turned = crossing and axes[0][0] > problem.width
    if is_turned and (blocks := _blocks(problem, b, crossing)):
        return blocks
    if not crossing and len(axes) > 2 and axes[0][0] <= MOST_PACKED:  # short rows may be turned
        _, crossing = _find_crossing(axes[1:], inputs)
    return (crossing and _tiles(problem, crossing)) or _gpu_map(problem, b)


def _find_crossing(axes: Sequence[Axis], inputs: int) -> tuple[int, list[int]]:
    """Which axis is B (0 if none is), and the inputs whose fastest it is."""
    b, crossing = 0, []
    for k in range(inputs):
        if abs(axes[0][1][k]) > 1:
            _, own = min([(abs(s[k]), d) for d, (_, s) in enumerate(axes) if s[k]])
            if own and b in (0, own):
                b = own
                crossing.append(k)
    return b, crossing


def _tracked(axes: Sequence[Axis], positions: Ints) -> list[Axis]:
    return [(size, strides + positions) for size, strides in axes]


def _small(axes: list[Axis], limits: Limits, wide: bool) -> Schedule:
    serial, (length, steps) = limits.serial, axes[0]
    group, tracks = limits.group(CPU_GROUP if serial else GPU_GROUP), len(steps) + 2
    rank, fields = walk_fields(_tracked(axes, (0, 0)), wide, serial, 4 if len(axes) <= 4 else 16)
    groups = (ceil_div(fields[0], group), 1)
    fields += (1, 1, length) + (0,) * tracks
    defines = (("WIDTH", 1), ("RANK", rank), ("TRACKS", tracks))
    return Schedule("map", defines, ("STRIDED, 0",) * len(steps), group, groups, fields)


def _gpu_map(problem: Problem, b: int) -> Schedule:
    axes, width = problem.axes, problem.width
    accesses = problem.accesses(axes, width)
    length, steps = axes[0]
    gathers = "STRIDED" in accesses
    if not problem.stores_are_aligned(accesses) or length < width or (gathers and not b):
        return _striped_map(problem, b)
    vectors = (ceil_div(length, width), scaled((*steps, 1), width))
    walk = [vectors]
    if len(axes) > 1:
        others = _tracked(axes[1:], (0,))
        # A short B goes first: neighbours then read one run of memory between them.
        if b and axes[b][0] < SHORT_B:
            walk.insert(0, others.pop(b - 1))
        walk += by_locality(others, axes)
    return problem.schedule("map", width, accesses, walk, [length, 1, 0, *steps, 0])


def _striped_order(problem: Problem) -> list[Axis]:
    """The outputs' order until their runs fill a sector, since a partly written one is dear."""
    axes, lead, run = problem.axes, 1, problem.operands[-1].itemsize
    while lead < len(axes) and (run := run * axes[lead - 1][0]) < SECTOR_BYTES:
        lead += 1
    return [*axes[:lead], *by_locality(axes[lead:], axes)]


def _striped_map(problem: Problem, b: int) -> Schedule:
    """Lanes far apart, so that each lane of neighbouring work-items forms one run of memory."""
    operands = problem.operands
    width = max(VECTOR_BYTES // min([operand.itemsize for operand in operands]), 4)
    axes = _striped_order(problem)
    # B's neighbours must be read soon after, which takes a split of a long A.
    splits_a = b and axes[0][0] >= 8 * width * GPU_GROUP
    long = [d for d, (size, _) in enumerate(axes) if size >= 4 * width]
    if splits_a or not long:
        long = [0 if splits_a else max(range(len(axes)), key=lambda d: axes[d][0])]
    length, steps = axes[long[-1]]
    spacing = ceil_div(length, width)
    if splits_a:
        spacing = ceil_div(spacing, GPU_GROUP) * GPU_GROUP
    elif spacing >= 8 * SECTOR_BYTES:  # so that every lane's stores start on a sector
        spacing = ceil_div(spacing, SECTOR_BYTES) * SECTOR_BYTES
    walk = _tracked(axes, (0,))
    walk[long[-1]] = (spacing, (*steps, 1))
    if splits_a:
        walk[0], upper = split_axis(walk[0], GPU_GROUP)
        walk[1:] = by_locality([*walk[1:], upper], problem.axes)
    accesses: list[Access] = ["STRIDED" if step else "REPEATED" for step in steps]
    fields = [length, spacing, 0, *scaled(steps, spacing), 0]
    return problem.schedule("map", width, accesses, walk, fields)


def _blocks(problem: Problem, b_place: int, crossing: list[int]) -> Schedule | None:
    width, (a, *rest) = problem.width, problem.axes
    b = rest.pop(b_place - 1)
    if min(a[0], b[0]) < width:
        return None
    accesses, along_b = (
        problem.accesses([a, b, *rest], width),
        problem.accesses([b, a, *rest], width),
    )
    for k in crossing:
        accesses[k] = along_b[k]
        if along_b[k] == "STRIDED":
            return None
    if not problem.stores_are_aligned(accesses):
        return None
    steps_a, steps_b = (*a[1], 1, 0), (*b[1], 0, 1)
    inner, outer = [], _tracked(rest, (0, 0))
    reads_along_a = any(step and k not in crossing for k, step in enumerate(a[1][: problem.inputs]))
    runs = GPU_BLOCK_RUNS_READING_A if reads_along_a else GPU_BLOCK_RUNS
    for length, steps, run in zip((a[0], b[0]), (steps_a, steps_b), runs):
        blocks = ceil_div(length, width)
        # Even, so that a run is whole sectors.
        run = blocks if blocks < 2 * run else 2 * even_split(ceil_div(blocks, 2), run // 2)
        lower, upper = split_axis((blocks, scaled(steps, width)), run)
        inner.append(lower)
        outer += [upper] if upper[0] > 1 else []
    walk = inner + by_locality(outer, problem.axes)
    fields = [a[0], b[0], *steps_a, *steps_b]
    return problem.schedule("blocks", width, accesses, walk, fields, crossing, least_rank=4)


def _tiles(problem: Problem, crossing: list[int]) -> Schedule | None:
    limits, itemsize = problem.limits, problem.operands[crossing[0]].itemsize
    group, held = limits.group(GPU_GROUP), sum([problem.operands[k].itemsize for k in crossing])
    width = TILE_WIDTH if held <= 4 else TILE_WIDTH // 2
    if group < width or group * (width + 1) * held > limits.local_memory:
        return None
    tile = best_tile(problem.axes, crossing[0], itemsize, group, width)
    if not tile or tile.cost > map_cost(_striped_order(problem), problem.inputs, itemsize):
        return None
    a, b = tile.sides
    is_packed, taken = bool(a.packed or b.packed), [a.axis, b.axis, *a.packed, *b.packed]
    walk = _tracked([axis for axis in problem.axes if axis not in taken], (0, 0))
    fields: list[int] = []
    for side, other, size, position in zip((a, b), (b, a), tile.sizes, ((a.pack, 0), (0, b.pack))):
        length, steps = side.axis[0], side.axis[1] + position
        leap = tile.group // size // other.pack
        fields += (length * side.pack, size, *division_fields(size, problem.wide))
        fields += (leap * other.pack, leap, *steps)
        if is_packed:
            _, strides = (*side.packed, side.axis)[0]
            fields += (side.pack, *division_fields(side.pack, problem.wide), *strides, 0, 0)
        walk.append(split_axis((length, steps), size // side.pack)[1])
    # In the outputs' order, so that tiles complete each other's sectors in the cache.
    walk.sort(key=lambda axis: abs(axis[1][len(problem.operands) - 1]))
    accesses: list[Access] = ["STRIDED"] * len(problem.operands)
    schedule = problem.schedule(
        "tiles", tile.width, accesses, walk, fields, crossing, 4, tile.group
    )
    return schedule._replace(defines=(*schedule.defines, ("PACKS", int(is_packed))))
