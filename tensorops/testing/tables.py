"""Each family's large calls, on both sides of the sizes at which kernels change strategy.

At the default effort a row runs once, for one op and dtype in turn, and may cost one compiled
program. At the thorough effort it runs for all of them.
"""

from itertools import permutations

from tensorops.core.dtypes import float16, float32
from tensorops.funcs.axes import Ints
from tensorops.testing.operands import Call, Operand, flipped, fortran, padded, shifted, stepped
from tensorops.testing.values import Values


def holding(shape: Ints, values: Values) -> Operand:
    return Operand(shape, values=values)


#: Pairs of inputs. Unary ops take the first, and ternary ops the second twice.
ELEMENTWISE = [
    Call((1 << 18,), (1 << 18,)),
    Call(holding((100_003,), "special"), holding((100_003,), "special")),
    Call(holding((20_001,), "scattered"), holding((20_001,), "scattered")),
    Call(shifted((70_001,)), (70_001,)),
    Call((70_000,), (70_000,), out=shifted),
    Call((67, 1024), (1024,)),  # a row
    Call((67, 769), (769,)),
    Call((9001, 3), (3,)),
    Call((131, 512), (131, 1)),  # a column
    Call((9, 33, 128), (9, 1, 128)),  # a middle axis
    Call((257, 1), (1, 129)),
    Call((256, 192), fortran((256, 192))),
    Call(fortran((131, 259)), (131, 259), out=padded),
    Call(flipped((33, 1000)), stepped((33, 1000))),
    Call(padded((65, 512), 16), ()),
    Call(fortran((3, 4, 5, 6, 7, 8)), (4, 1, 6, 1, 8)),
    Call(padded((3001, 3)), fortran((3001, 3))),
    Call((701, 12, 4), fortran((701, 12, 4))),  # short rows, and a far axis that crosses them
]

#: One input, whose last axis is cut in two.
HALVES = [Call((33, 2048)), Call((33, 2 * 769)), Call((4099, 6))]

