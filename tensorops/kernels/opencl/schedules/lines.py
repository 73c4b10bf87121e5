"""A call of the reduce-then-map family, as its schedules see it.

A line is the elements along the reduced axis. Vectors lie along a line if that axis is the first
operand's fastest, and else across neighbouring lines, which are called columns.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from tensorops.funcs.axes import Ints
from tensorops.funcs.strides import Axis, merged
from tensorops.kernels.opencl.schedules.base import (
    SMALL_SIZE,
    Access,
    Limits,
    Operand,
    Schedule,
    ceil_div,
    even_split,
    scaled,
    split_axis,
    walk_fields,
)

Role = Literal["SCANNED", "LATE", "PER_LINE", "MAPPED", "SUMMARIES", "SUMMED"]
WHOLE_LINES = -1
# Scattered results are written for this many places at a time, to fill their sectors in the cache.
NEAR_PLACES = 256


class Reduction(NamedTuple):
    """The launches of one program, and the bytes of scratch memory through which they talk."""

    launches: list[Schedule]
    scratch: int
    #: Whether its work-groups wait for each other, for which the scratch starts with all bits set.
    together: bool


class Problem:
    """The lines of one call. The first operand is scanned, and decides the order."""

    def __init__(
        self,
        shape: Ints,
        axis: int,
        operands: Sequence[Operand],
        roles: Sequence[Role],
        stages: int,
        total_bytes: int,
        limits: Limits,
        wide: bool,
    ) -> None:
        """`total_bytes` is the size of one line's totals in a stage."""
        self.operands, self.roles, self.limits, self.wide = operands, roles, limits, wide
        self.stages, self.total_bytes, self.maps = stages, total_bytes, "MAPPED" in roles
        self.streamed: list[int] = []
        strides, self.itemsize = [], 0
        for k, operand in enumerate(operands):
            strides.append(operand.strides)
            if roles[k] in ("SCANNED", "MAPPED"):
                self.streamed.append(k)
                if operand.itemsize > self.itemsize:
                    self.itemsize = operand.itemsize
        axes: list[Axis] = [*zip(shape, zip(*strides))]
        self.along = axes.pop(axis)
        self.kept = merged(axes, 0) or [(1, (0,) * len(operands))]
        self.length, self.lines = shape[axis], 1
        for size, _ in self.kept:
            self.lines *= size
        self.size = self.lines * self.length
        fastest = abs(self.kept[0][1][0])
        self.is_along = not fastest or (self.length > 1 and abs(self.along[1][0]) <= fastest)
        #: The operand by whose addresses unaligned lines are cut into vectors.
        self.anchor = roles.index("MAPPED") if self.maps else 0

    def _scatters(self) -> bool:
        """Whether neighbouring columns have results that are far apart."""
        if self.is_along or self.maps or self.size <= SMALL_SIZE:
            return False
        return abs(self.kept[0][1][-1]) > min([abs(steps[-1]) for _, steps in self.kept])

    def reduction(
        self,
        name: str,
        defines: dict[str, Any],
        accesses: Sequence[Access],
        group: int,
        lines_per_group: int,
        *,
        columns_per_place: int = 1,
        padded_to: int = 1,
        part_length: int = 0,
        tuning: tuple[int, int] = (0, 0),
        together: bool = False,
        least_rank: int = 1,
    ) -> Reduction:
        """A place of the walk is `columns_per_place` lines. Their axis is padded to `padded_to`."""
        (columns, steps), (length, along) = self.kept[0], self.along
        places = ceil_div(columns, columns_per_place * padded_to) * padded_to
        tracked = (*steps, 1)
        axes = [(places, scaled(tracked, columns_per_place) if columns_per_place > 1 else tracked)]
        for size, strides in self.kept[1:]:
            axes.append((size, (*strides, 0)))
        if name == "reduce_groups" and places > NEAR_PLACES and self._scatters():
            strips = even_split(places // padded_to, ceil_div(NEAR_PLACES, padded_to))
            near, axes[0] = split_axis(axes[0], strips * padded_to)
            axes = [near, *sorted(axes, key=lambda axis: abs(axis[1][len(steps) - 1]))]
        rank, walk = walk_fields(axes, self.wide, False, least_rank)
        parts, across = 1, ceil_div(walk[0], lines_per_group)
        if part_length:  # loose ends belong to the first part, so they never make one more
            loose = length % defines["WIDTH"] * defines.get("PEELED", 0)
            parts = ceil_div(length - loose, part_length)
        lane_steps = along if defines["ALONG"] else steps
        rest = (parts, part_length or length, *tuning, *along, 0, *lane_steps, 0)
        split = ("SPLIT", +(parts > 1)), ("TOGETHER", +together)
        fixed = (*defines.items(), *split, ("RANK", rank), ("TRACKS", len(tracked)))
        grids = [(WHOLE_LINES, (across * parts, 1))]
        if parts > 1 and not together:
            grids = [*enumerate([(across, parts)] * self.stages)]
            grids.append((self.stages, (across, parts if self.maps else 1)))
        launches = []
        for phase, groups in grids:
            fields = [*walk, length, columns, phase, *rest]
            launches.append(Schedule(name, fixed, tuple(accesses), group, groups, fields))
        totals = walk[0] * columns_per_place * self.stages * parts if parts > 1 else 0
        return Reduction(launches, totals * self.total_bytes, together)
