"""The schedule of matvec.cl."""

from collections.abc import Sequence

from tensorops.kernels.opencl.schedules.base import (
    CPU_WIDTH,
    GPU_GROUP,
    VECTOR_BYTES,
    WARP,
    Limits,
    Operand,
    Schedule,
    ceil_div,
    ceil_power_of_two,
)

# With more rows of x the sums outweigh the weight's reading, and a tiled product is quicker.
MOST_ROWS = 4
# Tensor cores are quicker from this many rows on, for a weight with this many elements.
CORES_ROWS, CORES_WEIGHT = 3, 12 << 20
# A shorter inner axis leaves most lanes idle.
LEAST_INNER = 32
# A GPU's work-item keeps this many vectors of each of two rows in flight, for one row of x.
TURNS = 4
# Teams grow beyond a warp only until each compute unit has this many work-items.
ITEMS_PER_UNIT = 2048
# Few pairs with a longer inner axis than this are better cut along it, as matmul_dots does.
LONG_INNER = 1 << 15
CPU_JOBS_PER_UNIT = 4
CPU_MOST_RUN = 512


def suits_matvec(rows: int, pairs: int, inner: int, limits: Limits) -> bool:
    fills = pairs >= limits.compute_units or inner <= LONG_INNER
    return 0 < rows <= MOST_ROWS and pairs > 0 and inner >= LEAST_INNER and fills


def suits_tensor_cores(rows: int, weight_size: int) -> bool:
    return rows >= CORES_ROWS and weight_size >= CORES_WEIGHT


def schedule_matvec(
    rows: int,
    columns: int,
    inner: int,
    half: int,
    read: Sequence[Operand],
    real_bytes: int,
    limits: Limits,
) -> Schedule:
    """The launch, with the fields up to `inner`.

    `read` is the weight, then x and the norm's weight, with strides for (row, inner).
    """
    pairs, held_rows = ceil_div(columns, 2), ceil_power_of_two(rows)
    if limits.serial:
        width, turns, team, group = CPU_WIDTH * 4 // real_bytes, 1, 1, 1
        run = min(ceil_div(pairs, CPU_JOBS_PER_UNIT * limits.compute_units), CPU_MOST_RUN)
    else:
        width, turns, run = VECTOR_BYTES // read[0].itemsize, TURNS // min(held_rows, 2), 1
        group = limits.group(GPU_GROUP)
        filling = max(WARP, ceil_power_of_two(limits.compute_units * ITEMS_PER_UNIT // pairs))
        team = min(filling, ceil_power_of_two(inner // (width * turns)), group)
    defines: dict[str, object] = {"WIDTH": width, "ROWS": held_rows, "TURNS": turns}
    for name, each in zip(("weight", "x", "norm_weight"), read):
        is_aligned = each.alignment >= width * each.itemsize and not each.strides[0] % width
        defines[f"WAY_{name}"] = "ALIGNED" if is_aligned and not limits.serial else "ADJACENT"
    groups = ceil_div(pairs, run * (group // team))
    fields = [pairs, half, run, team.bit_length() - 1, rows, columns, inner]
    return Schedule("matvec", tuple(defines.items()), (), group, (groups, 1), fields)
