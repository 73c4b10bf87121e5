"""Reductions. Each is a function of a strip of lines, and one of a whole array that is small."""

import math
from collections.abc import Callable
from contextvars import Context
from functools import partial
from typing import Any

import numpy as np

from tensorops.core.dtypes import FLOATS, DType, NDArray, bool_, compute_dtype, int64, uint64
from tensorops.core.registry import Launcher, register_kernel
from tensorops.core.spec import Spec, make_spec
from tensorops.core.threads import parallel_for
from tensorops.funcs.axes import Ints, kept_strides, reduced_shape
from tensorops.kernels.cpu.copying import staged
from tensorops.kernels.cpu.floats import QUIET, TRAP_OVERFLOW, TRAP_RANGE, convert, converted
from tensorops.kernels.cpu.reduction import SMALL, Strip, at_once_or_in_blocks, reduce_then_map
from tensorops.kernels.cpu.sums import dot, in_rows, plan_total, total
from tensorops.kernels.cpu.tiling import NARROW, STREAM_BYTES, Tiling, block_limits, grow

Term = Callable[[NDArray], NDArray]

# No sum of finite terms overflows once they are divided by this.
_SCALE = 2.0**64
# One exact call of NumPy's is hard to beat below this size, unless it walks short rows.
_THREADED_BYTES = 16 << 20


def _launcher(
    x: Spec,
    axes: Ints,
    out: Spec,
    dtype: DType,
    of_strip: Callable[[Strip], NDArray],
    of_whole: Callable[[NDArray], Any] | None = None,
    traps: Context | None = None,
    streams: bool = True,
    most_at_once: int = SMALL,
) -> Launcher:
    """Both functions get values in `dtype`. What `of_whole` raises under `traps` goes by strips."""

    def plan_blocks() -> Launcher:
        shape = reduced_shape(x.shape, axes)
        kept = out.view(shape, kept_strides(out.strides, axes, x.ndim))
        launch = reduce_then_map(
            lambda strip: strip.store(of_strip(strip)), axes, dtype, [x], None, [kept], streams
        )
        return lambda x, out: launch(x, None, out.reshape(shape))

    widens, narrows = x.dtype != dtype, out.dtype != dtype and out.dtype in FLOATS
    if of_whole is None or x.size > (SMALL if widens else max(SMALL, most_at_once)):
        return plan_blocks()

    def at_once(x: NDArray, out: NDArray) -> None:
        values = of_whole(converted(x, dtype) if widens else x)
        if narrows:
            convert(out, np.asarray(values))
        else:
            out[...] = np.asarray(values)  # an array wraps around where a scalar would raise

    return at_once_or_in_blocks(at_once, traps or QUIET, plan_blocks)


def _of_nothing(value: float) -> Launcher:
    """The launcher for lines without elements."""
    return lambda x, out: out.fill(value)


def _real(x: Spec, out: Spec) -> DType:
    """The dtype to compute in. NumPy is slow at 16-bit floats."""
    if out.dtype in FLOATS:
        return compute_dtype(out.dtype, x.dtype)
    return compute_dtype(x.dtype, x.dtype)


def _fold(
    ufunc: np.ufunc,
    x: Spec,
    axes: Ints,
    out: Spec,
    term: Term | None = None,
    dtype: DType | None = None,
) -> Launcher:
    """A reduction that is exact in any order."""
    keepdims = out.ndim == x.ndim

    def fold(x: NDArray, axes: Ints = axes, keepdims: bool = keepdims) -> Any:
        return ufunc.reduce(term(x) if term else x, axes, dtype, keepdims=keepdims)

    def of_strip(strip: Strip) -> NDArray:
        return strip.reduce(lambda x: np.asarray(fold(x, (1,), True)), ufunc)

    is_quick = term is None and all(size == 1 or size >= 2 * NARROW for size in x.shape)
    most = _THREADED_BYTES // x.dtype.itemsize if is_quick else SMALL
    return _launcher(x, axes, out, _real(x, out), of_strip, fold, None, term is None, most)


