"""Which kernel a call of the reduce-then-map family takes.

Constants were tuned on an H100, and on two AMD EPYC cores under PoCL.
"""

from tensorops.funcs.strides import Axis
from tensorops.kernels.opencl.schedules.base import (
    CPU_ITEM_SIZE,
    CPU_WIDTH,
    GPU_GROUP,
    SMALL_SIZE,
    VECTOR_BYTES,
    Access,
    ceil_div,
    ceil_power_of_two,
    cpu_access,
    is_worth_streaming,
    vector_access,
)
from tensorops.kernels.opencl.schedules.groups import LIGHT_BYTES, Groups
from tensorops.kernels.opencl.schedules.lines import Problem, Reduction

# In vectors. Shorter lines are mostly loose ends.
LEAST_PEELED = 16
UNROLLED_LENGTH = 4
RAGGED_WIDTH = 8
PACKED_GROUP = 128
PACKED_BYTES = 8192
PACKED_LENGTH = 128
# Vectors that a work-item takes of neighbouring columns, and of those whose totals are bytes.
CPU_STRIP, CPU_BYTE_STRIP = 64, 256
# Rows up to this length take a lane each.
CPU_TURNED = (4, 16, 48)
CPU_BATCH = 8
# A line is split until each core has this many parts, but into none with fewer elements.
CPU_PARTS, CPU_PART = 4, 1 << 17


