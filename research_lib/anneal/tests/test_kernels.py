"""Each kernel against a slow replay of its chain, and against the Boltzmann distribution."""

import math

import numpy as np
import pytest
from scipy import sparse, stats

from research_lib import anneal, compute
from research_lib.anneal import tuning
from research_lib.anneal.encoding.arrays import LIMITS, Encoding
from research_lib.anneal.methods import KERNELS
from research_lib.anneal.methods.metropolis import gpu
from research_lib.anneal.methods.metropolis.chains import NumpyChains
from research_lib.anneal.methods.metropolis.kernel_chains import KernelChains
from research_lib.anneal.methods.metropolis.macros import kernel_macros
from research_lib.anneal.methods.metropolis.thresholds import TABLE_BITS, Rule, threshold_table
from research_lib.compute.source import assemble

from .helpers import all_states, encodings, quadratic, slow

# Bytes in a coupling and in a field, and the largest coupling.
WIDTHS = [(1, 1, 2), (1, 2, 30), (1, 2, 120), (1, 4, 120), (2, 2, 600), (2, 4, 32000)]
WIDTHS += [(4, 4, 10**7), (4, 8, 10**9), (8, 8, 10**15)]
layouts = pytest.mark.parametrize("dense", [True, False], ids=["dense", "sparse"])
shapes = pytest.mark.parametrize("gpu_shape", [False, True], ids=["cpu_shape", "gpu_shape"])


def each_width(*usual, among=WIDTHS):
    """Each takes a build, so only the `usual` ones are in the default run."""
    cases = [widths if widths in usual else slow(widths) for widths in among]
    return pytest.mark.parametrize("widths", cases, ids=str)


def make_encoding(n, dense, widths, uniform=None):
    coupling_bytes, field_bytes, largest = widths
    random = np.random.default_rng(n)
    upper = random.integers(-largest, largest + 1, (n, n)) * (random.random((n, n)) < 20 / n)
    matrix = (np.triu(upper, 1) + np.triu(upper, 1).T).astype(f"i{coupling_bytes}")
    if uniform:
        matrix[matrix != 0] = uniform
    matrix[3] = matrix[:, 3] = 0
    bias = random.integers(-largest, largest + 1, n).astype(f"i{field_bytes}")
    assert np.abs(matrix).sum(axis=1).max() + largest < LIMITS[bias.dtype]
    couplings = np.pad(matrix, (0, -n % 32)) if dense else sparse.csr_array(matrix)
    stiffness = np.abs(matrix).sum(axis=1)
    encoding = Encoding(
        couplings=couplings, bias=bias, stiffness=stiffness, largest=largest, unit=1.0, noise=0.0
    )
    return encoding, matrix.astype(np.int64)


