"""PyTorch's tensors, models and optimisers."""

import copy
import pickle
from itertools import product
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from .. import Channel
from ..packing import flatten, pack, unpack
from .helpers import raises
from .ranks import on_ranks

torch = pytest.importorskip("torch")


def assert_same(got, sent):
    torch.testing.assert_close(got, sent, atol=0, rtol=0)


def awkward_tensors(rows, device="cpu"):
    grid = torch.arange(rows * 60.0, device=device).reshape(rows, 3, 4, 5)
    kinds = torch.bfloat16, torch.float16, torch.bool, torch.int8, torch.complex128
    return [
        *(grid, grid[:0], grid[0, 0, 0, 1], grid[1:], grid[::2, :, 1:], grid.transpose(0, 2)),
        *(grid[:1].expand_as(grid), grid.contiguous(memory_format=torch.channels_last)),
        *(grid.to(kind)[:, :, ::step] for kind, step in product(kinds, [1, 2])),
        *(grid * 1j, (grid * 1j).conj(), (grid * 1j).conj().imag),
    ]


def model(seed, width=100, device="cpu"):
    torch.manual_seed(seed)
    nn = torch.nn
    net = nn.Sequential(nn.Linear(width, width), nn.BatchNorm1d(width), nn.Linear(width, width))
    net[2].weight = net[0].weight
    return net.to(device)


def step(net, optimizer):
    optimizer.zero_grad()
    x = torch.arange(4.0 * net[0].in_features).reshape(4, -1).sin()
    net(x.to(net[0].weight.device)).square().mean().backward()
    optimizer.step()


def pass_tensors(comm, device):
    for chunk, rows, checksum in (2**24, 2, False), (200, 2, True), (30_001, 700, True):
        with Channel(comm, chunk_bytes=chunk, checksum=checksum) as channel:
            sent = awkward_tensors(rows, device)
            got = channel.bcast(sent)
            assert_same(got, sent)
            assert got[7].is_contiguous(memory_format=torch.channels_last)
            # Every other element of something larger, so that a stray write would show.
            wholes = [torch.zeros(*x.shape, 2, dtype=x.dtype, device=device) for x in sent]
            out = [whole[..., 0] for whole in wholes]
            assert channel.bcast(sent, out=out) is (out if comm.rank else sent)
            if comm.rank:
                assert_same([whole[..., 0] for whole in wholes], sent)
                assert not any(whole[..., 1].any() for whole in wholes)


@on_ranks(2)
def test_tensors_of_every_type_and_layout(comm):
    pass_tensors(comm, "cpu")


@on_ranks(2)
def test_the_way_of_device_tensors_with_the_cpu_standing_in(comm):
    with mock.patch("research_lib.transfer.tensors._is_on_host", return_value=False):
        pass_tensors(comm, "cpu")


@pytest.mark.gpu
def test_tensors_on_a_gpu(run_ranks):
    if not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    run_ranks(f"from {__name__} import pass_tensors\npass_tensors(comm, 'cuda')")


def test_a_tensor_from_a_device_that_is_not_here_comes_to_the_cpu():
    from ..tensors import Block, allocate

    assert allocate(Block("bfloat16", (2, 3), "cuda:99")).is_cpu


@on_ranks(2)
def test_ties_parameters_and_other_kinds_of_tensor_are_kept(comm):
    with Channel(comm) as channel:
        for width in 3, 400:
            net = model(0, width)
            net[0].bias.note = "kept"
            weight = net[0].weight.detach()
            odd = weight.T, torch.eye(3).to_sparse(), torch.empty(2, device="meta")
            state, whole, (turned, sparse, meta) = channel.bcast((net.state_dict(), net, odd))
            assert_same((state, whole.state_dict(), sparse), (net.state_dict(),) * 2 + odd[1:2])
            assert state["0.weight"].data_ptr() == state["2.weight"].data_ptr() == turned.data_ptr()
            assert whole[0].weight is whole[2].weight
            assert (whole[0].bias.note, meta.is_meta, turned.stride()) == ("kept", True, (1, width))
            step(whole, torch.optim.SGD(whole.parameters()))
            assert state["0.weight"].resize_(10**6).numel() == 10**6