def _sum(x: Spec, axes: Ints, out: Spec, term: Term | None = None, divisor: int = 1) -> Launcher:
    """A sum of floats."""
    if not x.size:
        return _of_nothing(0 if divisor else math.nan)
    dtype, whole_total = _real(x, out), plan_total(x, axes, out.ndim == x.ndim)
    count = dtype.type(divisor)

    def of_whole(x: NDArray) -> NDArray:
        sums = whole_total(term(x) if term else x)
        return sums if divisor == 1 else sums / count

    def of_strip(strip: Strip) -> NDArray:
        sums = strip.reduce(lambda x: total(term(x) if term else x), np.add)
        if divisor > 1:
            sums /= count
        # Terms of one sign overflow only if their sum does.
        if term or (finite := np.isfinite(sums)).all():
            return sums
        scaled = strip.reduce_in_pieces(lambda x: total(x / _SCALE), np.add)
        return np.where(finite, sums, scaled / count * _SCALE)

    return _launcher(x, axes, out, dtype, of_strip, of_whole, TRAP_OVERFLOW, term is None)


def _position(method: Callable[..., Any], x: Spec, axes: Ints, out: Spec) -> Launcher:
    if len(axes) != 1 and not x.is_contiguous and x.size > SMALL:
        return _position_in_view(method, x, out)
    if len(axes) != 1:  # places count in C order
        flat, single = make_spec((x.size,), x.dtype, x.device), out.view((), ())
        launch = _position(method, flat, (0,), single)
        return lambda x, out: launch(x.ravel(), out.reshape(()))

    def find(x: NDArray) -> tuple[NDArray, NDArray, int]:
        places = method(x, 1, keepdims=True)
        return places, np.take_along_axis(x, places, 1), x.shape[1]

    def combine(first: Any, second: Any) -> tuple[NDArray, NDArray, int]:
        later = method(np.stack([first[1], second[1]]), 0)
        places = np.where(later, second[0] + first[2], first[0])
        return places, np.where(later, second[1], first[1]), first[2] + second[2]

    def of_strip(strip: Strip) -> NDArray:
        if strip.is_whole:
            return strip.reduce(lambda x: np.asarray(method(x, 1, keepdims=True)), combine)
        return strip.reduce(find, combine)[0]

    of_whole = partial(method, axis=axes[0], keepdims=out.ndim == x.ndim)
    is_direct = x.strides[axes[0]] == 1 and x.is_contiguous  # NumPy copies any other layout
    most = (_THREADED_BYTES if is_direct else 2 * STREAM_BYTES) // x.dtype.itemsize
    # NumPy stops at the first True, and needs no long rows here.
    if is_direct and (x.dtype == bool_ or x.shape[axes[0]] < NARROW):
        most = x.size
    return _launcher(x, axes, out, _real(x, out), of_strip, of_whole, None, is_direct, most)


