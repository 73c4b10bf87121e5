"""The launches that a call would make under given limits. Nothing is compiled or allocated."""

import re
import sys
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import count
from typing import NamedTuple
from unittest.mock import patch

from tensorops.core.spec import alignment_of, make_spec
from tensorops.core.tensor import Placeholder, _prepared_copy
from tensorops.kernels import opencl
from tensorops.kernels.opencl.families import _clearing
from tensorops.kernels.opencl.programs import program_source, scheduled_launcher
from tensorops.kernels.opencl.schedules.base import Schedule
from tensorops.testing.case import CASES
from tensorops.testing.operands import Operand

# Compile-time parameters whose value chooses no other code. Any other, a new one included, does.
SIZES = {"RANK", "TRACKS", "BATCH", "CHUNK", "COUNT", "DEPTH", "DTYPE", "LOADS", "STAGE", "TEAM"}
SIZES |= {"UNIT", "SLOTS", "COLUMNS", "AHEAD", "GATHERED"}
# For these, all that matters is whether they are above 1.
PLURALS = {"WIDTH", "LENGTH"}
# These are no flags, though they can be 1.
COUNTS = {"BLOCKS", "ROWS", "SCALES", "STRIP", "TURNS"}

_numbers = count()


class Launch(NamedTuple):
    schedule: Schedule
    #: Gives the text of its program.
    source: Callable[[], str]


def strategies(schedule):
    """What decides which of a kernel's code runs: its flags together, and each other parameter."""
    found, others = [schedule.name], set()
    for name, value in schedule.defines:
        if name in PLURALS:
            found += [f"{name}>1"] * (value > 1)
        elif name in SIZES:
            continue
        elif name in COUNTS or value not in (0, 1):
            others.add(f"{schedule.name} {name}={value}")
        elif value:
            found.append(name)
    if schedule.name == "concat":
        found.append("down" if schedule.fields[7] else "along")
    if schedule.name == "concat_serial":
        found.append("narrow" if schedule.fields[7] > 1 else "wide")
    if schedule.name == "staged":
        found.append("mode " + max(access[-1] for access in schedule.accesses))
    if schedule.name == "map":
        found.append(schedule.accesses[-1].partition(",")[0])
    return {" ".join(found), *others}


def files_in(source):
    """The names of the `.cl` files that a program is made of."""
    return set(re.findall(r'^#line 1 "(\w+)\.cl"', source, re.M))


@cache
def _stand_in(cl_device, limits):
    """A device that only plans, since a plan that launches nothing stays in the caches."""
    device = opencl.OpenCLDevice(cl_device, limits)
    device.name = f"planned:{next(_numbers)}"
    return device


@contextmanager
def planner(device):
    """Gives a function from an op's name and a `Call`, with dtypes, to the call's launches."""
    stand_in, seen = _stand_in(device.cl_device, device.limits), []

    def record(device, schedule, wide, real, operands, identity, body, *more, **named):
        source = partial(program_source, device, schedule, wide, real, operands, body)
        seen.append(Launch(schedule, source))
        return lambda *data: None

    def placeholder(x):
        if not isinstance(x, Operand):
            return x
        alignment = alignment_of(x.offset * x.dtype.itemsize)
        return Placeholder.empty(make_spec(x.shape, x.dtype, stand_in, x.steps, alignment))

    def plan(name, call):
        op, out = CASES[name].op, {"out": placeholder(call.out)} if call.out else {}
        seen.clear()
        _prepared_copy.cache_clear()
        _clearing.cache_clear()
        op.function(**op.name_inputs([*map(placeholder, call.inputs)]), **call.options, **out)
        return list(seen)

    with ExitStack() as patches:
        for name, module in list(sys.modules.items()):
            in_backend = name.startswith(opencl.__name__)
            if in_backend and getattr(module, "scheduled_launcher", None) is scheduled_launcher:
                patches.enter_context(patch.object(module, "scheduled_launcher", record))
        yield plan
