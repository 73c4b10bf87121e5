"""Products of matrices."""

from typing import Any

from tensorops.core.dtypes import compute_dtype
from tensorops.core.registry import Launcher, register_kernel
from tensorops.core.spec import Spec, make_spec, promote
from tensorops.funcs.axes import Ints
from tensorops.funcs.strides import broadcast_strides
from tensorops.kernels.opencl.matvec import matvec_launcher, tensor_cores_take
from tensorops.kernels.opencl.movement import copy_launcher
from tensorops.kernels.opencl.programs import (
    as_operand,
    device_of,
    needs_wide_index,
    scheduled_launcher,
)
from tensorops.kernels.opencl.schedules.base import VECTOR_BYTES, Schedule, ceil_div
from tensorops.kernels.opencl.schedules.matmul import factors_to_align, schedule_matmul
from tensorops.kernels.opencl.source import DTYPE_NAMES, define, read_source

_HEADERS = {"matmul_mma": ["tensor_cores"], "matmul_panels": ["serial"]}


def _on_axes(spec: Spec, places: Ints) -> Spec:
    """A view that ends in (rows, columns, inner), with the last axes of `spec` in those places."""
    lead = spec.ndim - len(places)
    shape, strides = [1, 1, 1], [0, 0, 0]
    for axis, place in enumerate(places, lead):
        shape[place], strides[place] = spec.shape[axis], spec.strides[axis]
    return spec.view((*spec.shape[:lead], *shape), (*spec.strides[:lead], *strides))


@register_kernel("matmul", "opencl", layout="strided")
def matmul(x1: Spec, x2: Spec, out: Spec) -> Launcher:
    if x2.ndim == 2 and (run := matvec_launcher(x1, _turned(x2), None, out)):
        return run
    if x2.ndim == 1 and x1.ndim == 2 and (run := matvec_launcher(x2, x1, None, out)):
        return lambda x1, x2, out: run(x2, x1, out)
    return _product(x1, x2, out)


def _turned(matrix: Spec) -> Spec:
    return matrix.view(matrix.shape[::-1], matrix.strides[::-1])


@register_kernel("linear", "opencl", layout="strided")
def linear(x: Spec, weight: Spec, bias: Spec | None, out: Spec) -> Launcher:
    if run := matvec_launcher(x, weight, bias, out):
        return run
    turned = _turned(weight)
    if bias is None:
        multiply = _product(x, turned, out)
        return lambda x, weight, bias, out: multiply(x, weight, out)
    stretched = bias.view(out.shape, broadcast_strides(bias.shape, bias.strides, out.shape))
    multiply = _product(x, turned, out, stretched)
    return lambda x, weight, bias, out: multiply(x, weight, out, bias)


def _product(x1: Spec, x2: Spec, out: Spec, *bias: Spec) -> Launcher:
    """`out = x1 @ x2`, plus a bias of out's shape if one is given. The launcher has this order."""
    device, real = device_of(out), compute_dtype(promote(x1, x2, *bias), out.dtype)
    rows, columns = (0,) * (x1.ndim > 1), (1,) * (x2.ndim > 1)
    views = [_on_axes(x1, (*rows, 2)), _on_axes(x2, (2, *columns))]
    views += [_on_axes(spec, rows + columns) for spec in (out, *bias)]
    shape = (*views[2].shape[:-1], x1.shape[-1])
    wide = needs_wide_index(views, device)
    operands = tuple([as_operand(view, shape) for view in views])
    mma = tensor_cores_take(x1, x2, out, *bias)
    if mma and (places := factors_to_align(shape, operands)):
        return _product_of_copy(places[0], [x1, x2, out, *bias])
    plan = schedule_matmul(shape, operands, real.itemsize, device.limits, wide, mma)

    def launcher(schedule: Schedule, *specs: Spec) -> Launcher:
        def body() -> str:
            names = [DTYPE_NAMES[spec.dtype] for spec in specs]
            text = define(dict(zip(("A", "B", "OUT", "BIAS"), names))) + read_source("product")
            return text + "".join(map(read_source, _HEADERS.get(schedule.name, ())))

        return scheduled_launcher(device, schedule, wide, real, specs, "matmul", body)

    factors = (x2, x1) if plan.swapped else (x1, x2)
    if plan.add is None:
        multiply = launcher(plan.multiply, *factors, out, *bias)
        return (lambda x1, x2, *rest: multiply(x2, x1, *rest)) if plan.swapped else multiply
    sums = make_spec((), real, device)
    multiply = launcher(plan.multiply, *factors, sums)
    add = launcher(plan.add, sums, sums, out, *bias)

    def launch_parts(x1: Any, x2: Any, *rest: Any) -> None:
        scratch = (device.runtime.memory.allocate(plan.scratch_bytes), 0)
        multiply(*((x2, x1) if plan.swapped else (x1, x2)), scratch)
        add(scratch, scratch, *rest)

    return launch_parts


def _product_of_copy(place: int, specs: list[Spec]) -> Launcher:
    """`_product`, after the factor at `place` is copied into aligned lines along the inner axis."""
    factor, device = specs[place], device_of(specs[place])
    inner = max(factor.ndim - 1 - place, 0)
    shape = [size if step else 1 for size, step in zip(factor.shape, factor.strides)]
    line = VECTOR_BYTES // factor.dtype.itemsize
    before, length, after = shape[:inner], factor.shape[inner], shape[inner + 1 :]
    room = make_spec((*before, *after, ceil_div(length, line) * line), factor.dtype, device)
    # What is broadcast along another axis is copied once.
    own = (*before, length, *after)
    strides = (*room.strides[:inner], 1, *room.strides[inner:-1])
    copy = copy_launcher(factor.view(own, factor.strides), room.view(own, strides))
    aligned = room.view(factor.shape, broadcast_strides(own, strides, factor.shape))
    multiply = _product(*specs[:place], aligned, *specs[place + 1 :])

    def launch(*data: Any) -> None:
        scratch = (device.allocate(room), 0)
        copy(data[place], scratch)
        multiply(*data[:place], scratch, *data[place + 1 :])

    return launch
