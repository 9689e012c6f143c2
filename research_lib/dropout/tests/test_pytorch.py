"""TorchDropout wherever nn.Dropout is used."""

import copy
import pickle
from itertools import product

import numpy as np
import pytest

from research_lib import dropout

from .helpers import assert_same_bits, awkward, expected, seeded


@pytest.fixture
def where(torch, kernel_device):
    if kernel_device.name.startswith("opencl"):
        return "cpu"
    return "cuda" if torch.cuda.is_available() else pytest.skip("this PyTorch has no CUDA")


@pytest.mark.parametrize("shape", [(), (0, 3), (70, 71)])
def test_it_gives_the_same_bits_as_numpy(torch, where, shape):
    x = awkward(shape)
    seed = seeded(torch, lambda: int(torch.randint(2**63 - 1, ())))()
    y = seeded(torch, dropout.TorchDropout(0.3, rank=2))(torch.tensor(x, device=where))
    assert y.device.type == where
    assert_same_bits(y.cpu().numpy(), expected(x, 0.3, seed=seed, stream=2 * 65536))


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")  # PyTorch's forward mode uses it
@pytest.mark.parametrize("inplace", [False, True])
def test_gradcheck(torch, where, inplace):
    layer = dropout.TorchDropout(0.4, inplace)
    function = seeded(torch, lambda x: layer(x.T * 2) ** 2)
    x = torch.randn(3, 5, dtype=torch.float64, device=where, requires_grad=True)
    assert torch.autograd.gradcheck(function, x, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_small_tensors_have_the_same_bits_where_the_high_halves_tie(torch, dtype):
    from research_lib.dropout import masks, torch_small

    seed = seeded(torch, lambda: int(torch.randint(2**63 - 1, ())))()
    highs = masks.Mask(0, seed, 0, 7 * 65536)._halves(np.arange(40, dtype=np.uint64)).ravel()
    ties = [(int(highs[k]) + share) / 65536 for k in (0, 13, 300) for share in (0, 0.5, 0.99)]
    for size, p in product([1, 7, 256, 321], [1e-12, 1, *ties]):
        x = awkward((size,)).astype(dtype)
        assert torch_small.drop(torch.tensor(x), p, False, 7) is not None
        y = seeded(torch, dropout.TorchDropout(p, rank=7))(torch.tensor(x))
        assert_same_bits(y.numpy(), expected(x, p, seed=seed, stream=7 * 65536))


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("name", ["float32", "float64", "bfloat16", "float16"])
def test_the_short_way_is_the_general_one_in_values_gradients_and_layouts(torch, name, inplace):
    def run(device, view):
        torch.manual_seed(0)
        x = torch.randn(6, 40).to(getattr(torch, name)).requires_grad_()
        y = dropout.TorchDropout(0.3, inplace, device=device)(view(x + 1))
        y.sum().backward()
        return y.tolist(), y.numel() and y.stride(), x.grad.tolist(), torch.rand(1).item()

    views = [lambda x: x, lambda x: x.T, lambda x: x[:, ::2], lambda x: x[:0], lambda x: x[1, 2]]
    for view in views + [lambda x: x.T[None].expand(2, 40, 6)] * (not inplace):
        assert run("auto", view) == run("numpy", view)


def test_without_numba_small_tensors_take_the_general_way(torch, run_python):
    code = """
        import torch
        from research_lib import dropout
        torch.manual_seed(0)
        print(dropout.TorchDropout()(torch.ones(40)).tolist())
    """
    torch.manual_seed(0)
    wanted = dropout.TorchDropout()(torch.ones(40)).tolist()
    assert run_python(code, hidden=["numba"]).stdout == f"{wanted}\n"
    assert run_python(code, NUMBA_DISABLE_JIT=1).stdout == f"{wanted}\n"


def test_a_tensor_of_zeros_that_has_no_memory(torch):
    x = torch.ones(6, requires_grad=True)
    [zeros] = torch.autograd.grad(x.sgn().sum(), x)
    assert dropout.TorchDropout()(zeros).tolist() == [0] * 6


def test_two_calls_before_one_backward(torch, where):
    layer = dropout.TorchDropout(0.5)
    a, b = (torch.ones(999, device=where, requires_grad=True) for _ in range(2))
    first, second = layer(a), layer(b)
    layer.eval().p = 0.1
    (first.sum() + second.sum()).backward()
    assert not torch.equal(first, second)
    assert torch.equal(a.grad, first)
    assert torch.equal(b.grad, second)


@pytest.mark.parametrize("inplace", [False, True])
def test_channels_last_keeps_its_layout_and_gets_the_same_mask(torch, where, inplace):
    layer = seeded(torch, dropout.TorchDropout(0.5, inplace))
    x = torch.randn(2, 3, 17, 19, device=where)
    y = layer(x.contiguous(memory_format=torch.channels_last))
    assert y.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(y, layer(x))


def test_in_place_writes_the_tensors_own_memory(torch, where):
    layer, whole = dropout.TorchDropout(0.5, inplace=True), torch.ones(9001, device=where)
    part = whole[1:]
    assert layer(part) is part
    assert whole[0] == 1
    assert whole.unique().tolist() == [0, 1, 2]
    leaf = torch.ones(9, device=where, requires_grad=True)
    with pytest.raises(ValueError, match="leaf"):
        layer(leaf[1:])
    assert leaf.sum() == 9


def test_cpu_tensors_are_not_copied(torch, opencl, need_module, monkeypatch):
    cl, seen = need_module("pyopencl"), []
    real = cl.Buffer

    def record(context, flags, size=0, hostbuf=None):
        seen.append(flags & cl.mem_flags.USE_HOST_PTR and hostbuf.ctypes.data)
        return real(context, flags, size, hostbuf)

    layer, x = dropout.TorchDropout(), torch.ones(300_000)
    layer(x)
    monkeypatch.setattr(cl, "Buffer", record)
    y = layer(x)
    assert sorted(seen) == sorted([x.data_ptr(), y.data_ptr()])


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_half_precision_has_the_same_mask(torch, where, name):
    layer = seeded(torch, dropout.TorchDropout(0.001))
    x = torch.ones(50_000, dtype=getattr(torch, name), device=where, requires_grad=True)
    y = layer(x)
    y.sum().backward()
    assert torch.equal(y, layer(x.float()).to(x.dtype))
    assert torch.equal(x.grad, y)


def test_edges_and_eval(torch, where):
    x = torch.full((99,), np.nan, device=where, requires_grad=True)
    y = dropout.TorchDropout(1)(x)
    y.backward(x.detach())
    assert not y.any()
    assert not x.grad.any()
    assert dropout.TorchDropout(0)(x) is x
    assert dropout.TorchDropout(1).eval()(x) is x


def test_it_takes_the_place_of_nn_dropout(torch, where):
    old = torch.nn.Sequential(torch.nn.Linear(4, 99), torch.nn.Dropout())
    new = torch.nn.Sequential(torch.nn.Linear(4, 99), dropout.TorchDropout()).to(where)
    new.load_state_dict(old.state_dict())
    assert isinstance(new[1], torch.nn.Dropout)
    x = torch.ones(4, device=where)
    copies = [new, copy.deepcopy(new), pickle.loads(pickle.dumps(new))]
    state = torch.get_rng_state()
    results = [model(x).tolist() for model in copies]
    assert len(set(map(tuple, results))) == 3
    torch.set_rng_state(state)
    assert [model(x).tolist() for model in copies] == results


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing_draws_the_same_mask_again(torch, where, reentrant):
    from torch.utils.checkpoint import checkpoint

    layer, x = dropout.TorchDropout(), torch.ones(999, device=where, requires_grad=True)
    y = checkpoint(lambda x: layer(x) ** 2, x, use_reentrant=reentrant)
    layer(x)
    y.sum().backward()
    assert torch.equal(x.grad, 2 * y)


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize(("randomness", "distinct"), [("same", 1), ("different", 4)])
def test_per_sample_gradients(torch, where, inplace, randomness, distinct):
    layer = dropout.TorchDropout(0.5, inplace)
    both = torch.func.grad_and_value(lambda x: layer(x + 0).sum())
    gradients, sums = torch.vmap(both, randomness=randomness)(torch.ones(4, 99, device=where))
    assert len(set(map(tuple, gradients.tolist()))) == distinct
    assert torch.equal(gradients.sum(1), sums)


def test_a_compiled_model_has_a_new_mask_on_each_call(torch, where):
    layer = dropout.TorchDropout()
    model = torch.compile(lambda x: layer(x + 1) * 3, backend="aot_eager")
    x = torch.zeros(999, device=where, requires_grad=True)
    first, second = model(x), model(x)
    first.sum().backward()
    assert not torch.equal(first, second)
    assert torch.equal(x.grad, first)


def test_the_rank_comes_from_torch_distributed(torch, monkeypatch):
    x = torch.ones(999)
    run = seeded(torch, dropout.TorchDropout(device="numpy"))
    alone = run(x)
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_rank", lambda: 3)
    assert not torch.equal(run(x), alone)
    assert torch.equal(run(x), seeded(torch, dropout.TorchDropout(device="numpy", rank=3))(x))


def test_mistakes(torch):
    for p in -0.1, 1.1, np.nan:
        with pytest.raises(ValueError, match="from 0 to 1"):
            dropout.TorchDropout(p)
    with pytest.raises(ValueError, match=r"not torch\.int64"):
        dropout.TorchDropout()(torch.arange(3))
    with pytest.raises(ValueError, match="CPU or CUDA"):
        dropout.TorchDropout()(torch.ones(3).to_sparse())
    with pytest.raises(ValueError, match="there is TorchDropout"):
        dropout.forward(torch.ones(3), 0.5)


@pytest.mark.gpu
@pytest.mark.parametrize("kernel_device", ["cuda"], indirect=True)
def test_the_kernel_waits_its_turn_in_pytorchs_stream(torch, where):
    layer, x = seeded(torch, dropout.TorchDropout()), torch.zeros(2**20, device=where)
    wanted = layer(x + 1)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        y = layer(x.add_(1))
    torch.cuda.synchronize()
    assert torch.equal(y, wanted)


@pytest.mark.gpu
@pytest.mark.parametrize("kernel_device", ["cuda"], indirect=True)
def test_a_cuda_graph_is_refused(torch, where):
    layer, x = dropout.TorchDropout(), torch.ones(9, device=where)
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(ValueError, match="CUDA graph"):
        layer(x + 1)