@on_ranks(2)
def test_training_goes_on_exactly_from_a_received_model_and_optimiser(comm):
    for width, own_steps in product([3, 400], [0, 1]):
        source, net = model(0, width), model(1, width)
        its_optimizer = torch.optim.Adam(source.parameters(), lr=0.1)
        optimizer = torch.optim.Adam(net.parameters())
        for pair in [(source, its_optimizer)] * 2 + [(net, optimizer)] * own_steps:
            step(*pair)
        sent = {"net": source.state_dict(), "adam": its_optimizer.state_dict(), "step": 2}
        out, places = {"net": net, "adam": optimizer}, [p.data_ptr() for p in net.parameters()]
        with Channel(comm) as channel:
            assert channel.bcast(sent, out=out)["step"] == 2
        if comm.rank:
            assert places == [p.data_ptr() for p in net.parameters()]
            step(source, its_optimizer), step(net, optimizer)
            assert_same(net.state_dict(), source.state_dict())


@on_ranks(2)
def test_a_model_that_does_not_fit_is_untouched_and_the_message_stays(comm):
    with Channel(comm) as channel:
        for width in 3, 400:
            if comm.rank == 0:
                channel.send(model(0, width).state_dict(), 1)
                continue
            misfits = {
                r"out\['0.weight'\] is float32 of shape \(7, 7\)": model(1, 7),
                "is bfloat16": model(1, width).bfloat16(),
                r"out has no tensor for the message\['2.weight'\]": model(1, width)[:2],
                r"no tensor for out\['3.weight'\]": model(1, width).append(torch.nn.Linear(1, 1)),
            }
            for cause, net in misfits.items():
                before = copy.deepcopy(net.state_dict())
                with raises(ValueError, cause):
                    channel.recv(0, out=net)
                assert_same(net.state_dict(), before)
            with raises(ValueError, "out has no tensor"):
                channel.recv(0, out=torch.optim.Adam(net.parameters()))
            with raises(ValueError, "out must be"):
                channel.recv(0, out={})
            state = model(1, width).state_dict()
            assert channel.recv(0, out=state) is state
            assert_same(state, model(0, width).state_dict())


@on_ranks(2)
def test_a_message_that_passes_through_the_slots(comm):
    sent = {
        "long": torch.arange(2**22 + 3),
        "strided": torch.arange(2**21)[::2],
        "short": torch.ones(9),
    }
    with Channel(comm, checksum=True) as channel:
        assert_same(channel.bcast(sent), sent)


@on_ranks(1)
def test_a_state_that_an_optimiser_refuses_stays_and_empty_tensors_stay_apart(comm):
    step(net := model(0), optimizer := torch.optim.Adam(net.parameters()))
    with Channel(comm) as channel:
        for sent in optimizer.state_dict(), {"step": 3}:
            channel.send(sent, 0)
            with raises(ValueError, "can still be received"):
                channel.recv(out=torch.optim.Adam([net[0].weight]))
            assert channel.recv().keys() == sent.keys()
        channel.send([torch.empty(0), torch.empty(0)], 0)
        first, second = (x.resize_(2).fill_(k) for k, x in enumerate(channel.recv()))
        assert (first.tolist(), second.tolist()) == ([0, 0], [1, 1])


def peak_bytes():
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


@on_ranks(2)
def test_a_state_is_copied_on_neither_rank(comm):
    with Channel(comm) as channel:
        for count, size in (2, 2**24), (2000, 2**13):
            state = {
                k: torch.full([size], comm.rank + k % 9, dtype=torch.bfloat16) for k in range(count)
            }
            channel.bcast({0: state[0]}, out={0: state[0]})  # MPI takes its own buffers
            Path("/proc/self/clear_refs").write_text("5")
            before = peak_bytes()
            channel.bcast(state, out=state)
            assert peak_bytes() - before < 2 * count * size / 3
            assert all((tensor == k % 9).all() for k, tensor in state.items())


@given(st.data())
def test_any_view_survives_packing(data):
    shape = data.draw(st.lists(st.integers(1, 5), min_size=1, max_size=4))
    whole = torch.randn(shape).to(data.draw(st.sampled_from([torch.bfloat16, torch.float64])))
    cuts = [slice(data.draw(st.integers(0, n)), None, data.draw(st.integers(1, 3))) for n in shape]
    view = whole[tuple(cuts)].permute(data.draw(st.permutations(range(len(shape)))))
    packed = pack([view, whole])
    assert_same(unpack(None, pickle.loads(pickle.dumps(flatten(packed), 5))), [view, whole])
