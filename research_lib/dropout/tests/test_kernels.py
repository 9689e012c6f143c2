"""Every kernel against the definition, in every launch shape."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from research_lib import dropout
from research_lib.compute.source import assemble
from research_lib.dropout import launch

from .helpers import DTYPES, assert_same_bits, awkward, expected, numbers

dtypes = pytest.mark.parametrize("dtype", DTYPES)
keys = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 2**64 - 1),
        "step": st.integers(0, 2**32 - 1),
        "stream": st.integers(0, 2**32 - 1),
        "offset": st.integers(0, 16) | st.integers(0, 2**63 - 1),
    }
)
counts = st.integers(0, 300) | st.integers(2000, 5000)


@given(counts, st.floats(0, 1), keys, st.sampled_from(DTYPES))
def test_numpy_follows_the_definition(count, p, key, dtype):
    x = awkward(count, dtype)
    assert_same_bits(dropout.forward(x, p, device="numpy", **key), expected(x, p, **key))
    assert np.array_equal(dropout.mask(count, p, **key), expected(np.ones(count), p, **key) != 0)


@dtypes
@given(count=counts, p=st.floats(0, 1), key=keys, tuned=st.booleans())
def test_kernels_follow_the_definition(shaped, dtype, count, p, key, tuned):
    x = awkward(count, dtype)
    y = dropout.forward(x, p, device=shaped, tuned=tuned, **key)
    assert_same_bits(y, expected(x, p, **key))


@pytest.mark.parametrize("offset", [0, 3])
def test_work_items_meet_without_gap_or_overlap(shaped, offset):
    for extra in -8, -3, 0, 1, 131:
        x = awkward(2 * launch.SPAN * 8 + extra)
        wanted = expected(x, 0.3, offset=offset)
        assert_same_bits(dropout.forward(x, 0.3, device=shaped, offset=offset, out=x), wanted)


@dtypes
def test_results_large_enough_to_be_streamed(kernel_device, dtype):
    """The offset 3 takes the vectors off whole cache lines, so there they must not stream."""
    rows = launch.STREAM_BYTES // np.dtype(dtype).itemsize // 999 + 1
    x, bias = np.tile(awkward(999, dtype), (rows, 1)), awkward(999, dtype, seed=1)
    kept = dropout.mask(x.size + 16, 0.5)
    for offset, fused in (0, False), (3, False), (16, True):
        if fused:
            y = dropout.bias_relu_forward(x, bias, 0.5, device=kernel_device, offset=offset)
        else:
            y = dropout.forward(x, 0.5, device=kernel_device, offset=offset)
        with np.errstate(all="ignore"):
            row = 2 * (np.where(x[0] + bias <= 0, 0, x[0] + bias) if fused else x[0])
        wanted = np.where(kept[offset:][: x.size].reshape(x.shape), row, 0)
        assert_same_bits(y, wanted)


@pytest.mark.parametrize("size", [1, 32, 96])
def test_the_size_of_a_work_group_does_not_matter(kernel_device, monkeypatch, size):
    monkeypatch.setattr(kernel_device, "is_gpu", True)
    monkeypatch.setattr(kernel_device, "max_group_size", size)
    x = awkward(3001)
    assert_same_bits(dropout.forward(x, 0.3, device=kernel_device), expected(x, 0.3))


def check_last_bit(device, tuned=True):
    ones = np.ones(4096, np.float32)
    for index in range(0, 4096, 137):
        number = numbers(1, offset=index)[0]
        for threshold, kept in (number, True), (number + 1, False):
            y = dropout.forward(ones, threshold / 2**32, device=device, tuned=tuned)
            assert (y[index] != 0) == kept


def test_the_last_bit_of_p_counts_in_numpy():
    check_last_bit("numpy")


@pytest.mark.parametrize("tuned", [False, True])
def test_the_last_bit_of_p_counts_in_kernels(shaped, tuned):
    check_last_bit(shaped, tuned)


@pytest.mark.parametrize("edge", [2**31, 2**32, 2**35, 2**63 - 1])
def test_indices_past_32_bits(shaped, edge):
    x = np.ones(6000, np.float32)
    for offset in edge - 3000, edge - 2997:
        y = dropout.forward(x, 0.5, device=shaped, offset=offset)
        assert_same_bits(y, expected(x, 0.5, offset=offset))
    assert not np.array_equal(y[3000:], expected(x[3000:], 0.5, offset=3))


@pytest.mark.gpu
@pytest.mark.parametrize("kernel_device", ["cuda"], indirect=True)
@pytest.mark.parametrize("tuned", [False, True])
def test_an_array_of_more_than_2_to_the_32_values(kernel_device, need_module, tuned):
    cupy = need_module("cupy")
    try:
        x = cupy.empty(2**32 + 5003, np.float32)
    except MemoryError:
        pytest.skip("this GPU has less than 17 GB free")
    starts, ones = (0, 2**31 - 5000, x.size - 10_000), np.ones(10_000, np.float32)
    for start in starts:
        x[start : start + ones.size].set(ones)
    dropout.forward(x, 0.5, out=x, tuned=tuned)
    for start in starts:
        assert_same_bits(x[start : start + ones.size], expected(ones, 0.5, offset=start))
    del x
    cupy.get_default_memory_pool().free_all_blocks()


@dtypes
@given(
    rows=st.integers(0, 70),
    columns=st.integers(0, 40) | st.sampled_from([64, 127, 128, 257]),
    p=st.floats(0, 1),
    key=keys,
)
def test_fused_forward(shaped, dtype, rows, columns, p, key):
    x, bias = awkward((rows, columns), dtype), awkward(columns, dtype, seed=1)
    for device in shaped, "numpy":
        y = dropout.bias_relu_forward(x, bias, p, device=device, **key)
        assert_same_bits(y, expected(x, p, bias, **key))


def test_the_bias_stays_in_step_across_ties_and_work_items(shaped):
    x, bias = awkward((7, 1000, 37)), np.linspace(-1, 1, 37, dtype=np.float32)
    assert (numbers(x.size) >> 16 == 2**15).any()
    assert_same_bits(dropout.bias_relu_forward(x, bias, 0.5, device=shaped), expected(x, 0.5, bias))


@dtypes
@pytest.mark.parametrize(
    "shape", [(5,), (1, 1), (64, 16), (65, 33), (3, 2, 2100), (4099, 18), (0, 4), (4, 0)]
)
def test_fused_backward(shaped, dtype, shape):
    y, dy = awkward(shape, dtype), np.random.default_rng(1).normal(size=shape).astype(dtype)
    dy[y <= 0] = np.nan  # must not get through
    wanted = np.where(y <= 0, 0, dy * dtype(1 / 0.7))
    dx, dbias = dropout.bias_relu_backward(dy, y, 0.3, device="numpy")
    assert_same_bits(dx, wanted)
    exact = [math.fsum(wanted[..., column].flat) for column in range(shape[-1])]
    np.testing.assert_allclose(dbias, exact, rtol=0, atol=1000 * np.finfo(dtype).eps)
    on_device = shaped.upload(dy)
    for results in (
        dropout.bias_relu_backward(dy, y, 0.3, device=shaped),
        dropout.bias_relu_backward(on_device, shaped.upload(y), 0.3, out=on_device),
    ):
        assert_same_bits(results[0], wanted)
        assert_same_bits(results[1], dbias)


def test_fused_gradients_match_finite_differences(device):
    rng = np.random.default_rng(0)
    x, bias, dy = rng.normal(size=(4, 5)), rng.normal(size=5), rng.normal(size=(4, 5))

    def run():
        return dropout.bias_relu_forward(x, bias, 0.4, seed=3, device=device)

    y = run()
    gradients = dropout.bias_relu_backward(dy, y, 0.4, device)
    for values, gradient in zip((x, bias), gradients, strict=True):
        assert gradient.any()
        for index in np.ndindex(values.shape):
            values[index] += 1e-6
            assert ((run() - y) * dy).sum() / 1e-6 == pytest.approx(gradient[index], abs=1e-7)
            values[index] -= 1e-6


def check_every_kernel(device, dtypes=DTYPES):
    """Sizes end inside a vector, and the offset starts inside a block."""
    for dtype in dtypes:
        x, bias = awkward((67, 19), dtype), awkward(19, dtype, seed=1)
        tie = numbers(1, offset=300)[0] / 2**32
        for tuned, offset in itertools.product([False, True], [0, 5]):
            y = dropout.forward(x, tie, device=device, tuned=tuned, offset=offset)
            assert_same_bits(y, expected(x, tie, offset=offset))
        y = dropout.bias_relu_forward(x, bias, 0.3, device=device)
        assert_same_bits(y, expected(x, 0.3, bias))
        dy = np.random.default_rng(0).normal(size=x.shape).astype(dtype)
        results = (dropout.bias_relu_backward(dy, y, 0.3, where) for where in (device, "numpy"))
        for actual, wanted in zip(*results, strict=True):
            assert_same_bits(actual, wanted)
        layer = dropout.StoredMaskDropout(0.3, seed=0, device=device, rank=0)
        assert_same_bits(layer(x), expected(x, 0.3))
        assert_same_bits(layer.eval()(x), x)
        view = device.upload(x)[::-2, 1:]
        assert_same_bits(dropout.forward(view, 0.3), expected(x[::-2, 1:], 0.3))


@pytest.mark.parametrize("is_gpu", [False, True])
def test_no_race_and_no_overrun(under_oclgrind, is_gpu):
    complaints = under_oclgrind(f"""
        from research_lib.dropout.tests.test_kernels import check_every_kernel
        device = compute.get_device("opencl")
        device.is_gpu, device.max_group_size = {is_gpu}, 16
        check_every_kernel(device)
    """)
    assert complaints == ""


def test_a_cpu_with_only_avx2(opencl, run_python):
    from numpy._core._multiarray_umath import __cpu_features__

    if not __cpu_features__.get("AVX512F"):
        check_every_kernel(opencl, DTYPES[:1])  # this machine is one, or no x86 at all
        return
    code = """
        from research_lib import compute
        from research_lib.dropout.tests.test_kernels import DTYPES, check_every_kernel
        from research_lib.dropout import launch, operands
        launch.STREAM_BYTES = operands._LEAST_ALIGNED_BYTES = 0
        check_every_kernel(compute.get_device("opencl"), DTYPES[:1])
    """
    run_python(code, POCL_LLVM_CPU_NAME="haswell", POCL_KERNELLIB_NAME="avx2")


@pytest.mark.parametrize("path", sorted(launch.KERNELS.glob("*.cl")), ids=lambda path: path.name)
def test_nvrtc_compiles_every_kernel(compile_for_cuda, path):
    for size, fused in itertools.product([4, 8], [0, 1] if "mask.h" in path.read_text() else [0]):
        macros = {"BYTES": size, "FUSED": fused, "SPAN": launch.SPAN, "BAND": 64, "COLUMNS": 1}
        assert compile_for_cuda(assemble(path, 256, macros)).startswith(b"\x7fELF")
