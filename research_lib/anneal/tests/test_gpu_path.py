"""What a GPU gets, as far as it can be checked without one: on a CPU that says it is one."""

import re
from types import SimpleNamespace

import pytest

from research_lib import anneal
from research_lib.anneal import devices, tuning
from research_lib.anneal.methods import KERNELS
from research_lib.anneal.methods.metropolis import gpu
from research_lib.anneal.methods.metropolis.kernel_chains import KernelChains
from research_lib.anneal.methods.metropolis.macros import kernel_macros
from research_lib.anneal.methods.portfolio import method
from research_lib.anneal.search.budget import Budget
from research_lib.compute.opencl import OpenCLDevice
from research_lib.compute.source import assemble

from .helpers import random_graph, slow
from .test_kernels import WIDTHS, check_replay, layouts, make_encoding


def spilled_bytes(report):
    found = re.findall(r"(\d+) bytes (?:stack frame|spill)", report)
    assert found
    return sum(map(int, found))


@pytest.mark.parametrize(
    ("n", "most_items", "widths"),
    [
        (8192, 1024, WIDTHS[5]),
        (100_000, 1024, WIDTHS[5]),
        *(
            slow(n, most, w)
            for n in (2048, 4096, 8192, 16384)
            for most in (256, 1024)
            for w in WIDTHS[::4]
        ),
    ],
)
def test_the_dense_kernel_spills_no_registers(compile_for_cuda, n, most_items, widths):
    encoding = make_encoding(77, True, widths)[0]
    size, share = gpu.dense_gpu_shape(
        n, encoding.bias.dtype, SimpleNamespace(max_group_size=most_items)
    )
    macros = kernel_macros(encoding, lanes=1) | {"SHARE": share, "IN_WAVES": 1}
    source = assemble(KERNELS / "dense_gpu.cl", size, macros)
    assert spilled_bytes(compile_for_cuda(source, report=True)) == 0


@pytest.mark.parametrize("widths", [WIDTHS[1], slow(WIDTHS[8])])
def test_the_sparse_kernels_spill_no_registers(compile_for_cuda, widths):
    macros = kernel_macros(make_encoding(77, False, widths)[0], lanes=1) | {"IN_WAVES": 1}
    source = assemble(KERNELS / "sparse_gpu.cl", 1024, macros)
    assert spilled_bytes(compile_for_cuda(source, report=True)) == 0


def test_fields_that_stay_in_memory_give_the_same_chain(kernel_device, monkeypatch):
    monkeypatch.setattr(gpu, "dense_gpu_shape", lambda *_: (32, 0))
    check_replay(kernel_device, True, True, WIDTHS[5], exact=False)


@layouts
def test_so_do_launches_of_one_sweep_and_a_few_replicas(kernel_device, monkeypatch, dense):
    launches, launch = [], KernelChains._anneal
    monkeypatch.setattr(tuning, "LONGEST_GPU_LAUNCH", 0)
    monkeypatch.setattr(gpu, "groups_at_once", lambda *_: 4)
    monkeypatch.setattr(
        KernelChains,
        "_anneal",
        lambda c, p, s, count: launches.append(count) or launch(c, p, s, count),
    )
    check_replay(kernel_device, dense, True, WIDTHS[0], exact=False)
    assert max(launches) == 1


@layouts
def test_the_default_replicas_fill_a_large_card(opencl, monkeypatch, dense):
    chains = KernelChains(make_encoding(77, dense, WIDTHS[0])[0], opencl, gpu_shape=True)
    monkeypatch.setattr(opencl, "compute_units", 132)
    assert chains.natural_replicas() * chains._group_size > 0.95 * 132 * 1024


@pytest.fixture
def both(opencl, monkeypatch, tmp_path):
    """Makes "auto" find a GPU and a CPU. Returns the GPU, which has a queue of its own."""
    if opencl.is_gpu:
        pytest.skip("the first OpenCL device is a GPU")
    card = OpenCLDevice("opencl:9", opencl.handle)
    card.is_gpu, card.max_group_size = True, 16
    monkeypatch.setattr(devices, "get_device", lambda name: card if name == "auto" else name)
    monkeypatch.setattr(devices, "cpu_first", lambda name: opencl)
    monkeypatch.setattr(devices, "_path", lambda: tmp_path / "cache" / "devices.json")
    monkeypatch.setattr(devices, "_unwritten", {})
    return card


@pytest.mark.parametrize("cache", ["missing", "damaged", "read-only"])
def test_auto_measures_once_and_takes_the_faster(both, opencl, tmp_path, cache):
    if cache == "damaged":
        devices._path().parent.mkdir()
        devices._path().write_text('{"work": [')
    if cache == "read-only":
        (tmp_path / "cache").touch()
    trials = []

    def trial(budget, device):
        """The GPU takes a second to start, and then a tenth of the time for a sweep."""
        trials.append(device)
        fixed, each = (1, 0.001) if device.is_gpu else (0, 0.01)
        timings = {"anneal": each * budget.sweeps}
        return SimpleNamespace(
            stop_reason="sweeps", seconds=fixed + timings["anneal"], timings=timings
        )

    def choose(n, sweeps, wanted="auto"):
        problem = anneal.maxcut(random_graph(n, 3 * n))
        return devices.faster_device(problem, None, Budget(sweeps=sweeps), wanted, trial)

    assert (choose(500, 100), choose(500, 120), choose(505, 100)) == (opencl, "auto", opencl)
    assert choose(5000, 1, both) is both
    assert len(trials) == 4
    choose(5000, 1)
    assert len(trials) == 8
    assert bool(devices._read()) == (cache != "read-only")


def test_a_solve_measures_with_its_own_problem(both, opencl):
    result = anneal.solve(anneal.maxcut(random_graph(300, 900)), sweeps=5)
    (seconds,) = devices._read().values()
    assert min(seconds["cpu"] + seconds["gpu"]) > 0
    assert (result.sweeps, result.device) == (5, str(opencl))


def test_a_gpu_anneals_beside_the_race(both, opencl, monkeypatch):
    def idle(shared, pace):
        while True:
            yield shared.nothing_new()

    problem = anneal.maxcut(random_graph(300, 900))
    target = anneal.solve(problem, sweeps=10, device=opencl).value
    monkeypatch.setitem(method.SEARCHES, "annealing", idle)
    result = anneal.solve(problem, 30, target, replicas=2, algorithm="annealing")
    assert (result.stop_reason, result.device) == ("target", f"{opencl} and {both}")
    assert result.value == problem.value(result.state) >= target


def test_a_gpu_by_name_only_anneals(both):
    problem = anneal.maxcut(random_graph(300, 900))
    assert anneal.solve(problem, time_limit=0.01, device=both).device == str(both)
    with pytest.raises(ValueError, match="needs OpenCL on a CPU"):
        anneal.solve(problem, device=both, algorithm="tabu")
