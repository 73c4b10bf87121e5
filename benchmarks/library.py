"""The cases of the array library's ops. `size` is about the bytes that each should move."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

from benchmarks.cases import Case, Operand, fitted, make_case, plain_case
from benchmarks.ops import ELEMENTWISE, NORMALIZATIONS, REDUCTIONS
from benchmarks.pool import Source
from benchmarks.suites import FULL_SIZE, Recipes, scaled
from tensorops.core.dtypes import FLOATS, DType, bool_, int8, int32, int64

WIDTH = 4096
# Each reduction's shape after its free first axis, and the axis that it reduces.
AXES = {
    "last axis": ((WIDTH,), -1),
    "first axis": ((WIDTH,), 0),
    "middle axis": ((256, 1024), 1),
    "over all": ((WIDTH,), None),
}
ROW_LENGTHS = (64, 769, 4096, 50257)
FEW_ROWS = (1, 2, 4, 8, 16, 32, 64)
VECTORS, DIMENSIONS, QUERIES = 1_000_000, 384, 64


def library(dtype: DType, size: float) -> Iterator[Case]:
    recipes = [*_elementwise(dtype), *_casts(dtype), *_reductions(dtype), *_selections(dtype)]
    yield from (fitted(make, size, title) for title, make in recipes)
    yield from _products(dtype, size)
    shapes = [(max(10, scaled(VECTORS, size)), DIMENSIONS), (QUERIES, DIMENSIONS)]
    yield make_case("cosine_search", dtype, *shapes, k=10)


def _products(dtype: DType, size: float) -> Iterator[Case]:
    side = 8 * max(1, round(512 * (size / FULL_SIZE) ** 0.5))
    square, heads, weight = (side, side), scaled(64, size), (8 * side, side)
    for a, b in product([square, Operand(square, perm=(1, 0))], repeat=2):
        yield make_case("matmul", dtype, a, b)
    yield make_case("matmul", dtype, (side - 1, side + 1), (side + 1, side - 3))
    yield make_case("matmul", dtype, Operand(square, offset=1), square)
    yield make_case("matmul", dtype, (heads, 1024, 128), (heads, 128, 1024))
    yield make_case("matmul", dtype, (1, side), Operand(weight, perm=(1, 0)))
    for rows in (1, 16, 40):
        yield make_case("matmul", dtype, (rows, side), weight[::-1])
        yield make_case("matmul", dtype, (rows, side - 1), (side - 1, 8 * side + 1))
        yield make_case("linear", dtype, (rows, side - 1), (8 * side + 1, side - 1))
    for rows in FEW_ROWS:
        yield make_case("linear", dtype, (rows, side), weight)
    for rows in (1, 16, 64):  # few results, so the inner axis is cut
        yield make_case("linear", dtype, (rows, 8 * side), weight[::-1])


def _elementwise(dtype: DType) -> Recipes:
    ops = ["add", *[op for op in ELEMENTWISE if op != "astype"]]
    return [
        *[("contiguous", partial(plain_case, op, dtype, width=WIDTH)) for op in ops],
        ("tanh", lambda n: make_case("gelu", dtype, (n, WIDTH), approximate="tanh")),
        ("a row", lambda n: make_case("multiply", dtype, (n, WIDTH), (WIDTH,))),
        ("a column", lambda n: make_case("less", dtype, (n, WIDTH), (n, 1))),
    ]


def _casts(dtype: DType) -> Recipes:
    def cast(source: Source, target: DType, n: int) -> Case:
        return make_case("astype", dtype, Operand((n, WIDTH), source=source), dtype=target.name)

    integers = [other for other in (int8, int32, int64) if other != dtype]
    targets = [*[other for other in FLOATS if other != dtype], *integers, bool_]
    sources = [*[Source(100, other) for other in integers], Source("normal", bool_)]
    return [
        *[(f"to {target}", partial(cast, Source(), target)) for target in targets],
        *[(f"from {source.dtype}", partial(cast, source, dtype)) for source in sources],
    ]


def _reductions(dtype: DType) -> Recipes:
    def along(op: str, rest: tuple[int, ...], axis: int | None, n: int) -> Case:
        return make_case(op, dtype, (n, *rest), axis=axis)

    return [
        *[(title, partial(along, op, *form)) for op in REDUCTIONS for title, form in AXES.items()],
        *[
            (f"rows of {width}", partial(plain_case, op, dtype, width=width))
            for op in NORMALIZATIONS
            for width in ROW_LENGTHS
        ],
        ("middle axis", partial(along, "softmax", *AXES["middle axis"])),
    ]


def _selections(dtype: DType) -> Recipes:
    def take(width: int, axis: int, n: int) -> Case:
        count = (n, width)[axis]
        ids = Operand((count,), source=Source(count, int64))
        return make_case("take", dtype, (n, width), ids, axis=axis)

    def topk(width: int, k: int, n: int) -> Case:
        return replace(plain_case("topk", dtype, n, width), attributes={"k": k})

    return [
        ("rows of 768", partial(take, 768, 0)),
        (f"columns of {WIDTH}", partial(take, WIDTH, 1)),
        *[
            (f"{k} of {width}", partial(topk, width, k))
            for width, k in ((256, 8), (50257, 50), (1_000_000, 10), (1_000_000, 1024))
        ],
    ]
