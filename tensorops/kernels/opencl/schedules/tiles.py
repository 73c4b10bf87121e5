"""The shape of the tile that tiles.cl turns, and whether that beats a plain map.

Costs are about the time over that of a copy. Their weights were fitted to 7,000 timings of
random permutations on an H100.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorops.funcs.strides import Axis
from tensorops.kernels.opencl.schedules.base import SECTOR_BYTES, WARP, ceil_div, even_split

# An axis up to this long can be packed below the next one.
MOST_PACKED = 17
# How many steps along A a work-group covers while it reads along B. More make a tile narrower.
LEAPS = (1, 2, 3, 4, 6, 8)
# A small work-group suits sides with no more places than this between them.
SMALL_GROUP, SMALL_AREA = 64, 4096
# An estimate of a work-item's own instructions, in lanes. Fewer are tried where most would idle.
ITEM_LANES, LEAST_WIDTH, WASTEFUL_COST = 16, 4, 2
# What a run of memory costs beside its bytes, in bytes. Partly written sectors cost the most.
WRITTEN_RUN, READ_RUN = 64, 24
# A map's own cost, and that of each sector that a warp reads and writes, for each byte of a place.
MAP_COST, READ_SECTOR, WRITTEN_SECTOR = 0.44, 0.35, 1.08


class Side(NamedTuple):
    """An axis, and perhaps a short one that is packed below it."""

    packed: Sequence[Axis]
    axis: Axis
    #: The places in one step of `axis`.
    pack: int


class Tile(NamedTuple):
    cost: float
    group: int
    width: int
    #: The places along each side.
    sizes: tuple[int, int]
    sides: tuple[Side, Side]


def best_tile(
    axes: Sequence[Axis], track: int, itemsize: int, group: int, width: int
) -> Tile | None:
    """Side A follows the outputs, whose order `axes` have, and B the input at `track`.

    `group` and `width` are the most work-items and lanes that it may have.
    """
    best, most_lanes = None, width
    while width >= LEAST_WIDTH and (best is None or best.cost > WASTEFUL_COST):
        # What a work-item costs, in the lanes of one that has the most.
        weight = most_lanes * (width + ITEM_LANES) / (most_lanes + ITEM_LANES)
        for a, b in _pairs(axes, track):
            is_small = a.pack * a.axis[0] * b.pack * b.axis[0] <= SMALL_AREA
            for own in (SMALL_GROUP, group) if is_small and group > SMALL_GROUP else (group,):
                for share, (size_a, size_b) in _fitting(a, b, own, width):
                    cost = (share * weight + WRITTEN_RUN / size_a + READ_RUN / size_b) / itemsize
                    if best is None or cost < best.cost:
                        best = Tile(cost, own, width, (size_a, size_b), (a, b))
        width //= 2
    return best


def _pairs(axes: Sequence[Axis], track: int) -> Iterator[tuple[Side, Side]]:
    read = sorted([axis for axis in axes if axis[1][track]], key=lambda axis: abs(axis[1][track]))
    if read[0] is axes[0]:  # short rows that stay whole
        del read[0]
    for a in _sides(axes):
        for b in _sides(read):
            if not (a.axis is b.axis or a.axis in b.packed or b.axis is axes[0]):
                yield a, b


def _sides(axes: Sequence[Axis]) -> Iterator[Side]:
    yield Side((), axes[0], 1)
    if len(axes) > 1 and axes[0][0] <= MOST_PACKED:
        yield Side(axes[:1], axes[1], axes[0][0])


def _fitting(a: Side, b: Side, group: int, width: int) -> Iterator[tuple[float, tuple[int, int]]]:
    """Each tile's work-items for one element, and its sizes.

    The runs along each side cover whole packs of the other at once.
    """
    steps_a, steps_b, both = a.axis[0], b.axis[0], a.pack * b.pack
    for taken_b in {even_split(steps_b, most) for leap in LEAPS if (most := group // both // leap)}:
        most = min(group // both // taken_b * width, group // both // ceil_div(taken_b, width))
        if most:
            count_a, count_b = ceil_div(steps_a, most), ceil_div(steps_b, taken_b)
            sizes = ceil_div(steps_a, count_a) * a.pack, taken_b * b.pack
            yield count_a * count_b * group / (steps_a * steps_b * both), sizes


def map_cost(walk: Sequence[Axis], inputs: int, itemsize: int) -> float:
    """For a map whose neighbouring work-items follow `walk`."""
    sectors = [_sectors(walk, track, itemsize) for track in range(len(walk[0][1]))]
    touched = READ_SECTOR * sum(sectors[:inputs]) + WRITTEN_SECTOR * sum(sectors[inputs:])
    return MAP_COST + touched / (len(sectors) * itemsize)


def _sectors(walk: Sequence[Axis], track: int, itemsize: int) -> float:
    """About how many a warp touches when each of its work-items takes one element."""
    left, taken = float(WARP), []
    for size, strides in walk:
        taken.append((abs(strides[track]) * itemsize, min(size, left)))
        if (left := left / size) <= 1:
            break
    reach, runs = 0.0, 1.0
    for step, count in sorted(taken):
        if step < reach + itemsize + SECTOR_BYTES:
            reach += step * (count - 1)
        else:
            runs *= count
    return runs * (1 + reach / SECTOR_BYTES)
