"""Dense matrices that are larger than a device's largest buffer."""

import numpy as np
import pytest

from research_lib import anneal, compute
from research_lib.anneal.encoding.arrays import aligned_zeros
from research_lib.anneal.methods.metropolis.kernel_chains import KERNELS, kernel_macros
from research_lib.anneal.methods.metropolis.row_blocks import RowBlocks
from research_lib.compute.source import assemble

from .helpers import slow, whole_matrix
from .test_kernels import WIDTHS, make_encoding, shapes

MATRIX, BYTES = whole_matrix(600), 2 * 608**2


@pytest.fixture
def limit_buffers(opencl, need_module, monkeypatch):
    """Shrinks the limit that the device reports, and fails any buffer that is larger."""
    cl = need_module("pyopencl")

    def limit(most):
        sizes = []

        class Guarded(cl.Buffer):
            def __init__(self, *arguments, **options):
                super().__init__(*arguments, **options)
                assert self.size <= most
                sizes.append(self.size)

        monkeypatch.setattr(cl, "Buffer", Guarded)
        monkeypatch.setattr(opencl, "max_array_bytes", most)
        return sizes

    return limit


def outcome(device, **options):
    result = anneal.solve(anneal.qubo(MATRIX), sweeps=5, replicas=4, device=device, **options)
    assert result.value == result.state @ MATRIX @ result.state
    return result.states.tolist(), result.final_states.tolist()


@shapes
@pytest.mark.parametrize(
    ("most", "tempering"), [(BYTES, False), (BYTES - 1, False), (BYTES // 5, 2)]
)
def test_blocks_change_no_result(opencl, limit_buffers, monkeypatch, gpu_shape, most, tempering):
    monkeypatch.setattr(opencl, "is_gpu", gpu_shape)
    expected = outcome(opencl, tempering=tempering)
    sizes = limit_buffers(most)
    assert outcome(opencl, tempering=tempering) == expected
    assert sum(sizes) > BYTES
    assert (BYTES in sizes) == (most == BYTES)


def test_a_cpu_copies_no_block(opencl, limit_buffers):
    if opencl.is_gpu:
        pytest.skip("a GPU needs its own copy")
    limit_buffers(BYTES // 3)
    matrix = aligned_zeros((608, 608), np.dtype("i2"))
    blocks = RowBlocks(opencl, matrix).arguments
    assert len(blocks) == 4
    assert all(np.shares_memory(block.data.hostbuf, matrix) for block in blocks)


def test_a_gpu_with_too_little_memory_refuses_before_it_allocates(
    opencl, limit_buffers, monkeypatch
):
    monkeypatch.setattr(opencl, "is_gpu", True)
    monkeypatch.setattr(opencl, "memory_bytes", BYTES - 1)
    sizes = limit_buffers(BYTES // 4)
    with pytest.raises(compute.DeviceUnavailableError, match=f"take {BYTES:,} bytes, and opencl"):
        outcome(opencl)
    assert sum(sizes) < BYTES // 4


def test_a_kernel_takes_a_hundred_blocks_and_no_more(opencl, limit_buffers):
    matrix = np.zeros((3200, 32), np.int8)
    limit_buffers(32 * 32)
    assert len(RowBlocks(opencl, matrix).arguments) == 100
    limit_buffers(32 * 32 - 1)
    with pytest.raises(compute.DeviceUnavailableError, match="100 buffers"):
        RowBlocks(opencl, matrix)


@pytest.mark.parametrize("gpu_shape", [False, slow(True)], ids=["cpu_shape", "gpu_shape"])
def test_no_block_is_overrun(under_oclgrind, gpu_shape):
    complaints = under_oclgrind(f"""
        from research_lib.anneal.tests.test_kernels import WIDTHS, check_replay
        device = compute.get_device("opencl")
        device.is_gpu, device.max_group_size = {gpu_shape}, 16
        # Only the matrix is held to the limit: 64 rows of 128 bytes, in blocks of 24, 24 and 16.
        device.max_array_bytes, device._check_fits = 24 * 128, lambda size: None
        check_replay(device, True, {gpu_shape}, WIDTHS[5], n=60, replicas=2)
    """)
    assert complaints == ""


def test_nvrtc_compiles_the_kernel_with_blocks(opencl, limit_buffers, compile_for_cuda):
    encoding, _ = make_encoding(77, True, WIDTHS[0])
    limit_buffers(96 * 32)
    macros = kernel_macros(encoding, lanes=1) | RowBlocks(opencl, encoding.couplings).macros
    source = assemble(KERNELS / "dense_gpu.cl", 256, macros | {"SHARE": 4})
    assert "BLOCKS 3" in source
    assert compile_for_cuda(source).startswith(b"\x7fELF")
