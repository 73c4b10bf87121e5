"""Reductions. Axes that do not merge into one are reduced in a chain, through scratch tensors."""

from __future__ import annotations  # else inner functions evaluate theirs for each plan

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorops.core.dtypes import (
    FLOATS,
    DType,
    bfloat16,
    bool_,
    compute_dtype,
    float32,
    float64,
    int64,
    uint64,
)
from tensorops.core.registry import Launcher, register_kernel
from tensorops.core.spec import Spec, make_spec
from tensorops.funcs.axes import Ints, kept_strides, permute, replace_axis
from tensorops.funcs.strides import dense_strides, merge_axes
from tensorops.kernels.opencl.families import LineMaths, elementwise_launcher, reduction_launcher
from tensorops.kernels.opencl.normalization import square_scales
from tensorops.kernels.opencl.programs import device_of
from tensorops.kernels.opencl.schedules.lines import Role

#: Reduces one axis, from its inputs into its outputs. It is told if it is the first and the last.
Link = Callable[[int, Sequence[Spec], Sequence[Spec], bool, bool], Launcher]

_TRUTH = "(x != (real)0 ? (real)1 : (real)0)"


def _truth_order(x: Spec) -> str:
    """A term that is 0 for a false element, and greater for a true one."""
    return "x" if x.dtype.kind in "bu" else _TRUTH


def _merged(x: Spec, axes: Ints, out: Spec) -> tuple[Spec, list[int], Spec]:
    """Views of `x` and `out` with the fewest reduced axes, and those axes, the longest first."""
    kept = tuple([axis for axis in range(x.ndim) if axis not in axes])
    steps = permute(x.strides, axes)
    runs = [(size, own[0]) for size, own in merge_axes(permute(x.shape, axes), [steps, steps])]
    sizes, steps = zip(*sorted(runs or [(1, 1)], key=lambda run: (-run[0], abs(run[1]))))
    shape, out_strides = permute(x.shape, kept), kept_strides(out.strides, axes, x.ndim)
    x = x.view(shape + sizes, permute(x.strides, kept) + steps)
    out = out.view(shape + (1,) * len(sizes), permute(out_strides, kept) + (0,) * len(sizes))
    return x, list(range(len(kept), x.ndim)), out


def _chain(link: Link, real: DType, x: Spec, axes: Ints, out: Spec, carried: int = 1) -> Launcher:
    return _linked(link, real, *_merged(x, axes, out), carried)


def _linked(
    link: Link, real: DType, x: Spec, order: Sequence[int], out: Spec, carried: int
) -> Launcher:
    """Links hand on `carried` tensors of the dtype `real`, so that the result is rounded once."""
    if len(order) == 1:
        return link(order[0], [x], [out], True, True)
    inputs = [x]
    links: list[tuple[Launcher, int]] = []
    for axis in order[:-1]:
        scratch = inputs[0].like(replace_axis(inputs[0].shape, axis, 1), real)
        links.append((link(axis, inputs, [scratch] * carried, not links, False), scratch.nbytes))
        inputs = [scratch] * carried
    last, memory = link(order[-1], inputs, [out], False, True), device_of(x).runtime.memory

    def launch_chain(x: Any, out: Any) -> None:
        held = [x]
        for launch, nbytes in links:
            written = [(memory.allocate(nbytes), 0) for _ in range(carried)]
            launch(*held, *written)
            held = written
        last(*held, out)

    return launch_chain


def _launcher(
    maths: LineMaths,
    constants: Sequence[float],
    axis: int,
    inputs: Sequence[Spec],
    outputs: Sequence[Spec],
) -> Launcher:
    operands: dict[str, tuple[Role, Spec]] = {}
    operands |= {name: ("SCANNED", spec) for name, spec in zip(("x", "small"), inputs)}
    operands |= {name: ("SUMMARIES", spec) for name, spec in zip(("out", "small_out"), outputs)}
    return reduction_launcher(maths, constants, axis, operands)


def _of_nothing(value: float, out: Spec) -> Launcher:
    """The launcher for lines without elements."""
    scalar = make_spec((), float32, out.device, is_scalar=True)
    launch = elementwise_launcher("out = x", float32, {"x": scalar}, {"out": out})
    return lambda x, out: launch(np.float32(value), out)


def _integer(x: Spec, least_size: int = 4) -> DType:
    """The integer dtype that holds the values of `x`."""
    kind = "u" if x.dtype.kind in "ub" else "i"
    return np.dtype(f"{kind}{max(x.dtype.itemsize, least_size)}")


def _limits(real: DType) -> tuple[str, str]:
    """The least and the greatest value, in OpenCL C."""
    if real in FLOATS:
        return "-INFINITY", "INFINITY"
    name = {1: "CHAR", 2: "SHRT", 4: "INT", 8: "LONG"}[real.itemsize]
    return ("0", f"U{name}_MAX") if real.kind == "u" else (f"{name}_MIN", f"{name}_MAX")


def _sum(x: Spec, axes: Ints, out: Spec, term: str = "x", divisor: int = 1) -> Launcher:
    if not x.size:
        return _of_nothing(0 if divisor else math.nan, out)
    if out.dtype in FLOATS:
        real = compute_dtype(out.dtype, x.dtype)
    else:  # unsigned sums wrap around, but negative floats have no unsigned value
        real = int64 if x.dtype in FLOATS and out.dtype.kind == "i" else uint64
    # Terms of one sign overflow only if their sum does.
    fills_range = x.dtype in ((float64,) if real == float64 else (float32, bfloat16))
    slots = 2 if real in FLOATS and fills_range and term == "x" else 1

    def link(
        axis: int, inputs: Sequence[Spec], outputs: Sequence[Spec], first: bool, last: bool
    ) -> Launcher:
        maths = LineMaths(("sum",), real, 1, slots, (("TERM(x)", term if first else "x"),))
        return _launcher(maths, [divisor if last else 1], axis, inputs, outputs)

    return _chain(link, real, x, axes, out, slots)


