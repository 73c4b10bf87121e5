"""Reductions, softmax and layer_norm: hard inputs, and bad ones."""

from math import inf, nan

import numpy as np
import pytest

import tensorops as to
from tensorops.testing import Operand, assert_close, check_call


@pytest.fixture(params=["short", "long"])
def length(request, device):
    """Long rows take the blocks on `cpu`. Elsewhere they need no new program."""
    if request.param == "short":
        return 4
    return 300_000 if device.name == "cpu" else 2000


@pytest.fixture
def put(device):
    return lambda values, dtype=to.float32: to.asarray(np.array(values, dtype), device=device)


def test_the_first_nan_wins(put, length):
    values = np.zeros((2, length))
    values[0, :3] = inf, -nan, nan
    values[1, 1:] = -0.0
    x = put(values)
    assert to.argmax(x, 1).numpy().tolist() == [1, 0]
    assert_close(to.max(x, 1), [nan, 0])


def test_argmin_counts_in_c_order_whatever_the_layout(put):
    assert to.argmin(put([[5, 1], [7, 5], [1, 9]]).T).numpy() == 2


def test_softmax_of_masked_rows(put, length):
    values = np.full((2, length), -inf)
    values[1, -1] = -3e38
    assert_close(to.softmax(put(values)), [[nan] * length, [0] * (length - 1) + [1]], ulps=0)


@pytest.mark.parametrize("peak", [-1e4, -50.3, 0.1, 40.1, 86.7, 130.3, 333.3, 1e5, 2e9])
def test_softmax_keeps_the_digits_of_small_shares(device, peak, length):
    values = (peak - np.linspace(0, 100, min(length, 1000))).tolist()
    check_call(device, "softmax", Operand((2, length), "float32", values))