def schedule_reduction(problem: Problem) -> Reduction:
    if problem.size <= SMALL_SIZE:
        return _small(problem)
    if problem.limits.serial:
        return _serial(problem)
    width = VECTOR_BYTES // problem.itemsize
    if problem.itemsize == 2 and not problem.is_along and width * problem.total_bytes > LIGHT_BYTES:
        width //= 2  # each lane has totals of its own, which would crowd the registers
    axes = [problem.along, *problem.kept]
    if not problem.is_along:
        axes[:2] = axes[1], axes[0]
    accesses = _accesses(problem, axes, width)
    if not axes[0][0] % width and _suit_vectors(problem, accesses):
        return Groups(problem, width, accesses).choose()
    if packed := _packed(problem):
        return packed
    ragged = 1 if problem.is_along or problem.maps else min(width, RAGGED_WIDTH)
    if problem.is_along and problem.length >= LEAST_PEELED * width:
        accesses = _peeled_accesses(problem, accesses, width)
        if _suit_vectors(problem, accesses):
            return Groups(problem, width, accesses, peeled=True).choose()
    while not problem.is_along and (width := width // 2) > 1:
        accesses = _accesses(problem, axes, width)
        if not axes[0][0] % width and _suit_vectors(problem, accesses):
            return Groups(problem, width, accesses).choose()
    # Odd columns can be read as vectors. A map's stores of such are slower than single elements.
    if ragged > 1 and axes[0][0] >= 2 * ragged and accesses[0] != "STRIDED":
        loose: list[Access] = ["ADJACENT" if way == "ALIGNED" else way for way in accesses]
        return Groups(problem, ragged, loose).choose()
    return Groups(problem, 1, _accesses(problem, axes, 1)).choose()


def _accesses(problem: Problem, axes: list[Axis], width: int) -> list[Access]:
    return [vector_access(item, k, axes, width) for k, item in enumerate(problem.operands)]


def _suit_vectors(problem: Problem, accesses: list[Access]) -> bool:
    """Loads of vectors may be unaligned. Stores may not: they would each write parts of sectors."""
    stores = [access for access, role in zip(accesses, problem.roles) if role == "MAPPED"]
    return accesses[0] != "STRIDED" and stores.count("ALIGNED") == len(stores)


def _peeled_accesses(problem: Problem, accesses: list[Access], width: int) -> list[Access]:
    """An operand is aligned if its lines start as far from a boundary as the anchor's."""
    anchor, result = problem.anchor, list(accesses)
    whole = [not operand.alignment % (width * operand.itemsize) for operand in problem.operands]
    for k, access in enumerate(accesses):
        if access in ("ALIGNED", "ADJACENT"):
            in_step = not any((steps[k] - steps[anchor]) % width for _, steps in problem.kept)
            is_aligned = k == anchor or (in_step and whole[k] and whole[anchor])
            result[k] = "ALIGNED" if is_aligned else "ADJACENT"
    return result


def _small(problem: Problem) -> Reduction:
    accesses: list[Access] = ["STRIDED"] * len(problem.operands)
    rank = 4 if len(problem.kept) <= 4 else 16
    if problem.limits.serial:
        defines = {"WIDTH": 1, "ALONG": 1, "STRIP": 1, "BATCH": CPU_BATCH, "TURNED": 0}
        lines = problem.lines
        return problem.reduction(
            "reduce_serial", defines, accesses, 1, lines, tuning=(lines, 0), least_rank=rank
        )
    group, batch = problem.limits.group(GPU_GROUP), 4
    team = min(ceil_power_of_two(ceil_div(problem.length, batch)), group)
    defines = {"WIDTH": 1, "ALONG": 1, "BATCH": batch, "LONG": 1}
    defines |= {"PEELED": 0, "AHEAD": 0, "RAGGED": 0, "GATHERED": 1}
    tuning = (0, team.bit_length() - 1)
    return problem.reduction(
        "reduce_groups", defines, accesses, group, group // team, tuning=tuning, least_rank=rank
    )


def _packed(problem: Problem) -> Reduction | None:
    """For operands that are dense (pre, n, post) blocks with a small n x post."""
    length, (columns, _) = problem.length, problem.kept[0]
    post = 1 if problem.is_along else columns
    wanted = [post, *([] if problem.is_along else [1]), length * post]
    axes = [problem.along, *problem.kept]
    staged = problem.streamed
    chunk = PACKED_BYTES // problem.itemsize
    # Whole words of the smallest elements, so that every chunk starts aligned.
    multiple = VECTOR_BYTES // min([problem.operands[k].itemsize for k in staged])
    blocks = chunk // (length * post * multiple) * multiple
    if (
        not blocks
        or length > PACKED_LENGTH
        or len(staged) * PACKED_BYTES > problem.limits.local_memory
        or any([strides[k] for _, strides in axes] != wanted for k in staged)
    ):
        return None
    group = problem.limits.group(PACKED_GROUP)
    accesses: list[Access] = [
        "STRIDED" if operand.alignment % VECTOR_BYTES or k not in staged else "ALIGNED"
        for k, operand in enumerate(problem.operands)
    ]
    unrolled, lines = length if length <= UNROLLED_LENGTH else 0, blocks * post
    defines = {"WIDTH": 1, "ALONG": 1, "CHUNK": chunk, "LENGTH": unrolled}
    return problem.reduction("reduce_packed", defines, accesses, group, lines, tuning=(lines, 0))


def _serial(problem: Problem) -> Reduction:
    length, (columns, steps), along = problem.length, problem.kept[0], problem.along[1]
    turned = problem.is_along and length <= CPU_TURNED[-1] and columns >= CPU_WIDTH // 2
    is_along = not turned and (problem.is_along or columns == 1)
    strip = CPU_BYTE_STRIP if problem.total_bytes == 1 else CPU_STRIP
    if problem.is_along or columns <= CPU_WIDTH:
        strip = 1
    per_place = 1 if is_along else CPU_WIDTH * strip
    accesses = [
        cpu_access(along[k] if is_along or (turned and k in problem.streamed) else step)
        for k, step in enumerate(steps)
    ]
    places = problem.lines // columns * ceil_div(columns, per_place)
    place_size = problem.size // places
    wanted = ceil_div(problem.limits.compute_units * CPU_PARTS, places)
    parts = min(wanted, place_size // CPU_PART)
    part_length = ceil_div(length, parts * CPU_WIDTH) * CPU_WIDTH if parts > 1 else 0
    per_item = 1 if parts > 1 else ceil_div(CPU_ITEM_SIZE, place_size)

    # The output's rows, which are written one after the other.
    out, itemsize = problem.anchor, problem.operands[problem.anchor].itemsize
    row, pitch = (length, steps[out]) if problem.is_along else (columns, along[out])
    stretch = place_size * per_item if row == pitch else 0 if turned else row
    streams = is_worth_streaming(problem.size * itemsize, stretch * itemsize, problem.limits)
    defines = {"WIDTH": CPU_WIDTH, "ALONG": int(is_along), "STRIP": strip, "BATCH": CPU_BATCH}
    return problem.reduction(
        "reduce_serial",
        defines | {"TURNED": min([n for n in CPU_TURNED if n >= length]) if turned else 0},
        accesses,
        1,
        per_item,
        columns_per_place=per_place,
        part_length=part_length,
        tuning=(per_item, streams),
    )
