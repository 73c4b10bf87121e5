"""The schedules of reduce_groups.cl. Constants were tuned on an H100."""

from tensorops.kernels.opencl.schedules.base import (
    GPU_GROUP,
    SECTOR_BYTES,
    VECTOR_BYTES,
    WARP,
    Access,
    ceil_div,
    ceil_power_of_two,
    even_split,
)
from tensorops.kernels.opencl.schedules.lines import Problem, Reduction

# The bytes that a work-item holds. The first hide the latency of its loads, the second leave
# registers for many work-groups, and the third are for lines that would else not stay on the chip.
LEAST_HELD, USUAL_HELD, MOST_HELD = 32, 64, 128
FEW_TOTALS_BYTES = 8
MOST_BATCH, READ_AGAIN_BATCH = 32, 16
STREAMED_BATCHES, LEAST_STREAMED_TEAM = 8, 16
LEAST_TEAM, FEW_COLUMNS = 4, 8
# The totals of a vector's lines up to this size leave registers for MOST_HELD.
LIGHT_BYTES = 32
# How wide a strip of columns is, in bytes. Stores that are not aligned waste less of a wider one.
NARROW_STRIP, STRIP, WIDE_STRIP, ODD_STRIP = 64, 128, 256, 256
# Each part of a strip reads the totals of all its parts. For single elements a strip is this wide,
# or half that where a work-item would read more than two totals.
MOST_COLUMN_PARTS, ODD_COLUMNS = 64, 128
LARGE_GROUP = 1024
# A work-item loads this much of the parts' totals at once, since it waits for each such load.
GATHERED_BYTES, MOST_GATHERED = 128, 8
# Lines up to this size are still in the cache when a work-group reads them again.
CACHED_BYTES = 512 << 10
# Work-groups for each compute unit that keep a card busy to the end.
GROUPS_PER_UNIT = 16
# How far ahead lines are prefetched, in bytes for each compute unit. Twice this is worse than none,
# so it is left to cards whose second cache is about an H100's: from this compute capability on.
AHEAD_BYTES, PREFETCHES_FROM = 56 << 10, 9