def replay(matrix, bias, state, order, temperatures, seed, replica, dense, exact=True):
    """One replica's chain, a proposal at a time, with every field summed afresh."""
    ranks, x = np.random.default_rng(0).permutation(8192), state.astype(np.int64)
    best = x.copy()

    def energy(x):
        return int(bias @ x + x @ matrix @ x // 2)

    for sweep, temperature in enumerate(temperatures):
        key = compute.philox([sweep, 0, replica if dense else replica // 32, 0], seed).tolist()
        own = compute.philox([[sweep, 0, replica, 1 + step] for step in range(len(x))], seed)
        for step, i in enumerate(order):
            run, lane = (
                (step, replica % 32) if not dense else (step, 0) if exact else divmod(step, 32)
            )
            bits = (run ^ key[0]) * 0x9E3779B1 % 2**32
            slot = (bits ^ bits >> 15 ^ key[1]) * 0x85EBCA6B % 2**32 >> 32 - TABLE_BITS
            u = (ranks[(slot + lane) % 8192] + (own[step, 0] + 0.5) / 2**32) / 7936
            if not exact and not dense and u < 1:  # the end of its interval
                u = math.ceil(u * 7936) / 7936 - 1e-12
            threshold = float(temperature) * (-math.log(u) if u < 1 else -1e30)
            if int((1 - 2 * x[i]) * (bias[i] + matrix[i] @ x)) < threshold:
                x[i] ^= 1
        if energy(x) < energy(best):
            best = x.copy()
    return x, best, energy(best)


def check_replay(device, dense, gpu_shape, widths, n=77, replicas=35, uniform=None, exact=True):
    encoding, matrix = make_encoding(n, dense, widths, uniform)
    chains = KernelChains(encoding, device, gpu_shape, rule=Rule(exact, exact))
    starts = np.random.default_rng(1).random((replicas, n)) < 0.5
    temperatures = (np.array([1e3, 2, 2, 0.5, 0, 0, 1.5]) * widths[2]).astype(np.float32)
    seed = 2**63 + 5
    chains.start(starts, seed)
    chains.run(temperatures[:2])
    energies = chains.run(temperatures[2:])
    order = range(n) if dense else chains.order
    for k in {0, replicas // 2, replicas - 1}:
        bias = encoding.bias.astype(np.int64)
        kind = dense, exact or (gpu_shape and not dense)  # that kernel has no shortcut
        last, best, lowest = replay(matrix, bias, starts[k], order, temperatures, seed, k, *kind)
        assert np.array_equal(chains.states(best=False)[k], last)
        assert np.array_equal(chains.states(best=True)[k], best)
        assert energies[k] == lowest


@layouts
@shapes
@each_width(WIDTHS[0], WIDTHS[5])
def test_kernel_runs_exactly_the_sequential_chain(kernel_device, dense, gpu_shape, widths):
    check_replay(kernel_device, dense, gpu_shape, widths, exact=False)


@layouts
@shapes
@each_width(WIDTHS[0], WIDTHS[8], among=[WIDTHS[0], WIDTHS[5], WIDTHS[8]])
def test_so_does_the_kernel_for_sampling(kernel_device, dense, gpu_shape, widths):
    check_replay(kernel_device, dense, gpu_shape, widths)


@layouts
@shapes
@pytest.mark.parametrize("n", [600, 2100])
@pytest.mark.slow
def test_more_variables_than_work_items(kernel_device, dense, gpu_shape, n):
    check_replay(kernel_device, dense, gpu_shape, WIDTHS[0], n, replicas=2)


@pytest.mark.parametrize("cache_bytes", [1, 77 * 8, 77 * 16])
def test_fewer_lanes_and_prefetching_change_nothing(opencl, monkeypatch, cache_bytes):
    monkeypatch.setattr(tuning, "CACHE_BYTES", cache_bytes)
    check_replay(opencl, False, False, WIDTHS[0])


@pytest.mark.parametrize("value", [slow(-2), -1, slow(1), 2, 3])
@each_width(WIDTHS[0], among=WIDTHS[:2])
def test_equal_couplings_take_a_shortcut_to_the_same_chain(opencl, widths, value):
    check_replay(opencl, False, False, widths, uniform=value, exact=False)


@layouts
@shapes
def test_rare_flips_are_as_rare_as_they_should_be(kernel_device, dense, gpu_shape):
    """Spins in fields of 8 to 13 times the temperature: probabilities from 3e-4 to 2e-6."""
    device, n, sweeps = kernel_device, 1024, 1000
    couplings = np.zeros((n, n), np.int16)
    bias = np.linspace(8000, 13000, n).astype(np.int16)
    couplings = couplings if dense else sparse.csr_array(couplings)
    encoding = Encoding(couplings=couplings, bias=bias, stiffness=bias, largest=1, unit=1, noise=0)
    chains = KernelChains(encoding, device, gpu_shape)
    chains.start(np.zeros((32, n), bool), seed=5)
    excited = np.zeros(n)
    for _ in range(sweeps):
        chains.run(np.float32([1000]))
        excited += chains.states(best=False).sum(axis=0)
    expected = 32 * sweeps / (1 + np.exp(bias / 1000))
    for found, wanted in zip(
        excited.reshape(4, -1).sum(1), expected.reshape(4, -1).sum(1), strict=True
    ):
        assert abs(found - wanted) < 4 * wanted**0.5
    assert wanted > 16  # so that none at all would fail


@pytest.mark.parametrize("rule", [Rule(), Rule(skips=False), Rule(skips=False, gibbs=True)])
def test_the_table_holds_the_ends_of_equal_intervals(rule):
    highest, lowest, ranks = threshold_table(rule)[:-2].reshape(3, -1)[:, :8192].astype(float)
    used = np.argsort(ranks)[: rule.intervals]
    above = stats.logistic.sf if rule.gibbs else stats.expon.sf
    assert above(highest[used]) == pytest.approx(ranks[used] / len(used), rel=3e-6, abs=1e-16)
    assert above(lowest[used]) == pytest.approx((ranks[used] + 1) / len(used), rel=3e-6)


def check_culling(device, gpu_shape, replicas=64):
    encoding, matrix = make_encoding(77, False, WIDTHS[0])
    chains = KernelChains(encoding, device, gpu_shape)
    states = np.random.default_rng(2).random((replicas, 77)) < 0.5

    def energies(states):
        return states @ encoding.bias.astype(float) + quadratic(matrix, states) / 2

    temperatures = np.float32([3, 1])
    chains.start(states, seed=0)
    lowest = chains.run(temperatures, culls=np.array([True, False]))
    culled_states = chains.states(best=False)
    assert np.array_equal(lowest, energies(chains.states(best=True)))

    for replicas in states.reshape(-1, 32, 77):
        ranking = np.argsort(energies(replicas), kind="stable")
        replicas[ranking[[-1, -2]]] = replicas[ranking[:2]]
    chains.start(states, seed=0)
    chains.run(temperatures)
    assert np.array_equal(culled_states, chains.states(best=False))


@shapes
def test_culling_copies_the_best_of_each_32_over_its_worst(kernel_device, gpu_shape):
    if kernel_device.is_gpu and not gpu_shape:
        pytest.skip("on a GPU the CPU shape has one lane, so its sets are of one")
    check_culling(kernel_device, gpu_shape)


def test_a_clique_takes_more_colours_than_one_mask_holds(kernel_device):
    clique = sparse.csr_array(1 - np.eye(70))
    assert sorted(gpu.colour(clique, kernel_device)) == list(range(70))


@pytest.mark.parametrize(
    ("dense", "gpu_shape"), [(True, True), slow(True, False), slow(False, True), slow(False, False)]
)
def test_no_race_and_no_overrun(under_oclgrind, dense, gpu_shape):
    complaints = under_oclgrind(f"""
        from research_lib.anneal.tests.test_kernels import WIDTHS, check_culling, check_replay
        device = compute.get_device("opencl")
        device.is_gpu, device.max_group_size = {gpu_shape}, 16
        for widths in WIDTHS[0], WIDTHS[5]:
            exact = widths == WIDTHS[5]
            check_replay(device, {dense}, {gpu_shape}, widths, n=45, replicas=2, exact=exact)
        if not {dense}:
            check_culling(device, {gpu_shape}, replicas=32)
    """)
    assert complaints == ""


ONLY_FOR_CPUS = {"first_try", "phases", "recombine", "reduce", "small", "tabu", "tile_cpu"}
FOR_CUDA = sorted(path for path in KERNELS.glob("*.cl") if path.stem not in ONLY_FOR_CPUS)


@pytest.mark.parametrize("path", FOR_CUDA, ids=lambda path: path.name)
@each_width(WIDTHS[1])
def test_nvrtc_compiles_every_kernel(compile_for_cuda, path, widths):
    macros = kernel_macros(make_encoding(77, True, widths)[0], lanes=1) | {"SHARE": 4}
    macros |= {"LONGEST_SWEEP": 8}
    macros |= {"RANDOM_ORDER": int(widths == WIDTHS[1]), "EXACT": int(widths in WIDTHS[1::2])}
    assert compile_for_cuda(assemble(path, 256, macros)).startswith(b"\x7fELF")


def check_boltzmann(make_chains, dense, scale):
    matrix = np.triu(np.random.default_rng(3).integers(-3, 4, (5, 5))) * scale
    matrix[0, 0] += scale != 1  # so that the scale is not divided out again
    encoding = next(encodings(anneal.qubo(matrix), dense))
    chains, temperature, replicas = make_chains(encoding), 2.5 * scale, 512
    chains.start(np.zeros((replicas, 5), bool), seed=1)
    counts = np.zeros(32)
    for _ in range(40):
        chains.run(np.full(12, temperature / encoding.unit, np.float32))
        counts += np.bincount(chains.states(best=False) @ (16, 8, 4, 2, 1), minlength=32)

    def fit(temperature):
        weights = np.exp(-quadratic(matrix, all_states(5)) / temperature)
        return stats.chisquare(counts, counts.sum() * weights / weights.sum()).pvalue

    assert fit(temperature) > 1e-3
    assert max(fit(0.93 * temperature), fit(1.07 * temperature)) < 1e-3


@layouts
@shapes
@pytest.mark.parametrize("scale", [1, 5000])
def test_kernel_samples_the_boltzmann_distribution(
    kernel_device, monkeypatch, dense, gpu_shape, scale
):
    if not kernel_device.is_gpu:  # which would step through every idle work-item
        monkeypatch.setattr(kernel_device, "max_group_size", 32)
    check_boltzmann(lambda encoding: KernelChains(encoding, kernel_device, gpu_shape), dense, scale)


@layouts
def test_numpy_annealer_samples_the_boltzmann_distribution(dense):
    check_boltzmann(NumpyChains, dense, 1)
