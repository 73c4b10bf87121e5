"""Tensor cores: the real instructions where the device has them, else emulated ones."""

from dataclasses import replace

import numpy as np
import pytest
from quick_builds import quicken_builds

import tensorops as to
from tensorops.core.cache import PLANS
from tensorops.kernels.opencl import add_variant, attention, linalg
from tensorops.kernels.opencl.schedules import base
from tensorops.kernels.opencl.schedules.matmul import schedule_matmul
from tensorops.testing import Operand, assert_close, check_call
from tensorops.testing.operands import flipped, fortran, padded, shifted, stepped
from tensorops.testing.tables import holding

H100 = base.Limits("gpu", 9, 132, 1024, 48 << 10, 4096, True, local_reserve=0)
slow = pytest.mark.slow


@pytest.fixture(scope="session")
def cores():
    """With so few compute units that small products take the large tile."""
    limits = {"schedule": "gpu", "compute_units": 2, "local_memory": H100.local_memory}
    return quicken_builds(
        add_variant("tensor-cores", "opencl", emulate_tensor_cores=True, **limits)
    )


@pytest.fixture
def check(cores, monkeypatch):
    """Checks a call exactly, and gives the parameters of its kernel for tensor cores."""
    schedules, launcher = [], linalg.scheduled_launcher

    def record(device, schedule, *arguments):
        schedules.append(schedule)
        return launcher(device, schedule, *arguments)

    def run(op, dtype, *inputs):
        inputs = [replace(x, dtype=dtype, values=whole_numbers(x)) for x in inputs]
        shape = to.prepare(op, *[to.Spec(x.shape, dtype) for x in inputs]).outputs[0].shape
        # In float32, the tolerance is less than any one product.
        check_call(cores, op, *inputs, out=Operand(shape, to.float32))
        assert schedules[0].name == "matmul_mma"
        return dict(schedules[0].defines) | {"launches": len(schedules)}

    monkeypatch.setattr(linalg, "scheduled_launcher", record)
    return run


def whole_numbers(x):
    return np.random.default_rng(x.size).integers(-4, 5, 1009).tolist()


def rows_of(shape):
    """Aligned rows, with a gap after each that the kernel must not take for values."""
    return padded(shape, 8 - shape[-1] % 8)


def columns_of(shape):
    return Operand(shape, strides=rows_of(shape[::-1]).strides[::-1])


@pytest.mark.parametrize(
    ("a", "b", "dtype"),
    [
        (rows_of, rows_of, to.float16),
        (columns_of, columns_of, to.bfloat16),
        pytest.param(rows_of, columns_of, to.bfloat16, marks=slow),
        pytest.param(columns_of, rows_of, to.float16, marks=slow),
    ],
)
def test_the_large_tile_in_each_layout(check, a, b, dtype):
    found = check("matmul", dtype, a((131, 171)), b((171, 157)))
    assert (found["ROWS"], found["A_ALONG"], found["B_ALONG"]) == (
        128,
        a is rows_of,
        b is not rows_of,
    )


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (shifted((70, 139)), flipped((139, 67))),
        pytest.param(fortran((70, 139)), fortran((139, 67)), marks=slow),
        pytest.param(stepped((2, 1, 9, 201)), shifted((3, 201, 67)), marks=slow),
        pytest.param(Operand((70, 20), strides=(0, 1), offset=1), stepped((20, 67)), marks=slow),
    ],
)
def test_factors_that_pass_through_registers(check, a, b):
    found = check("matmul", to.bfloat16, a, b)
    assert not (found["A_DENSE"] or found["B_DENSE"])


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (rows_of((9, 333)), Operand((333, 131))),
        pytest.param(rows_of((40, 333)), fortran((333, 131)), marks=slow),
        pytest.param(Operand((131, 333)), rows_of((333, 40)), marks=slow),
    ],
)
def test_an_unaligned_factor_beside_one_that_does_not_fill_its_tile(check, a, b):
    found = check("matmul", to.bfloat16, a, b)
    assert found["A_DENSE"] != found["B_DENSE"]


@slow
@pytest.mark.parametrize(
    ("a", "b"), [(Operand((3, 72)), columns_of((72, 136))), (Operand((72,)), Operand((72, 136)))]
)
def test_three_rows_and_a_vector_by_a_row_major_matrix(check, monkeypatch, a, b):
    monkeypatch.setattr("tensorops.kernels.opencl.schedules.matvec.CORES_WEIGHT", 1)
    assert check("matmul", to.float16, a, b)["ROWS"] == 32


@pytest.mark.parametrize("rows", [20, pytest.param(50, marks=slow)])
def test_few_rows_cut_the_inner_axis_and_add_the_bias_once(check, rows):
    operands = rows_of((rows, 1101)), rows_of((70, 1101)), Operand((70,))
    assert check("linear", to.bfloat16, *operands)["launches"] == 2


@slow
def test_a_last_band_of_tiles_that_is_not_full(check):
    operands = Operand((17 * 64, 9)), Operand((17 * 64 + 3, 9)), Operand((17 * 64, 1))
    assert check("linear", to.float16, *operands)["ROWS"] == 64


