"""The `cpu` backend on inputs large enough to be cut into blocks."""

import math
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import tensorops as to
from tensorops.core.dtypes import cast_into

SEEDS = range(40)


def draw_shape(rng):
    """150,000 to 600,000 elements or so, on axes of which some are narrow and one is long."""
    sizes = [int(rng.choice([1, 2, 3, 5, 8, 17, 33, 64, 300])) for _ in range(rng.integers(4))]
    while math.prod(sizes) > 50_000:
        sizes.pop()
    sizes.append(int(rng.choice([150_001, 262_144, 600_000])) // math.prod(sizes))
    return tuple(int(size) for size in rng.permutation(sizes))


def draw(rng, shape, dtype):
    """Random values in a random view: permuted, and with gaps or flipped along some axes."""
    plain = rng.random() < 0.4
    order = np.arange(len(shape)) if plain else rng.permutation(len(shape))
    steps = [1 if plain else int(rng.choice([1, 1, 1, -1, 2])) for _ in shape]
    sizes = [shape[axis] * abs(step) + (not plain) for axis, step in zip(order, steps)]
    base = np.asarray(rng.standard_normal(sizes, np.float32) * 5).astype(dtype)
    view = base[(..., *[slice(None, None, step) for step in steps])]
    return view[(..., *[slice(shape[axis]) for axis in order])].transpose(np.argsort(order))


def pick(rng, items):
    return items[rng.integers(len(items))]


def rounded(values, dtype):
    result = np.empty(values.shape, dtype)
    cast_into(result, values)
    return result


def assert_close(result, exact):
    info = ml_dtypes.finfo(result.dtype)
    units = 1 if result.itemsize == 2 else 8
    bound = units * (float(info.eps) * np.abs(exact) + float(info.smallest_subnormal))
    assert result.shape == exact.shape
    assert np.all(np.abs(wide(result) - exact) <= bound)


def wide(values):
    return values.astype(np.float64).astype(np.longdouble)


def sum_of_squares(x, axis):
    rows = np.ascontiguousarray(np.moveaxis(wide(x), axis, -1))
    return np.expand_dims((rows * rows).sum(-1), axis)


@pytest.mark.parametrize("seed", SEEDS)
def test_add(seed):
    rng = np.random.default_rng(seed)
    shape, dtypes = draw_shape(rng), pick(rng, [to.FLOATS, [to.float32], [to.int8, to.int32]])
    x = draw(rng, shape, pick(rng, dtypes))
    y = draw(rng, [pick(rng, [1, size, size]) for size in shape], pick(rng, dtypes))
    result = to.add(x, y)
    dtype = to.compute_dtype(result.dtype, result.dtype)
    exact = x.astype(dtype) + y.astype(dtype)
    assert np.array_equal(result, rounded(exact, result.dtype))
    assert np.array_equal(to.add_i(x, y), rounded(exact, x.dtype))


@pytest.mark.parametrize("seed", SEEDS)
def test_swiglu(seed):
    rng = np.random.default_rng(seed)
    shape, dtype = draw_shape(rng), pick(rng, to.FLOATS)
    both = draw(rng, (*shape[:-1], 2 * shape[-1]), dtype)
    both.flat[::1001] = -100
    x, y = np.split(both, 2, -1)
    exact = wide(x) / (1 + np.exp(-wide(x))) * wide(y)
    assert_close(to.swiglu(both), exact)
    assert_close(to.swiglu(x, y, out=x), exact)


@pytest.mark.parametrize("seed", SEEDS)
def test_transpose(seed):
    rng = np.random.default_rng(seed)
    x = draw(rng, draw_shape(rng), pick(rng, [*to.FLOATS, to.int8]))
    perm = rng.permutation(x.ndim)
    assert np.array_equal(to.transpose(x, perm), x.transpose(perm))
    out = draw(rng, x.transpose(perm).shape, pick(rng, to.FLOATS) if x.itemsize > 1 else to.int64)
    assert np.array_equal(to.transpose(x, perm, out=out), rounded(x.transpose(perm), out.dtype))


@pytest.mark.parametrize("shape", [(512, 1024), (64, 8, 1024), (1024, 64, 4), (16, 64, 16, 64)])
@pytest.mark.parametrize("dtype", [to.int8, to.bfloat16, to.float64])
def test_transpose_with_strides_that_are_powers_of_two(shape, dtype):
    x = np.random.default_rng(0).integers(-100, 100, shape).astype(dtype)
    assert np.array_equal(to.transpose(x), x.T)


@pytest.mark.parametrize("seed", SEEDS)
def test_concat(seed):
    rng = np.random.default_rng(seed)
    shape, dtypes = draw_shape(rng), pick(rng, [to.FLOATS, [to.float32], [to.int8]])
    axis = int(rng.integers(len(shape)))
    cuts = np.sort(rng.integers(shape[axis] + 1, size=pick(rng, [0, 1, 3, 12, 200])))
    parts = np.split(np.empty(shape, bool), cuts, axis)
    xs = [draw(rng, part.shape, pick(rng, dtypes)) for part in parts]
    result = to.concat(xs, axis)
    assert np.array_equal(result, np.concatenate([x.astype(result.dtype) for x in xs], axis))


@pytest.mark.parametrize("seed", range(80))
def test_norm(seed):
    rng = np.random.default_rng(seed)
    x = draw(rng, draw_shape(rng), pick(rng, to.FLOATS))
    if x.dtype != to.float16:
        x *= x.dtype.type(pick(rng, [1, 1, 1e30, 1e-30]) ** (x.itemsize // 8 * 8 + 1))
    if seed % 8 == 0:
        x = np.broadcast_to(x[..., :1], x.shape)
    axis = int(rng.integers(x.ndim))
    out = draw(rng, x.shape, x.dtype) if seed % 3 == 0 else None
    result, n = to.norm(x, axis, epsilon=0, return_norm=True, out=out)
    exact = np.sqrt(sum_of_squares(x, axis))
    assert_close(n, exact)
    assert_close(result, wide(x) / exact)


@pytest.mark.parametrize("seed", SEEDS)
def test_rms_norm(seed):
    rng = np.random.default_rng(seed)
    x = draw(rng, draw_shape(rng), pick(rng, to.FLOATS))
    weight = draw(rng, x.shape[-1:], pick(rng, to.FLOATS))
    exact = wide(x) / np.sqrt(sum_of_squares(x, -1) / x.shape[-1] + 1e-6) * wide(weight)
    assert_close(to.rms_norm(x, weight), exact)


@pytest.mark.parametrize("seed", SEEDS)
def test_sums_of_bfloat16_are_made_in_float32(seed):
    rng = np.random.default_rng(seed)
    x = draw(rng, draw_shape(rng), to.bfloat16)
    np.abs(x, x)
    axis = pick(rng, [None, *range(x.ndim)])
    assert_close(to.sum(x, axis), wide(x).sum(axis))
    exact = wide(x).mean(axis)
    assert np.allclose(to.mean(x, axis, out=np.empty(exact.shape, np.float32)), exact, 1e-6, 0)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_and_all(seed):
    rng = np.random.default_rng(seed)
    x = draw(rng, draw_shape(rng), to.int8)
    axis = pick(rng, [None, *range(x.ndim)])
    x[...] = rng.random(x.shape) < 0.5 / (x.size if axis is None else x.shape[axis])
    mask = x.view(bool)
    assert np.array_equal(to.any(mask, axis), mask.any(axis))
    assert np.array_equal(to.all(~mask, axis), ~mask.any(axis))


@pytest.mark.parametrize("rows", [1, 50_000])
@pytest.mark.parametrize("epsilon", [0, 1e-60, 1e60])
def test_rms_norm_keeps_a_quotient_that_the_weight_brings_back(rows, epsilon):
    x, weight = np.tile(np.float32([1e-30, 1e18]), (rows, 1)), np.float32([1e35, 1])
    exact = wide(x) / np.sqrt(sum_of_squares(x, -1) / 2 + epsilon) * weight
    assert_close(to.rms_norm(x, weight, epsilon=epsilon), exact)


@pytest.mark.parametrize("dtype", [to.float32, to.float64])
@pytest.mark.parametrize("shape", [(1 << 22,), (1 << 20, 3), (1 << 17, 40), (31, 99), (999, 32)])
def test_long_sums_of_equal_values_stay_accurate(shape, dtype):
    _, n = to.norm(np.full(shape, 0.1, dtype), 0, epsilon=0, return_norm=True)
    assert_close(n, np.full(n.shape, np.sqrt(np.longdouble(shape[0])) * dtype.type(0.1)))


@pytest.mark.parametrize("dtype", [to.float16, to.bfloat16])
def test_every_16_bit_float_widens_exactly(dtype):
    values = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    result = to.asarray(values, to.float32).numpy()
    assert np.array_equal(result, rounded(values, to.float32), equal_nan=True)


@pytest.mark.parametrize("extra", [0, 65519.9, 65520, 65535, 65536, -1e30, np.inf, np.nan, 1e-45])
def test_float16_rounding_at_and_beside_every_tie(extra):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[1:] + halves[:-1]) / 2
    values = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    values = np.concatenate([values, -values, np.float32([extra])])
    result = to.asarray(values, to.float16).numpy()
    assert result.tobytes() == rounded(values, to.float16).tobytes()


CALLS = {
    "add": lambda x, out: to.add(x, x[::-1], out=out),
    "swiglu": lambda x, out: to.swiglu(x, x, out=out),
    "first axis": lambda x, out: to.norm(x, 0, out=out),
    "last axis": lambda x, out: to.rms_norm(x, x[0], out=out),
    "one row": lambda x, out: to.norm(x.reshape(-1), out=out.reshape(-1)),
    "transpose": lambda x, out: to.transpose(x, out=out),
    "concat": lambda x, out: to.concat([x[:, :3], x[:, 3:]], 1, out=out),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("dtype", [to.float16, to.float32])
def test_bits_do_not_depend_on_the_threads(name, dtype):
    x = np.random.default_rng(0).standard_normal((1500, 1500)).astype(dtype)
    shared = CALLS[name](x, np.empty_like(x))
    to.set_num_threads(1)
    try:
        assert CALLS[name](x, np.empty_like(x)).tobytes() == shared.tobytes()
    finally:
        to.set_num_threads(None)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(("dtype", "value"), [(to.float16, 1), (to.float32, -1e30)])
def test_extra_memory_is_bounded(name, dtype, value):
    x = np.full((4096, 4096), value, dtype)
    assert peak_bytes(CALLS[name], x, np.empty_like(x)) < 16e6


@pytest.mark.parametrize("op", [to.mean, to.vector_norm])
@pytest.mark.parametrize("length", [8, 4096])
@pytest.mark.parametrize("dtype", [to.bfloat16, to.float32])
def test_reductions_that_overflow_on_the_way_take_little_memory(op, length, dtype):
    x = np.full(((1 << 24) // length, length), 2.0**127 if op is to.mean else 2.0**100, dtype)
    out = np.empty(len(x), x.dtype)
    assert peak_bytes(op, x, axis=1, out=out) < 16e6
    assert_close(out, wide(x[:, 0]) * (1 if op is to.mean else length**0.5))


@pytest.mark.parametrize("op", [to.sum, to.max, to.argmax, to.any, to.vector_norm])
@pytest.mark.parametrize("axis", [0, 1, None])
def test_reductions_of_rows_with_gaps_take_little_memory(op, axis):
    x = np.ones((4000, 4100), np.float32)[:, :4096]
    assert peak_bytes(op, x, axis=axis) < 16e6


@pytest.mark.parametrize("best", [1, np.nan])
def test_argmax_over_all_of_a_view_finds_the_first_among_its_blocks(best):
    x = np.zeros((1500, 2100), np.float16).T
    x[[2099, 1300, 1301], [0, 1400, 7]] = best
    assert to.argmax(x) == 1300 * 1500 + 1400


def peak_bytes(call, *operands, **options):
    tracemalloc.start()
    try:
        call(*operands, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("side", [4, 800])
@pytest.mark.parametrize("dtype", [to.float16, to.float32])
def test_numpys_error_state_is_neither_obeyed_nor_changed(name, side, dtype):
    x = np.resize(np.float32([3e38, -3e38, 1e-44, np.inf, 0]), (side, side))
    expected = CALLS[name](x, np.empty(x.shape, dtype))
    with np.errstate(all="raise"):
        state = np.geterr(), np.getbufsize()
        result = CALLS[name](x, np.empty(x.shape, dtype))
        assert (np.geterr(), np.getbufsize()) == state
    assert result.tobytes() == expected.tobytes()
