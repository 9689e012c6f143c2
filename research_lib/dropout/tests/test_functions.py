"""What goes in and what comes out: kinds, layouts, edge values and mistakes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from research_lib import dropout
from research_lib.dropout import functions, launch

from .helpers import DTYPES, assert_same_bits, awkward, expected

VIEWS = {
    "whole": lambda a: a,
    "channels last": lambda a: a.transpose((0, 3, 1, 2)),
    "transposed": lambda a: a.T,
    "stepped": lambda a: a[:, ::2, 1:, ::3],
    "reversed": lambda a: a[::-1, :, ::-1],
    "later rows": lambda a: a[1:],
    "one value": lambda a: a[1, 2, 3, 4:5],
}
views = pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
SHAPE = (3, 5, 23, 21)


@pytest.fixture(params=["numpy", "host", "resident"])
def place(request, kernel_device):
    """Puts an array where it is to be tested, and names the device to ask for."""
    if request.param == "resident":
        return kernel_device.upload, "auto"
    return np.copy, kernel_device if request.param == "host" else "numpy"


def test_the_mask_never_changes():
    """Saved runs depend on it. Random123 gives 6627e8d5 e169c58d bc57ac4c 9b00dbd8 for zeros."""
    halves = [0xE8D5, 0x6627, 0xC58D, 0xE169, 0xAC4C, 0xBC57, 0xDBD8, 0x9B00]
    for p in 0.5, 0.7, 0.8, 0.9:
        assert dropout.mask(8, p).tolist() == [half / 2**16 > p for half in halves]


@views
def test_layout_does_not_matter(place, view):
    put, device = place
    host = awkward(SHAPE)
    x = put(host)
    for function in dropout.forward, dropout.backward:
        y = function(view(x), 0.4, 7, 2, device)
        assert type(y) is type(x)
        assert_same_bits(y, expected(view(host), 0.4, seed=7, step=2))
    assert_same_bits(x, host)


@views
@pytest.mark.parametrize("in_place", [False, True])
def test_out_may_be_a_view_and_nothing_around_it_changes(place, view, in_place):
    put, device = place
    source, wanted = awkward(SHAPE, np.float64), awkward(SHAPE, np.float64, seed=1)
    whole = put(wanted)
    out = view(whole)
    x = view(whole) if in_place else put(view(source))
    assert dropout.forward(x, 0.4, device=device, out=out) is out
    view(wanted)[...] = expected(view(wanted if in_place else source), 0.4)
    assert_same_bits(whole, wanted)


@pytest.mark.parametrize(("source", "target"), [(0, 3), (3, 0)])
def test_out_may_overlap_the_input(place, source, target):
    put, device = place
    host = awkward(100_003)
    both = put(host)
    dropout.forward(both[source:][:100_000], 0.4, device=device, out=both[target:][:100_000])
    host[target:][:100_000] = expected(host[source:][:100_000], 0.4)
    assert_same_bits(both, host)


def test_fused_out_may_hold_another_input(place):
    put, device = place
    host = awkward((90, 40))
    x = put(host)
    y = dropout.bias_relu_forward(x, x[0], 0.4, device=device, out=x)
    wanted = expected(host, 0.4, host[0])
    assert_same_bits(y, wanted)
    dx, _ = dropout.bias_relu_backward(put(np.ones_like(host)), y, 0.5, device, out=y)
    assert_same_bits(dx, np.where(wanted <= 0, 0, np.float32(2)))


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,) * 20])
def test_empty_and_single_values(place, shape):
    put, device = place
    x = np.full(shape, 3, np.float32)
    assert_same_bits(dropout.forward(put(x), 0.25, device=device), expected(x, 0.25))


def test_odd_host_arrays(device):
    misaligned = np.zeros(4 * 500 + 1, np.uint8)[1:].view(np.float32)
    misaligned[:] = awkward(500)
    read_only = np.frombuffer(awkward(500).tobytes(), np.float32)
    for x in misaligned, read_only, np.broadcast_to(awkward(50), (9, 50)), [1.0, 2.0], 3.0:
        assert_same_bits(dropout.forward(x, 0.3, device=device), expected(np.array(x), 0.3))


@pytest.mark.parametrize("dtype", DTYPES)
def test_p_of_0_and_1_are_exact(device, dtype):
    x = awkward(2**19, dtype)  # long enough to hold the lowest and the highest high half
    assert_same_bits(dropout.forward(x, 0, device=device), x)
    assert_same_bits(dropout.forward(x, 1, device=device), np.zeros_like(x))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_dropped_nan_or_infinity_is_zero(device, value):
    x = np.full(5000, value, np.float32)
    wanted = np.where(dropout.mask(5000, 0.5), x, 0)
    assert_same_bits(dropout.forward(x, 0.5, device=device), wanted)


def test_shards_with_offsets_make_the_whole(device):
    x = awkward((10, 333))
    shards = [dropout.forward(x[k : k + 5], 0.3, device=device, offset=333 * k) for k in (0, 5)]
    assert_same_bits(np.vstack(shards), expected(x, 0.3))


def test_a_host_array_may_be_larger_than_the_device_allows(shaped, monkeypatch):
    monkeypatch.setattr(functions, "_PIECE_BYTES", 10_000)
    monkeypatch.setattr(shaped, "max_array_bytes", 40_000)
    x = awkward((7, 3001))
    wanted = expected(x, 0.3, offset=5)
    assert_same_bits(dropout.forward(x, 0.3, device=shaped, offset=5), wanted)
    assert_same_bits(dropout.forward(x, 0.3, device=shaped, offset=5, out=x), wanted)


def test_threads_do_not_mix_their_arguments(device):
    x = awkward(20_000)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda step: dropout.forward(x, 0.3, 0, step, device), range(24))
    for step, y in enumerate(results):
        assert_same_bits(y, expected(x, 0.3, step=step))


def test_ctrl_c_leaves_no_kernel_running_in_freed_memory(opencl, monkeypatch):
    real = launch.drop

    def interrupted(*arguments):
        real(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(launch, "drop", interrupted)
    x = np.ones(2**22, np.float32)
    with pytest.raises(KeyboardInterrupt):
        dropout.forward(x, 1, device=opencl, out=x)
    assert x[-1] == (1 if opencl.is_gpu else 0)  # a GPU works on a copy


@pytest.mark.parametrize("out_of_order", [False, True])
def test_arrays_in_the_callers_own_context_and_queue(opencl, need_module, out_of_order):
    cl, tools = need_module("pyopencl"), need_module("pyopencl.tools")
    order = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE * out_of_order
    queue = cl.CommandQueue(cl.Context([opencl.queue.device]), properties=order)
    pool, host = tools.MemoryPool(tools.ImmediateAllocator(queue)), awkward((500, 400))
    x = cl.array.to_device(queue, np.zeros_like(host), allocator=pool)
    gate = cl.UserEvent(queue.context)
    x.add_event(cl.enqueue_copy(queue, x.data, host, is_blocking=False, wait_for=[gate]))
    try:
        y = dropout.forward(x, 0.3, device="opencl")
        z = dropout.forward(y.T, 0.3, step=1)
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert (z.queue, z.allocator) == (queue, pool)
    assert_same_bits(z, expected(expected(host, 0.3).T, 0.3, step=1))
    dropout.forward(x, 0.3, out=y)
    assert_same_bits(y, expected(host, 0.3))
    with pytest.raises(ValueError, match="same OpenCL queue"):
        dropout.forward(x, 0.3, out=opencl.upload(host))
    with pytest.raises(ValueError, match="no queue"):
        dropout.forward(x.with_queue(None), 0.3)


X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        *[({"p": p}, "p, the chance") for p in (-0.1, 1.01, np.nan, "0.5", None, True, X, 10**400)],
        *[({"seed": seed}, "seed must be a whole number") for seed in (-1, 2**64, 1.5, None)],
        ({"step": 2**32}, r"step must be .* 2\*\*32 - 1"),
        ({"stream": -1}, "stream must be"),
        ({"offset": 2**63}, "offset must be"),
        *[({"x": X.astype(t)}, "float32 or float64, not") for t in ("f2", "i4", "?", "c8", ">f4")],
        ({"x": "text"}, "NumPy, pyopencl or CuPy array, not str"),
        ({"x": np.ma.array(X)}, "MaskedArray"),
        ({"out": X.T}, r"out has shape \(3, 2\), but x has \(2, 3\)"),
        ({"out": X.astype(float)}, "out is float64, but x is float32"),
        ({"out": X.tolist()}, "out must be an array"),
        ({"out": np.broadcast_to(X[0], (2, 3))}, "read-only"),
        ({"out": np.lib.stride_tricks.as_strided(X, strides=(0, 4))}, "share their memory"),
        ({"device": "gpu"}, "device must be"),
    ],
)
def test_bad_input(change, cause):
    with pytest.raises(ValueError, match=cause):
        dropout.forward(**{"x": X, "p": 0.5, "device": "numpy"} | change)


@pytest.mark.parametrize(
    ("function", "first", "second", "cause"),
    [
        (dropout.bias_relu_forward, X, X[:, 0], r"\(2,\) and \(2, 3\)"),
        (dropout.bias_relu_forward, X, X, "last axis"),
        (dropout.bias_relu_forward, X[0, 0], X[0, 0], "last axis"),
        (dropout.bias_relu_forward, X, np.ones(3), "bias is float64"),
        (dropout.bias_relu_backward, X, X.T, "y has shape"),
        (dropout.bias_relu_backward, X[0, 0], X[0, 0], "at least one axis"),
    ],
)
def test_bad_fused_input(function, first, second, cause):
    with pytest.raises(ValueError, match=cause):
        function(first, second, 0.5, device="numpy")


def test_arrays_are_never_moved_silently(kernel_device):
    x = kernel_device.upload(X)
    with pytest.raises(ValueError, match="stays there"):
        dropout.forward(x, 0.5, device="numpy")
    with pytest.raises(ValueError, match="bias is on the host"):
        dropout.bias_relu_forward(x, X[0], 0.5)
    with pytest.raises(ValueError, match="but x is on the host"):
        dropout.forward(X, 0.5, out=x)


def test_a_device_without_float64_says_so(kernel_device, monkeypatch):
    monkeypatch.setattr(kernel_device, "has_float64", False)
    with pytest.raises(ValueError, match="has no float64: use float32"):
        dropout.forward(np.ones(3), 0.5, device=kernel_device)
    assert_same_bits(dropout.forward(X, 0.5, device=kernel_device), expected(X, 0.5))


def test_numpy_alone_is_enough(run_python):
    code = """
        from research_lib import dropout
        print(dropout.Dropout(0.5, seed=0, device="numpy", rank=0)([1.0, 1.0]))
        try:
            dropout.TorchDropout
        except ImportError as error:
            print(error)
    """
    out = run_python(code, hidden=["pyopencl", "cupy", "torch", "mpi4py"]).stdout
    assert out.startswith("[2. 0.]")
    assert ".[torch]" in out