@slow
@pytest.mark.parametrize(
    ("a", "b"),
    [
        (fortran((71, 43)), shifted((43, 77))),
        (Operand((2, 71, 43), strides=(0, 0, -1)), Operand((2, 43, 77), strides=(1, 0, 2))),
        (Operand((77, 71, 43), strides=(0, 43, 1)), shifted((43,))),
    ],
)
def test_factors_that_many_tiles_read_are_copied_into_aligned_lines(check, monkeypatch, a, b):
    monkeypatch.setattr("tensorops.kernels.opencl.schedules.matmul.LEAST_COPIED_SIDE", 40)
    found = check("matmul", to.float16, a, b)
    assert (found["A_DENSE"], found["B_DENSE"]) == (1, 1)


@pytest.mark.parametrize("rows", [2, 16, 33, 64, 4096])
@pytest.mark.parametrize(("columns", "inner"), [(4096, 4096), (14336, 4096), (4095, 14335)])
def test_a_card_is_filled_within_its_local_memory(rows, columns, inner):
    strides = [(inner, 0, 1), (0, inner, 1), (columns, 1, 0)]
    operands = tuple(base.Operand(steps, 2, 16) for steps in strides)
    plan = schedule_matmul((rows, columns, inner), operands, 4, H100, False, mma=True)
    tile = dict(plan.multiply.defines)
    assert plan.multiply.groups[0] >= 2 * H100.compute_units
    stage_bytes = (tile["ROWS"] + tile["COLUMNS"]) * tile["DEPTH"] * 2
    assert 2 <= tile["STAGES"] <= H100.local_memory // stage_bytes


@pytest.fixture
def attends(cores, monkeypatch):
    """The names of attention's launches."""
    names, launcher = [], attention.scheduled_launcher

    def record(device, schedule, *arguments, **named):
        names.append(schedule.name)
        return launcher(device, schedule, *arguments, **named)

    monkeypatch.setattr(attention, "scheduled_launcher", record)
    PLANS.invalidate()
    return names


@pytest.mark.parametrize(
    ("dtype", "queries", "keys", "dim", "value_dim", "launches"),
    [
        (to.bfloat16, 41, 133, 40, 56, 1),
        pytest.param(to.float16, 41, 133, 128, 72, 1, marks=slow),
        pytest.param(to.float16, 2, 2100, 16, 8, 2, marks=slow),
    ],
)
@pytest.mark.parametrize("values", ["random", "inf", "nan"])
def test_attention(cores, attends, dtype, queries, keys, dim, value_dim, launches, values):
    q, k = Operand((1, 2, queries, dim), dtype), Operand((1, 1, keys, dim), dtype)
    v = replace(holding((1, 1, keys, value_dim), values), dtype=dtype)
    mask = Operand((queries, keys), to.bool, [True, True, False, True, False, False, True])
    check_call(cores, "attention", q, k, v, mask, Operand((1,), to.int32, [keys - 3]), causal=True)
    assert attends == ["attention_mma", "attention_merge"][:launches]


def attend_causally(device, q, k, v, shown):
    q, k, v, mask, used = (to.asarray(x, device=device) for x in (q, k, v, shown, [len(shown)]))
    return to.attention(q, k, v, mask=mask, key_lengths=used, causal=True).numpy()


@pytest.mark.parametrize("garbage", [np.nan, -np.inf, 3e38])
def test_hidden_keys_change_no_bit(cores, attends, garbage):
    random, shown = np.random.default_rng(0), np.arange(133) % 3 != 1
    q, k, v = (random.standard_normal((1, 1, n, 40)).astype(to.bfloat16) for n in (70, 133, 133))
    expected = attend_causally(cores, q, k, v, shown)
    k[:, :, ~shown] = v[:, :, ~shown] = garbage
    v[0, 0, -4, :2], v[0, 0, -1, 1:3] = np.inf, (-np.inf, np.nan)  # for the last queries only
    expected[0, 0, -4:, :2], expected[0, 0, -1, 1:3] = np.inf, np.nan
    found = attend_causally(cores, q, k, v, shown)
    np.testing.assert_array_equal(found.astype(float), expected.astype(float))
    assert attends == ["attention_mma"]


@slow
@pytest.mark.parametrize("dtype", [to.bfloat16, to.float16], ids=str)
@pytest.mark.parametrize(("gap", "values"), [(2**-10, (-1, 1)), (21, (0, 2**15))])
def test_weights_keep_the_digits_and_range_of_float32(cores, attends, dtype, gap, values):
    """In 16 bits, these two keys' weights would be equal, or the second would be 0."""
    q, k, v = (np.zeros((1, 1, n, 64), dtype) for n in (256, 2, 2))
    q[..., 0], k[0, 0, 1, 0], v[0, 0, :, 0] = 8, -gap, values
    found = to.attention(*[to.asarray(x, device=cores) for x in (q, k, v)]).numpy()
    assert_close(found[0, 0, 0, 0], np.average(values, weights=[1, np.exp(-gap)]), ulps=1)
    assert attends == ["attention_mma"]
