"""What a device holds, and what it refuses."""

import numpy as np
import pytest

import tensorops as to
from tensorops.kernels.cpu.memory import REUSED_FROM
from tensorops.kernels.opencl import OpenCLDevice

from .helpers import run_code

MB = 1 << 20


def spread(device, *shape):
    return to.broadcast_to(to.asarray(np.ones((), np.float32), device=device), shape)


def outer(function):
    return lambda device, n: function(spread(device, n, 1), spread(device, 1, n))


TOO_LARGE = {
    "empty": lambda device, n: to.empty((n, n), device=device),
    "zeros": lambda device, n: to.zeros((n, n), device=device),
    "full": lambda device, n: to.full((n, n), 2, device=device),
    "arange": lambda device, n: to.arange(n * n, dtype=to.float32, device=device),
    "ones_like": lambda device, n: to.ones_like(spread(device, n, n)),
    "add": outer(to.add),
    "matmul": outer(to.matmul),
    "softmax": lambda device, n: to.softmax(spread(device, n, n)),
    "transpose": lambda device, n: to.transpose(spread(device, n, n)),
    "concat": lambda device, n: to.concat([spread(device, n, n)] * 2),
    "astype": lambda device, n: to.astype(spread(device, n, n), to.int8),
    "copy": lambda device, n: spread(device, n, n).copy(),
    "arrays": lambda device, n: to.add(*[np.broadcast_to(1.0, s) for s in [(n, 1), (1, n)]]),
}


@pytest.mark.parametrize("call", TOO_LARGE)
@pytest.mark.parametrize("bits", [24, 29, 31, 32, 40])
def test_too_large_a_shape_is_refused_before_anything_is_built(device, call, bits):
    built = getattr(device, "programs_built", 0)
    with pytest.raises(to.OutOfMemoryError, match=r"cannot allocate|2\*\*60"):
        TOO_LARGE[call](device, 2**bits)
    assert getattr(device, "programs_built", 0) == built


@pytest.mark.parametrize(
    "call",
    [
        lambda device: to.empty((0, 2**70), device=device),
        lambda device: to.zeros((2**40, 0, 2**40), device=device),
        lambda device: to.reshape(to.empty(0, device=device), (0, 2**70)),
        lambda device: spread(device, 2**64),
        lambda device: to.broadcast_to(np.ones(1), (2**31, 2**31)),
    ],
)
def test_sizes_past_63_bits_are_refused_where_they_take_no_memory(device, call):
    with pytest.raises(to.OutOfMemoryError, match=r"2\*\*60"):
        call(device)


def test_a_plug_in_is_not_asked_for_more_than_its_limit(new_device):
    device = new_device(memory=1000)
    device.add_kernel("add")
    with pytest.raises(to.OutOfMemoryError, match=r"^add: .* 40,000 bytes: .* 1,000$"):
        to.add(to.empty((100, 1), device=device), to.empty(100, device=device))
    assert not device.prepared


def test_cpu_refuses_what_a_system_that_overcommits_would_grant(monkeypatch):
    view = spread("cpu", REUSED_FROM)
    monkeypatch.setattr(view.device, "max_allocation", REUSED_FROM)
    for call in (view.copy, lambda: to.zeros(REUSED_FROM + 7), lambda: to.Tensor.empty(view.spec)):
        with pytest.raises(to.OutOfMemoryError, match="cpu cannot allocate"):
            call()


@pytest.fixture
def small_device(driver):
    """The same hardware with a pool of its own, which is told of 16 MB, and 4 MB in one block."""
    device = OpenCLDevice(driver.cl_device, driver.limits)
    device.name = "small:0"
    assert to.memory_stats(device) == (0, 0, 0)
    device.runtime.memory._total, device.runtime.memory._largest = 16 * MB, 4 * MB
    return device


def block(device, nbytes):
    return to.Tensor.empty(to.Spec(nbytes, to.uint8, device))


@pytest.mark.parametrize("size", [2 * MB, 4 * MB], ids=["pooled", "too near the limit to pool"])
def test_a_full_device_refuses_and_goes_on(small_device, size):
    values = np.arange(size, dtype=np.uint8)
    held = [to.asarray(values + n, device=small_device) for n in range(16 * MB // size)]
    with pytest.raises(to.OutOfMemoryError, match="16,777,216 of its 16,777,216 are in use"):
        block(small_device, size)
    del held[0]
    held.insert(0, to.asarray(values, device=small_device))
    assert all(np.array_equal(x.numpy(), values + n) for n, x in enumerate(held))


def test_the_system_runs_out_before_the_stated_limit(driver):
    code = f"""
        import resource, numpy as np, pytest, tensorops as to
        devices = ["cpu", *["{driver}"] * {driver.kind == "cpu"}]
        kept = [to.asarray(np.float32([1, 2]), device=device) for device in devices]
        assert [(x + x).tolist() for x in kept] == [[2, 4]] * len(kept)
        mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**28,) * 2)
        for x in kept:
            with pytest.raises(to.OutOfMemoryError, match="has no more"):
                to.empty(2**29, to.int8, device=x.device)
            assert (x + x).tolist() == [2, 4]
    """
    run_code(code)


def test_opencl_counts_what_is_in_use_and_what_is_kept(small_device):
    first, second = block(small_device, MB), block(small_device, 4 * MB)
    assert to.memory_stats(small_device).in_use == 5 * MB
    del first, second
    stats = to.memory_stats(small_device)
    assert (stats.in_use, stats.peak) == (0, 5 * MB) and MB <= stats.cached < 1.1 * MB
    for _ in range(3):
        block(small_device, MB)
    assert to.memory_stats(small_device, reset_peak=True) == (0, stats.cached, 0)
    to.empty_cache(small_device)
    assert to.memory_stats(small_device) == (0, 0, 0)


def test_a_view_is_reduced_without_a_copy(small_device):
    x = to.ones((800, 1100), device=small_device)[:, :1024]
    before = to.memory_stats(small_device, reset_peak=True).in_use
    to.argmax(x)
    to.vector_norm(x, ord=3)
    assert to.memory_stats(small_device).peak - before < x.nbytes // 10


def test_blocks_of_ever_new_sizes_are_not_all_kept(small_device):
    for size in range(MB // 4, 3 * MB, MB // 16):
        block(small_device, size)
        assert to.memory_stats(small_device).cached < 8 * MB


def test_cpu_gives_back_the_results_that_it_kept():
    to.empty_cache("cpu")
    block("cpu", REUSED_FROM)
    assert to.memory_stats("cpu") == to.MemoryStats(in_use=None, cached=REUSED_FROM, peak=None)
    to.empty_cache()
    assert to.memory_stats("cpu").cached == 0


def test_a_plug_in_need_not_count(new_device):
    device = new_device()
    to.empty_cache(device.name)
    assert to.memory_stats(device.name, reset_peak=True) == (None, 0, None)