#: Ops along the last axis.
ROWS = [
    *[Call((9001 // width, width)) for width in range(1, 10)],
    *[Call((521, width)) for width in (17, 31, 32, 33, 64)],
    *[Call((37, width)) for width in (769, 1024, 4096)],
    Call((3, 50257)),
    Call((3, 16384)),  # held by one large work-group
    Call((5, 9001)),
    Call((2, 131_072)),  # held by several
    Call((133, 32_773)),  # read again, with enough rows that none is split
    Call((133, 32_772)),
    Call((530, 8200)),
    Call((530, 8199)),
    Call(stepped((133, 16_400))),
    Call(stepped((530, 4100))),
    Call(stepped((2, 70_001))),
    Call((1, 1_200_007)),
    Call((1, 2_200_000)),
    Call(shifted((35, 1024))),
    Call(padded((3, 11, 1000)), out=shifted),
    Call(flipped((35, 520))),
    Call(fortran((300, 70))),
    Call(holding((130, 1024), "special")),
    Call(holding((1031, 33), "special")),
    Call(holding((37, 1024), "huge"), always=(float32,)),
    Call(holding((2, 300_000), "huge")),
    Call(holding((521, 64), "tiny")),
    # A running sum of equal terms drifts.
    Call(holding((1, 1 << 20), [0.1]), always=(float32,)),
    Call(holding((3, 16384), [0.1]), always=(float16, float32)),
]

#: Ops along another axis.
COLUMNS = [
    Call((20_011, 3), axis=0),
    Call((3, 20_011), axis=0),
    Call((300, 1024), axis=0),
    Call((2100, 72), axis=0),
    Call((1100, 67), axis=0),
    Call((70_000, 32), axis=0),  # split
    Call((16_500, 35), axis=0),
    Call((130, 262), axis=0),  # in narrower vectors
    Call((66, 260, 129), axis=1),  # read again
    Call((66, 516, 128), axis=1),
    Call((5, 4099, 2), axis=1),
    Call((4, 64, 16, 16), axis=1),
    Call((7, 33, 257), axis=1, out=shifted),
    Call(padded((5, 130, 33)), axis=1),
    Call(fortran((1024, 37)), axis=0),
    Call(fortran((2603, 3, 5)), axis=2),  # with results that lie the other way
    Call(holding((3, 70, 128), "special"), axis=1),
    Call(holding((130, 256), "huge"), axis=0),
    Call(holding((1 << 18, 2), [0.1]), axis=0, always=(float32,)),
    Call(holding((8192, 64), [0.1]), axis=0, always=(float32,)),
]

#: Reductions over several axes.
SEVERAL_AXES = [
    Call((37, 33, 65), axis=None),
    Call((37, 33, 65), axis=(0, 2)),
    Call((8, 16, 32, 32), axis=(2, 3)),
    Call(padded((37, 33, 65)), axis=(0, 1)),
]

PERMUTATIONS = [
    Call((512, 256), perm=(1, 0)),
    Call((257, 131), perm=(1, 0)),
    Call(shifted((128, 192)), perm=(1, 0)),
    Call(flipped((100, 130)), perm=(1, 0), out=padded),
    Call((2, 61, 67, 3), perm=(0, 3, 1, 2)),  # three channels
    Call((33_001, 3), perm=(1, 0)),
    Call((131, 37, 3), perm=(2, 1, 0)),
    Call((2, 3, 64, 64), perm=(0, 2, 3, 1)),
    *[Call((2, 24, 17, 32), perm=(0, *order)) for order in permutations((1, 2, 3))],
    Call((5, 4, 3, 7, 6, 5), perm=(5, 3, 1, 4, 0, 2)),
    Call((2,) * 16, perm=None),
    Call((64, 147), perm=(1, 0), out=stepped),
    Call((1500, 3, 4), perm=(0, 2, 1)),
    Call((301, 70, 5), perm=(1, 0, 2)),  # short rows that stay
    Call((2, 57, 131, 3), perm=(2, 3, 1, 0)),  # short axes at both ends
    Call((17, 3, 211, 5), perm=(2, 0, 3, 1)),
    Call((7, 197, 4, 5), perm=(0, 3, 2, 1)),
    Call((61, 17, 27), perm=(0, 2, 1)),  # small planes
]

JOINS = [
    Call((64, 512), (33, 512), axis=0),
    Call((64, 512), (64, 256), axis=1),
    Call((67, 769), shifted((67, 131)), axis=-1),
    Call(*[(3001, width) for width in (3, 1, 5, 7)], axis=1),
    Call((5, 33, 64), (5, 0, 64), fortran((5, 17, 64)), axis=1, out=padded),
    Call((2100, 7), fortran((2100, 6)), stepped((2100, 5)), axis=1),
    Call((3, 700), fortran((1600, 700)), axis=0),
    Call(*[padded((3, 5, 7)), fortran((3, 2, 7)), (3, 1, 7)] * 30, axis=1),
    Call(flipped((100_003,)), (7,), axis=0, out=shifted),
    Call(*[(16, 64)] * 200, axis=1),
    Call(*[(3, 37), (1, 37), (2, 37)] * 43, axis=0),
]

RESHAPES = [
    Call((64, 512), shape=(8, -1, 16)),
    Call(fortran((131, 259)), shape=(-1,)),
    Call(padded((64, 512)), shape=(8, 8, 2, 256)),
]

COPIES = [
    Call((1 << 18,)),
    Call(shifted((100_003,))),
    Call(holding((70_000,), "special"), out=shifted),
    Call((256, 192), out=fortran),
    Call(padded((67, 769)), out=stepped),
    Call(Operand((67, 512), strides=(0, 1)), out=flipped),
    Call(Operand((67, 512), strides=(1, 0))),
]
