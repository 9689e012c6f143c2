import numpy as np
import pytest

from research_lib import compute
from research_lib.compute.source import KERNELS, assemble

REVERSE = """
KERNEL reverse(GLOBAL int *values) {
    SHARED int copy[GROUP_SIZE];
    copy[ITEM_ID] = values[GLOBAL_ID + SHIFT];
    WAIT;
    values[GLOBAL_ID] = copy[GROUP_SIZE - 1 - ITEM_ID];
}
"""


@pytest.fixture
def reverse(tmp_path):
    path = tmp_path / "a folder" / "reverse.cl"
    path.parent.mkdir()
    path.write_text(REVERSE)
    return path


def test_one_source_runs_on_each_back_end(kernel_device, reverse):
    values = kernel_device.upload(np.arange(8, dtype=np.int32))
    kernel_device.build(reverse, 4, SHIFT=0, WAIT="BARRIER()").kernel("reverse")(2, values)
    assert kernel_device.download(values).tolist() == [3, 2, 1, 0, 7, 6, 5, 4]


@pytest.mark.parametrize("method", ["upload", "share"])
@pytest.mark.parametrize("array", [np.arange(24).reshape(4, 6).T[::2], np.empty((0, 3), "i1")])
def test_arrays_arrive_in_c_order(kernel_device, method, array):
    on_device = getattr(kernel_device, method)(array)
    assert on_device.flags.c_contiguous
    assert np.array_equal(kernel_device.download(on_device), array)


def test_too_large_an_array_is_a_memory_error(kernel_device):
    with pytest.raises(MemoryError):
        kernel_device.empty(2**45, np.int8)


def test_a_card_that_is_not_there_does_not_fall_back(kernel_device):
    back_end = kernel_device.name.partition(":")[0]
    with pytest.raises(
        compute.DeviceUnavailableError, match=f"no {back_end}:99, only {back_end}:0"
    ):
        compute.get_device(f"{back_end}:99")


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match=r'"opencl".*not \'gpu\''):
        compute.get_device("gpu")


def test_with_only_numpy_auto_warns_once_and_names_fail(run_python):
    code = """
        import warnings, pytest
        from research_lib import compute
        warnings.simplefilter("always")
        assert compute.get_device().name == compute.get_device().name == "numpy"
        for name, extra in ("opencl", "pocl"), ("cuda", "cuda"):
            with pytest.raises(ValueError, match=f"pip install ...{extra}"):
                compute.get_device(name)
    """
    assert run_python(code, hidden=["pyopencl", "cupy"]).stderr.count("Only NumPy is left") == 1


def test_a_wrong_answer_fails_the_check(kernel_device, monkeypatch):
    monkeypatch.setattr(kernel_device, "download", lambda array: array.get() + 1)
    with pytest.raises(compute.DeviceUnavailableError, match="wrong answer"):
        compute.check_device(kernel_device)


def test_threads_that_start_together_get_one_device(kernel_device, run_python):
    run_python(f"""
        import threading
        from concurrent.futures import ThreadPoolExecutor
        from research_lib import compute
        if "opencl" in "{kernel_device.name}":
            import pyopencl as cl
            unchecked = cl.CommandQueue

            def make_queue(context):
                assert compute.opencl._FIRST_USE.locked()  # else only luck keeps the others out
                return unchecked(context)

            cl.CommandQueue = make_queue
        together = threading.Barrier(4)

        def first_use(_):
            together.wait()
            device = compute.get_device("{kernel_device.name}")
            return device, getattr(device, "queue", None)

        assert len(set(ThreadPoolExecutor(4).map(first_use, range(4)))) == 1
    """)


def test_compiled_kernels_are_kept_between_runs(kernel_device, run_python, tmp_path):
    def run_and_list_binaries():
        code = f"""
            from research_lib import compute
            compute.check_device(compute.get_device("{kernel_device.name}"))
        """
        run_python(code, XDG_CACHE_HOME=tmp_path, POCL_CACHE_DIR=tmp_path, CUPY_CACHE_DIR=tmp_path)
        binaries = (
            p for p in tmp_path.rglob("*") if p.suffix in (".so", ".cubin") or p.name == "binary"
        )
        return {path: path.stat().st_mtime_ns for path in binaries}

    first = run_and_list_binaries()
    if not first and kernel_device.is_gpu and kernel_device.name.startswith("opencl"):
        pytest.skip("this GPU's driver keeps its own cache")
    assert first
    assert run_and_list_binaries() == first


@pytest.mark.parametrize(
    ("shift", "wait", "complaint"),
    [(0, "BARRIER()", None), (0, "", "data race"), (1, "BARRIER()", "Invalid read")],
)
def test_oclgrind_sees_planted_faults(under_oclgrind, reverse, shift, wait, complaint):
    complaints = under_oclgrind(f"""
        import numpy as np
        device = compute.get_device("opencl")
        compute.check_device(device)
        program = device.build({str(reverse)!r}, 4, SHIFT={shift}, WAIT={wait!r})
        program.kernel("reverse")(1, device.upload(np.arange(4, dtype=np.int32)))
        device.synchronize()
    """)
    assert complaint in complaints if complaint else complaints == ""


def test_nvrtc_compiles_the_kernels_and_refuses_a_broken_one(compile_for_cuda, reverse):
    for path in KERNELS.glob("*.cl"):
        assert compile_for_cuda(assemble(path, 64, {})).startswith(b"\x7fELF")
    with pytest.raises(AssertionError, match="SHIFT"):
        compile_for_cuda(assemble(reverse, 4, {"WAIT": ""}))