def test_sums_that_overflow_on_the_way(put, length):
    values = np.full((2, length), 2.0**127)
    values[0, length // 2 + 1 :], values[0, 0] = -(2.0**127), 0
    assert_close(to.sum(put(values), 1), [2.0**127, inf])
    assert_close(to.mean(put(values), 1), [2.0**127 / length, 2.0**127])


def test_a_sum_over_separate_axes_overflows_in_neither(put):
    values = np.full((2, 3, 4), 2.0**127)
    values[1] *= -1
    values[1, :, 0] = 0
    assert_close(to.sum(put(values), (0, 2)), [2.0**127] * 3)


def test_a_sum_over_separate_axes_rounds_once(put):
    values = np.zeros((2, 2, 3))
    values[0], values[1] = [2048, 1, 0], [-2048, 0, 0]
    assert to.sum(put(values, to.float16), (0, 2)).numpy().tolist() == [1, 1]


def test_integer_sums_are_exact_and_wrap_as_numpy_does(put):
    assert to.sum(put([2**62, 1, 2**61], to.int64)).numpy() == 2**62 + 2**61 + 1
    assert to.sum(put([2**62] * 3, to.int64)).numpy() == -(2**62)


@pytest.mark.parametrize(("dtype", "expected"), [(to.int8, 43), (to.bool, True), (float, 300.5)])
def test_sum_converts_to_its_dtype_first(put, dtype, expected):
    assert to.sum(put([100.75, 100.75, 100.75, -1.75]), dtype=dtype).numpy() == expected


def test_the_mean_of_integers_is_float32(put):
    mean = to.mean(put([2**62, 2**62, 2**62, 0], to.int64))
    assert (mean.dtype, mean.numpy()) == (to.float32, 3 * 2.0**60)


@pytest.mark.parametrize(
    ("ord", "expected"), [(3, 91 ** (1 / 3)), (-2, 2.4), (0.5, (3**0.5 + 2) ** 2), (-inf, 3)]
)
@pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
def test_vector_norm_whose_powers_leave_the_range(put, ord, expected, scale):
    assert_close(to.vector_norm(put([3 * scale, -4 * scale]), ord=ord), expected * scale)


@pytest.mark.parametrize("ord", [2, 3])
def test_vector_norm_of_subnormals_over_axes_that_do_not_merge(put, ord):
    step = 2.0**-149
    x = put(np.full((3, 3, 3, 3, 3, 3), step))[:2, :2, :2, :2, :2, :2]
    assert to.vector_norm(x, ord=ord).item() == round(64 ** (1 / ord)) * step


@pytest.mark.parametrize("ord", [3, 0.5, -2])
def test_vector_norm_over_separate_axes_with_lines_of_zeros_or_infinities(put, ord):
    values = np.arange(1.0, 41).reshape(2, 4, 5)
    values[0, 0], values[0, 1], values[1, 2, 3] = 0, inf, nan
    with np.errstate(divide="ignore"):
        expected = (values**ord).sum((0, 2)) ** (1 / ord)
    assert_close(to.vector_norm(put(values), (0, 2), ord=ord), expected)


@pytest.mark.parametrize("best", [0, 1, nan])
def test_argmax_over_all_of_a_view_counts_in_c_order(put, best):
    values = np.zeros((70, 9, 310), np.float32)
    values[[60, 2, 3], [1, 4, 3], [200, 100, 101]] = best
    found = to.argmax(to.permute_dims(put(values), (2, 1, 0))[:, ::-1])
    assert found.item() == values.T[:, ::-1].argmax()


@pytest.mark.parametrize("epsilon", [1e38, 1e60])
def test_layer_norm_with_an_epsilon_that_leaves_the_range(put, epsilon):
    values = np.array([[1, 2, 3, 6]]) * [[2.0**-20], [2.0**60], [2.0**100]]
    centred = values - values.mean(1, keepdims=True)
    expected = centred / np.sqrt(values.var(1, keepdims=True) + epsilon)
    np.testing.assert_allclose(to.layer_norm(put(values), epsilon=epsilon).numpy(), expected, 1e-6)


@pytest.mark.parametrize("base", [1000.1, 1e-42, 1e-30, 1e30, -3.4e38])
def test_layer_norm_of_values_that_differ_in_their_last_digit(put, length, base):
    values = np.full((2, length), base, np.float32)
    values[0, 0] = values[1, -1] = np.nextafter(values[0, 0], np.float32(inf))
    expected = np.where(values > values[0, 1], (length - 1) ** 0.5, -((length - 1) ** -0.5))
    assert_close(to.layer_norm(put(values), epsilon=0), expected)


def test_layer_norm_at_the_ends_of_the_range(put):
    x = put([[3e38, -3e38, -3e38, -3e38], [3e38] * 4])
    weight, bias = put([3e38, 1, 1, 1]), put([-3e38, 0, 0, 0])
    expected = [[(3**0.5 - 1) * 3e38, *[-(3**-0.5)] * 3], [-3e38, 0, 0, 0]]
    assert_close(to.layer_norm(x, weight, bias), expected)


@pytest.mark.parametrize(
    ("op", "expected"), [("sum", 0), ("mean", nan), ("vector_norm", 0), ("any", 0), ("all", 1)]
)
def test_reductions_of_nothing(put, op, expected):
    assert_close(getattr(to, op)(put(np.zeros((2, 0))), 1), [expected] * 2)


@pytest.mark.parametrize("op", [to.max, to.min, to.argmax, to.argmin])
def test_nothing_has_no_extreme(op):
    assert op(np.zeros((0, 3)), 1).shape == (0,)
    for axis in 0, None:
        with pytest.raises(ValueError, match=rf"{op.__name__}: .* axis 0 of \(0, 3\) has none"):
            op(np.zeros((0, 3)), axis)


@pytest.mark.parametrize(
    ("op", "options", "error", "message"),
    [
        (to.sum, {"axis": 2}, IndexError, "axis 2 is out of range"),
        (to.sum, {"axis": (1, -1)}, ValueError, "at most once"),
        (to.sum, {"axis": 1.0}, TypeError, "axis must be an integer"),
        (to.sum, {"dtype": complex}, TypeError, "dtype must be one of"),
        (to.mean, {"keepdims": "no"}, TypeError, "keepdims must be True or False"),
        (to.argmax, {"axis": (0, 1)}, TypeError, "axis must be an integer"),
        (to.vector_norm, {"ord": "fro"}, TypeError, "ord must be a number"),
        (to.vector_norm, {"ord": nan}, ValueError, "ord must not be NaN"),
        (to.softmax, {"axis": -3}, ValueError, "axis -3 is out of range"),
        (to.layer_norm, {"bias": np.ones(2)}, ValueError, r"bias must have the shape \(3,\)"),
        (to.layer_norm, {"epsilon": -1}, ValueError, "epsilon must be from 0 to"),
        (to.layer_norm, {"epsilon": 1e120}, ValueError, "epsilon must be from 0 to"),
        (to.vector_norm, {"ord": 1e-50}, ValueError, "at least 1e-30"),
    ],
)
def test_bad_arguments(op, options, error, message):
    with pytest.raises(error, match=f"{op.__name__}: .*{message}") as raised:
        op(np.ones((2, 3)), **options)
    assert isinstance(raised.value, to.TensorOpsError)


@pytest.mark.parametrize("axis", [[2, 0], (np.int8(0), -1), np.array([0, 2]), range(0, 3, 2)])
def test_axes_as_people_write_them(axis):
    x = np.arange(24).reshape(2, 3, 4)
    assert to.sum(x, axis, keepdims=1).tolist() == x.sum((0, 2), keepdims=True).tolist()