def _position_in_view(method: Callable[..., Any], x: Spec, out: Spec) -> Launcher:
    """Over all axes, by dense copies of blocks that follow each other in C order."""
    real, tile, (nbytes, threads) = _real(x, out), [1] * x.ndim, block_limits(out, 3)
    grow(tile, x.shape, reversed(range(x.ndim)), x.size, nbytes // real.itemsize)
    blocks = Tiling(x.shape, tile)

    def launch(x: NDArray, out: NDArray) -> None:
        best, (places, sizes) = np.empty(blocks.count, real), np.empty((2, blocks.count), int64)

        def search(number: int) -> None:
            block = staged(x[blocks.index(number)], real).ravel()
            places[number], sizes[number] = method(block), block.size
            best[number] = block[places[number]]

        parallel_for(blocks.count, search, threads)
        winner = method(best)
        out[...] = sizes[:winner].sum() + places[winner]

    return lambda x, out: QUIET.copy().run(launch, x, out)


def _truth(ufunc: np.ufunc, x: Spec, axes: Ints, out: Spec) -> Launcher:
    if x.size and not (x.dtype == bool_ and x.size > STREAM_BYTES * out.size and in_rows(x, axes)):
        return _fold(ufunc, x, axes, out, dtype=bool_)
    keepdims = out.ndim == x.ndim  # NumPy stops early in a row, where each block would start anew
    return lambda x, out: ufunc.reduce(x, axes, bool_, out=out, keepdims=keepdims)


def _length(strip: Strip) -> NDArray:
    squares = strip.reduce(lambda x: dot(x, x), np.add)
    # From this sum on, the squares that underflowed are too small to matter.
    floor = float(np.finfo(squares.dtype).smallest_normal) * strip.length
    if squares.min() >= floor and squares.max() < np.inf:
        return np.sqrt(squares, squares)
    return _power_norm(strip, 2)


def _power_norm(strip: Strip, order: float) -> NDArray:
    """With the terms divided by the one that counts most, so that no power overflows."""
    pick = np.maximum if order > 0 else np.minimum
    extreme = strip.reduce_in_pieces(lambda x: pick.reduce(np.abs(x), 1, keepdims=True), pick)
    root = strip.reduce_in_pieces(lambda x: total((np.abs(x) / extreme) ** order), np.add)
    root **= 0.5 / order
    whole = root * root  # in one step if that fits: a subnormal `extreme * root` would lose digits
    norm = np.where((root > 1) & (whole < np.inf), extreme * whole, extreme * root * root)
    return np.where((extreme > 0) & (extreme < np.inf), norm, extreme)


@register_kernel("sum", "cpu", layout="strided")
def sum_(x: Spec, axis: Ints, out: Spec) -> Launcher:
    if out.dtype == bool_:
        return any_(x, axis, out)
    if out.dtype in FLOATS or not x.size:
        return _sum(x, axis, out)
    return _fold(np.add, x, axis, out, dtype=uint64 if out.dtype.kind == "u" else int64)


@register_kernel("mean", "cpu", layout="strided")
def mean(x: Spec, axis: Ints, out: Spec) -> Launcher:
    return _sum(x, axis, out, divisor=x.size // out.size)


@register_kernel("max", "cpu", layout="strided")
def max_(x: Spec, axis: Ints, out: Spec) -> Launcher:
    return _fold(np.maximum, x, axis, out)


@register_kernel("min", "cpu", layout="strided")
def min_(x: Spec, axis: Ints, out: Spec) -> Launcher:
    return _fold(np.minimum, x, axis, out)


@register_kernel("argmax", "cpu", layout="strided")
def argmax(x: Spec, axis: Ints, out: Spec) -> Launcher:
    return _position(np.ndarray.argmax, x, axis, out)


@register_kernel("argmin", "cpu", layout="strided")
def argmin(x: Spec, axis: Ints, out: Spec) -> Launcher:
    return _position(np.ndarray.argmin, x, axis, out)


@register_kernel("any", "cpu", layout="strided")
def any_(x: Spec, axis: Ints, out: Spec) -> Launcher:
    return _truth(np.logical_or, x, axis, out)


@register_kernel("all", "cpu", layout="strided")
def all_(x: Spec, axis: Ints, out: Spec) -> Launcher:
    return _truth(np.logical_and, x, axis, out)


@register_kernel("vector_norm", "cpu", layout="strided")
def vector_norm(x: Spec, axis: Ints, ord: float, out: Spec) -> Launcher:
    if not x.size:
        return _of_nothing(math.inf if ord < 0 else 0)
    if ord in (0, 1):
        return _sum(x, axis, out, np.abs if ord else lambda x: (x != 0).astype(x.dtype))
    if math.isinf(ord):
        return _fold(np.maximum if ord > 0 else np.minimum, x, axis, out, np.abs)
    dtype, whole_total = _real(x, out), plan_total(x, axis, out.ndim == x.ndim)
    if ord == 2:
        return _launcher(
            x, axis, out, dtype, _length, lambda x: np.sqrt(whole_total(x * x)), TRAP_RANGE
        )
    return _launcher(x, axis, out, dtype, partial(_power_norm, order=ord), streams=False)