class Groups:
    """The choices, best first. A strip is the neighbouring lines of one work-group."""

    def __init__(
        self, problem: Problem, width: int, accesses: list[Access], peeled: bool = False
    ) -> None:
        limits, self.peeled = problem.limits, peeled
        #: The vectors across the columns.
        self.across = ceil_div(problem.kept[0][0], width)
        self.problem, self.width, self.accesses = problem, width, accesses
        self.per_vector, self.lines_per_vector = (width, 1) if problem.is_along else (1, width)
        self.vectors, self.vector_bytes = (
            problem.length // self.per_vector,
            width * problem.itemsize,
        )
        fitting = limits.local_memory // (self.lines_per_vector * problem.total_bytes)
        wanted = LARGE_GROUP if limits.nvidia else GPU_GROUP
        self.largest = min(limits.group(wanted), ceil_power_of_two(fitting + 1) // 2)
        self.group = min(GPU_GROUP, self.largest)
        self.is_light = self.lines_per_vector * problem.total_bytes <= LIGHT_BYTES
        self.filling_items = limits.compute_units * GROUPS_PER_UNIT * self.group // 4
        self.held_bytes = self.vector_bytes * problem.roles.count("SCANNED")

    def choose(self) -> Reduction:
        return (
            self._streamed() or self._held_by_one() or self._held_together() or self._read_again()
        )

    def _batch(self, size: int) -> int:
        return min(max(ceil_power_of_two(size // self.held_bytes), 2), MOST_BATCH)

    def _strip(self, size: int) -> int:
        """How many vectors make a strip of about `size` bytes."""
        if self.problem.is_along:
            return 1
        available = ceil_power_of_two(self.across)
        return min(ceil_div(size, self.vector_bytes), available, self.group)

    def _narrowed(self, columns: int) -> int:
        """Strips in eighths of `columns`, so that the last is not mostly idle."""
        count = self.across
        step = max(columns // 8, 1 if count < columns else SECTOR_BYTES // self.vector_bytes)
        return min(ceil_div(even_split(count, columns), step) * step, columns)

    def _strip_count(self, columns: int) -> int:
        count = self.problem.kept[0][0]
        return self.problem.lines // count * ceil_div(count, columns * self.lines_per_vector)

    def _streamed(self) -> Reduction | None:
        """Where nothing needs holding, a small team spends least on combining its totals."""
        problem, columns, batch = self.problem, self._strip(STRIP), self._batch(USUAL_HELD)
        if problem.maps or problem.stages > 1:
            return None
        team = ceil_power_of_two(ceil_div(self.vectors, batch * STREAMED_BATCHES))
        team = max(team, LEAST_STREAMED_TEAM // columns)
        fills = self._strip_count(columns) * columns * team >= self.filling_items
        if not fills or team * columns > self.group or self.vectors <= team * batch:
            return None
        return self._reduction(columns, team, batch, is_long=True)

    def _held_by_one(self) -> Reduction | None:
        problem, vectors, scalar = self.problem, self.vectors, self.width == 1
        small, large = self.group, self.largest
        if scalar:
            options = [(ODD_STRIP, small, USUAL_HELD), (ODD_STRIP, large, USUAL_HELD)]
            options += [(STRIP, large, USUAL_HELD)] * (not problem.limits.nvidia)
        elif problem.is_along:
            # Each stage combines the team's totals, which more work for each member makes up for.
            staged = MOST_HELD if problem.total_bytes <= FEW_TOTALS_BYTES else USUAL_HELD
            least = LEAST_HELD if problem.stages == 1 else staged
            options = [
                (0, min(small, 2 * WARP) if least == MOST_HELD else small, least),
                (0, small, USUAL_HELD),
                (0, large, USUAL_HELD),
                (0, large, MOST_HELD),
            ]
        else:
            options = [(STRIP, small, USUAL_HELD), (STRIP, small, MOST_HELD)]
            options += [(STRIP, large, MOST_HELD), (NARROW_STRIP, large, MOST_HELD)]
            options += [(SECTOR_BYTES, large, MOST_HELD)] * (
                problem.maps and problem.limits.nvidia > 0
            )
        for size, group, held in options:
            columns, batch = self._strip(size), self._batch(held)
            if vectors * columns > group * batch:
                continue
            team = ceil_power_of_two(ceil_div(vectors, batch))
            if scalar or problem.is_along:  # neighbouring work-items should read whole sectors
                least = (WARP if scalar else LEAST_TEAM) // columns
                team = max(team, min(least, small // columns, ceil_power_of_two(vectors) // 2))
            # A vector past the end still costs its maths, unless a whole warp is without it.
            if scalar or (problem.stages > 1 and team <= 2 * WARP):
                quarter = ceil_div(batch, 4)
                batch = ceil_div(vectors, team * quarter) * quarter
            columns = max(columns, self._strip(self.group // team * self.vector_bytes))
            return self._reduction(columns, team, batch)
        return None

    def _held_together(self) -> Reduction | None:
        problem, limits = self.problem, self.problem.limits
        scalar, batch = self.width == 1, self._batch(MOST_HELD)
        group = min(self.group * (2 if scalar else 1), self.largest)
        columns = self._strip(STRIP)
        if scalar:
            is_short = self.vectors <= 2 * batch * (group // ODD_COLUMNS) ** 2
            columns = self._strip(ODD_COLUMNS * self.vector_bytes // (1 if is_short else 2))
        team = group // columns
        most = limits.compute_units if problem.is_along else MOST_COLUMN_PARTS
        fits = 1 < ceil_div(self.vectors, team * batch) <= min(most, limits.compute_units)
        if limits.nvidia and problem.maps and fits and self.is_light:
            return self._reduction(columns, team, batch, batches=1)
        return None

    def _read_again(self) -> Reduction:
        """From the cache where lines are short enough, and else split so as to fill the device."""
        problem, vectors = self.problem, self.vectors
        columns, batch = self._strip(NARROW_STRIP), self._batch(USUAL_HELD)
        is_cached = vectors * columns * self.vector_bytes <= CACHED_BYTES
        wanted = problem.limits.compute_units * GROUPS_PER_UNIT
        fills = self._strip_count(columns) * self.largest >= self.filling_items
        if is_cached and fills and problem.maps:
            return self._reduction(columns, self.largest // columns, batch, is_long=True)
        columns, batch = self._strip(WIDE_STRIP), min(batch, READ_AGAIN_BATCH)
        # A map reads the totals of all parts, so it has fewer, with larger teams.
        is_narrow = self.vector_bytes < VECTOR_BYTES and columns > FEW_COLUMNS
        larger = 1 if not problem.maps else 4 if is_narrow else 2
        team = min(self.group * larger, self.largest) // columns
        parts = ceil_div(wanted, larger * self._strip_count(columns))
        batches = max(ceil_div(vectors, team * batch * parts), 2)
        # Each part adds up the totals of all parts, which must stay cheap beside its own work.
        while problem.maps and 8 * vectors > (team * batch * batches) ** 2:
            batches *= 2
        return self._reduction(columns, team, batch, is_long=True, batches=batches)

    def _groups_ahead(self, group: int, batch: int) -> int:
        limits = self.problem.limits
        if limits.nvidia < PREFETCHES_FROM or self.accesses[0] == "STRIDED":
            return 0
        return AHEAD_BYTES * limits.compute_units // (group * batch * self.held_bytes)

    def _reduction(
        self, columns: int, team: int, batch: int, is_long: bool = False, batches: int = 0
    ) -> Reduction:
        """`batches` is how many of them a part has, or 0 for whole lines."""
        problem, group = self.problem, max(self.group, team * columns)
        if not problem.is_along:
            narrowed = self._narrowed(columns)
            group, columns = group // columns * narrowed, narrowed
        defines = {"WIDTH": self.width, "ALONG": int(problem.is_along), "BATCH": batch}
        fitting = GATHERED_BYTES // (self.lines_per_vector * problem.total_bytes)
        defines["GATHERED"] = min(max(fitting, 1), MOST_GATHERED) if is_long and batches else 1
        defines["RAGGED"] = int(problem.kept[0][0] % self.lines_per_vector > 0)
        # Strips that one work-group holds gain nothing by a prefetch, and narrow ones lose.
        # So do aligned lines of one stage in small work-groups, which keep the memory busy anyway.
        is_plain = problem.stages == 1 and self.width > 1 and not self.peeled and group <= GPU_GROUP
        can_gain = not is_long and (batches or (problem.is_along and not is_plain))
        defines["AHEAD"] = self._groups_ahead(group, batch) if can_gain else 0
        return problem.reduction(
            "reduce_groups",
            defines | {"LONG": int(is_long), "PEELED": int(self.peeled)},
            self.accesses,
            group,
            group // team,
            columns_per_place=self.lines_per_vector,
            padded_to=columns,
            part_length=team * batch * batches * self.per_vector,
            together=bool(batches) and not is_long,
            tuning=(columns, team.bit_length() - 1),
        )
