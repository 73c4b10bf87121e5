"""The benchmark runs, counts bytes rightly and notices wrong results. No timing is asserted."""

from dataclasses import replace

import numpy as np
import pytest

import tensorops as to
from benchmarks import report, suites
from benchmarks.__main__ import main
from benchmarks.cases import MB, Operand, make_case, plain_case, random_pools
from benchmarks.check import WrongResultError, check
from benchmarks.contestants import NumPy
from benchmarks.ops import CORE, OPS
from benchmarks.overhead import SAMPLED_OPS
from benchmarks.pool import PERIOD, lines_through, random_pool
from benchmarks.records import Timing
from benchmarks.summary import summarize
from benchmarks.sweep import CORE_DRAWS, LIBRARY_DRAWS, sweep

TINY = ["--device", "cpu", "--peers", "numpy", "--scale", "0.001", "--milliseconds", "0.01"]


@pytest.fixture(autouse=True)
def little_rotation(monkeypatch):
    monkeypatch.setattr("benchmarks.cases.ROTATED_BYTES", MB // 8)


@pytest.mark.parametrize(
    ("arguments", "count"),
    [
        ("core --dtype float32", 17),
        ("awkward --dtype bfloat16", 30),
        ("transposes --dtype int8 --match perm=(1,0)", 3),
        ("sweep --cases 14", 42),
        ("sweep --cases 7 --dtype int8,int64,bool", 12),
        ("overhead", len(CORE) + len(SAMPLED_OPS)),
        ("cold --match concat", 1),
        pytest.param("cold --match import", 1, marks=pytest.mark.slow),
        ("scaling", len(CORE_DRAWS)),
        ("gradients --dtype float16", 12),
        ("attention --dtype bfloat16", 8),
        ("library --dtype float16", 138),
        ("sweep --ops library --dtype float32", len(LIBRARY_DRAWS)),
    ],
)
def test_a_suite_runs_and_is_reported(arguments, count, tmp_path):
    path = tmp_path / "run.json"
    assert main([*arguments.split(), *TINY, "--json", str(path)]) == 0
    _, records = report.load(path)
    assert len(records) == count
    # NumPy's gelu needs SciPy, which is no dependency.
    timings = [r for r in records if isinstance(r, Timing) and r.op != "gelu"]
    assert all(list(timing.peers) == ["numpy"] for timing in timings)
    assert "| cpu " in report.markdown([path])


@pytest.mark.parametrize("fault", [lambda x, y: to.add(x, y), lambda x, y: 1 / 0])
def test_a_bad_case_fails_the_run_without_stopping_it(fault, monkeypatch, capsys):
    monkeypatch.setitem(OPS, "swiglu", replace(OPS["swiglu"], ours=fault))
    assert main(["core", "--dtype", "float32", "--match", "two", *TINY]) == 1
    assert "2 measured, 2 failed" in capsys.readouterr().out


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("place", [0, -1])
def test_numpy_passes_the_check_until_an_end_is_spoilt(op, place):
    case = plain_case(op, to.float16, 300, 77)
    if op == "gelu":
        case = replace(case, attributes={"approximate": "tanh"})
    pools = random_pools([case])
    found = NumPy(gpu=False).form(case)(*[view.copy() for view in case.views(pools)])
    results = found if isinstance(found, tuple) else (found,)
    result = results[place]
    check(case, pools, tuple(map(to.asarray, results)))
    right = result.flat[place]
    spoilt = 1.01 * right + 0.01 * bool(OPS[op].gradients)  # whose terms can cancel
    for wrong in [spoilt or 1, np.nan] if result.dtype == to.float16 else [right == 0]:
        result.flat[place] = wrong
        with pytest.raises(WrongResultError):
            check(case, pools, tuple(map(to.asarray, results)))


def test_scaling_counts_an_output_that_could_reuse_memory(monkeypatch, tmp_path):
    monkeypatch.setattr("tensorops.kernels.cpu.device.REUSED_FROM", 1)
    path = tmp_path / "run.json"
    assert main(["scaling", "--match", "transpose", *TINY, "--json", str(path)]) == 0
    (record,) = report.load(path)[1]
    assert record.values["10x extra MB"] >= 0


def test_one_period_stands_for_a_long_line():
    x = random_pool(3 * (2 * PERIOD + 99), to.float64).reshape(-1, 3)
    lines, counts, which = lines_through(x, (np.array([5, 0, 9]), np.array([2, 0, 2])), 0)
    np.testing.assert_allclose((lines**2 @ counts)[which], (x**2).sum(0)[[2, 0, 2]], rtol=1e-10)


def test_bytes_count_each_operand_at_its_own_size():
    stepped = Operand((10, 16), (slice(None), slice(None, None, 2)))
    assert make_case("add_i", to.float16, stepped, (8,)).bytes_moved == 2 * (80 + 8 + 80)
    assert make_case("swiglu", to.float32, (10, 8)).bytes_moved == 4 * (80 + 40)


@pytest.mark.parametrize(
    ("op", "count"),
    [
        ("where", 80 * (1 + 2 + 2 + 2)),
        ("less", 80 * 5),
        ("astype", 80 * 6),
        ("argmax", 160 + 80),
        ("rms_norm_grad", 2 * (3 * 80 + 2 * 8)),
        ("swiglu_grad", 2 * 5 * 80),
    ],
)
def test_bytes_count_each_operand_in_its_own_dtype(op, count):
    assert plain_case(op, to.float16, 10, 8).bytes_moved == count


@pytest.mark.parametrize("dtype", [to.float32, to.float16])
def test_full_size_cases_move_256_mb(dtype):
    fixed = [suites.core, suites.awkward, suites.transposes]
    cases = [case for suite in fixed for case in suite(dtype, suites.FULL_SIZE)]
    cases += sweep(dtype, 0, 42, 256 * MB, 512 * MB)
    assert min(case.bytes_moved for case in cases) >= 256 * MB


def test_a_seed_fixes_the_sweep():
    first, again, other = (list(sweep(to.float32, seed, 14, MB, 64 * MB)) for seed in (1, 1, 2))
    assert first == again != other


def test_summary_compares_with_the_fastest_peer_of_each_case():
    labels = ("core", "cpu", "float32", "name", "add", "description", 1)
    cells = summarize(
        [
            Timing(*labels, ours=100, copy=90, peers={"torch": 800, "jax": 1600}),
            Timing(*labels, ours=100, copy=40, peers={"torch": 80, "jax": 50}),
        ]
    )
    assert cells["vs fastest"] == "2.00x (worst 0.50)"
    assert (cells["geomean"], cells["worst"], cells["behind torch"]) == ("60%", "40%", "1")