def _extreme(
    x: Spec, axes: Ints, out: Spec, greatest: bool, term: str = "x", order: float = 0
) -> Launcher:
    """With an `order`, it is the norm of that order."""
    least_size = 1 if device_of(x).limits.serial else 4  # a CPU compares narrow lanes faster
    floats = [spec.dtype for spec in (out, x) if spec.dtype in FLOATS]
    real = compute_dtype(floats[0], floats[-1]) if floats else _integer(x, least_size)
    defines = {"TERM(x)": term, "BEATS": "<>"[greatest], "WORST": _limits(real)[not greatest]}
    maths = LineMaths(("extreme",), real, 2 if order else 1, 1, tuple(defines.items()))
    constants = [order, 0.5 / order] if order else [0]
    return _chain(
        lambda axis, inputs, outputs, *_: _launcher(maths, constants, axis, inputs, outputs),
        real,
        x,
        axes,
        out,
        maths.stages,
    )


def _position(x: Spec, axes: Ints, out: Spec, greatest: bool) -> Launcher:
    order: Sequence[int]
    weights: Sequence[int]
    if len(axes) == 1:
        (x, order, out), weights = _merged(x, axes, out), [1] * x.ndim
    else:  # all of them, whose places count in C order
        runs = merge_axes(x.shape, [x.strides, dense_strides(x.shape)]) or [(1, (1, 1))]
        sizes, steps = zip(*sorted(runs, reverse=True))
        (strides, weights), order = zip(*steps), range(len(runs))
        x, out = x.view(sizes, strides), out.view((1,) * len(runs), (0,) * len(runs))
    size = max(x.dtype.itemsize, 4 if x.size // out.size < 2**31 else 8)
    real = np.dtype(f"f{size}") if x.dtype in FLOATS else _integer(x, size)
    defines = {
        "LOSES": "<=" if greatest else ">=",
        "WORST": _limits(real)[not greatest],
        "PLACE": "int" if size == 4 else "long",
    }
    maths = LineMaths(("position",), real, 1, 2, tuple(defines.items()))

    def link(axis: int, inputs: Sequence[Spec], outputs: Sequence[Spec], *_: bool) -> Launcher:
        return _launcher(maths, divmod(weights[axis], 1 << 16), axis, inputs, outputs)

    return _linked(link, real, x, order, out, 2)


@register_kernel("sum", "opencl", layout="strided")
def sum_(x: Spec, axis: Ints, out: Spec) -> Launcher:
    return any_(x, axis, out) if out.dtype == bool_ else _sum(x, axis, out)


@register_kernel("mean", "opencl", layout="strided")
def mean(x: Spec, axis: Ints, out: Spec) -> Launcher:
    return _sum(x, axis, out, divisor=x.size // out.size)


@register_kernel("max", "opencl", layout="strided")
def max_(x: Spec, axis: Ints, out: Spec) -> Launcher:
    return _extreme(x, axis, out, greatest=True)


@register_kernel("min", "opencl", layout="strided")
def min_(x: Spec, axis: Ints, out: Spec) -> Launcher:
    return _extreme(x, axis, out, greatest=False)


@register_kernel("argmax", "opencl", layout="strided")
def argmax(x: Spec, axis: Ints, out: Spec) -> Launcher:
    return _position(x, axis, out, greatest=True)


@register_kernel("argmin", "opencl", layout="strided")
def argmin(x: Spec, axis: Ints, out: Spec) -> Launcher:
    return _position(x, axis, out, greatest=False)


@register_kernel("any", "opencl", layout="strided")
def any_(x: Spec, axis: Ints, out: Spec) -> Launcher:
    return _extreme(x, axis, out, True, _truth_order(x)) if x.size else _of_nothing(False, out)


@register_kernel("all", "opencl", layout="strided")
def all_(x: Spec, axis: Ints, out: Spec) -> Launcher:
    return _extreme(x, axis, out, False, _truth_order(x)) if x.size else _of_nothing(True, out)


@register_kernel("vector_norm", "opencl", layout="strided")
def vector_norm(x: Spec, axis: Ints, ord: float, out: Spec) -> Launcher:
    if not x.size:
        return _of_nothing(math.inf if ord < 0 else 0, out)
    if ord in (0, 1):
        return _sum(x, axis, out, "fabs(x)" if ord else _TRUTH)
    if math.isinf(ord):
        return _extreme(x, axis, out, ord > 0, "fabs(x)")
    if ord != 2:
        return _extreme(x, axis, out, ord > 0, "fabs(x)", ord)
    real = compute_dtype(out.dtype, x.dtype)
    scales, epsilons = square_scales(x, real, 0)
    maths = LineMaths(("squares", "length"), real, 1, scales, (("SCALES", scales),))

    def link(axis: int, inputs: Sequence[Spec], outputs: Sequence[Spec], *_: bool) -> Launcher:
        return _launcher(maths, epsilons, axis, inputs, outputs)

    return _chain(link, real, x, axis, out, 2 if scales > 2 else 1)
