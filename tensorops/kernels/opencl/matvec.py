"""Products of a few rows with a weight, and the fused ops around them. matvec.cl has the idea."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Literal

from tensorops.core.dtypes import FLOATS, compute_dtype, float32
from tensorops.core.registry import Launcher, register_kernel
from tensorops.core.spec import Spec, promote
from tensorops.funcs.strides import broadcast_strides, reshape_strides
from tensorops.kernels.opencl.named import named_launcher
from tensorops.kernels.opencl.normalization import square_scales
from tensorops.kernels.opencl.programs import device_of, needs_wide_index, pack_constants
from tensorops.kernels.opencl.schedules.base import VECTOR_BYTES, Operand, ceil_div
from tensorops.kernels.opencl.schedules.matvec import (
    schedule_matvec,
    suits_matvec,
    suits_tensor_cores,
)

# The fields of `Launch` from `seq` on, which only a rotation uses.
_ROTATION_FIELDS = 14
_SOURCES = {"PLAIN": [], "GATED": ["maths"], "ROTATED": ["maths", "positions", "cache"]}


def _as_matrix(spec: Spec | None, shape: Sequence[int]) -> Sequence[int] | None:
    """Its two strides as rows and columns, once stretched to `shape`. None if it has no such."""
    if spec is None:
        return 0, 0
    sizes, rows = tuple(shape), prod(shape[:-1])
    strides = broadcast_strides(spec.shape, spec.strides, sizes)
    lead = reshape_strides(sizes[:-1], strides[:-1], (rows,))
    return lead and (lead[0] * (rows > 1), strides[-1])


def _launcher(
    operands: Mapping[str, Spec | None],
    epilogue: Literal["PLAIN", "GATED", "ROTATED"],
    half: int,
    epsilon: float | None = None,
    rotation: Sequence[int] = (0,) * _ROTATION_FIELDS,
) -> Launcher | None:
    """None if the call is not one for this kernel. `operands` are in the launcher's order."""
    tensors = {name: spec for name, spec in operands.items() if spec is not None}
    x, weight, out = tensors["x"], tensors["weight"], tensors["out"]
    device, rows, (columns, inner) = device_of(x), prod(x.shape[:-1]), weight.shape
    if not suits_matvec(rows, ceil_div(columns, 2), inner, device.limits):
        return None
    read = [tensors[name] for name in ("weight", "x", "norm_weight") if name in tensors]
    written = [None, None] if epilogue == "ROTATED" else [out, tensors.get("bias")]
    found = [_as_matrix(spec, spec.shape) for spec in read]
    found += [_as_matrix(spec, out.shape) for spec in written]
    strides = [tuple(each) for each in found if each]
    if len(strides) < len(found) or any(step != 1 for _, step in strides[: len(read)]):
        return None

    real = compute_dtype(promote(*[s for n, s in tensors.items() if n != "lengths"]), out.dtype)
    seen = [Operand(own, s.dtype.itemsize, s.alignment) for own, s in zip(strides, read)]
    schedule = schedule_matvec(rows, columns, inner, half, seen, real.itemsize, device.limits)
    schedule.fields.extend([strides[1][0], strides[0][0], *strides[-2], *strides[-1], *rotation])
    scales, epsilons = (0, [0.0] * 3) if epsilon is None else square_scales(x, real, epsilon, inner)
    schedule = schedule._replace(
        defines=(*schedule.defines, ("SCALES", scales), ("EPILOGUE", epilogue))
    )
    sources = [*_SOURCES[epilogue], "matvec_ends"]
    sources += ["squares"] * bool(scales) + ["team"] * (not device.limits.serial)
    constants = pack_constants([inner**0.5, *epsilons], real)
    wide = needs_wide_index(tensors.values(), device)
    return named_launcher(schedule, wide, real, tensors, sources, constants, epilogue == "ROTATED")


def tensor_cores_take(x1: Spec, x2: Spec, out: Spec, *bias: Spec) -> bool:
    is_16_bit = x1.dtype == x2.dtype and x1.itemsize == 2 and x1.dtype in FLOATS
    if not (is_16_bit and device_of(out).limits.tensor_cores):
        return False
    return compute_dtype(promote(x1, x2, *bias), out.dtype) == float32


def matvec_launcher(x: Spec, weight: Spec, bias: Spec | None, out: Spec) -> Launcher | None:
    """One of `linear`, if the call suits this kernel."""
    is_aligned = not (weight.alignment | weight.strides[0] * weight.itemsize) % VECTOR_BYTES
    is_large = suits_tensor_cores(prod(x.shape[:-1]), weight.size)
    if is_aligned and is_large and tensor_cores_take(x, weight, out):
        return None
    operands = {"x": x, "weight": weight, "bias": bias, "out": out}
    return _launcher(operands, "PLAIN", ceil_div(weight.shape[0], 2))


@register_kernel("norm_linear", "opencl", layout="strided")
def norm_linear(
    x: Spec, norm_weight: Spec | None, weight: Spec, epsilon: float, out: Spec
) -> Launcher | None:
    operands = {"x": x, "norm_weight": norm_weight, "weight": weight, "out": out}
    return _launcher(operands, "PLAIN", ceil_div(weight.shape[0], 2), epsilon)


@register_kernel("norm_linear_swiglu", "opencl", layout="strided")
def norm_linear_swiglu(
    x: Spec, norm_weight: Spec | None, weight: Spec, epsilon: float, out: Spec
) -> Launcher | None:
    operands = {"x": x, "norm_weight": norm_weight, "weight": weight, "out": out}
    return _launcher(operands, "GATED", weight.shape[0] // 2, epsilon)


@register_kernel("norm_linear_rope", "opencl", layout="strided")
def norm_linear_rope(
    cache: Spec,
    x: Spec,
    norm_weight: Spec | None,
    weight: Spec,
    cos: Spec,
    sin: Spec,
    key_lengths: Spec,
    epsilon: float,
    interleaved: bool,
    out: Spec,
    q: Spec,
) -> Launcher | None:
    operands = {"cache": cache, "x": x, "norm_weight": norm_weight, "weight": weight}
    operands |= {"cosines": cos, "sines": sin, "lengths": key_lengths, "out": out, "q": q}
    (_, stored, capacity, dim), (_, heads, seq, _) = cache.shape, q.shape
    sizes = (seq, capacity, dim, heads, stored // 2)
    rotation = (*sizes, *key_lengths.strides, *cos.strides, *sin.strides, *out.strides)
    return _launcher(operands, "ROTATED", 1 if interleaved else dim // 2, epsilon, rotation)
