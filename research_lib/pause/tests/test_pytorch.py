import pickle

import pytest

from research_lib import pause

from .helpers import NAME, until_states


@pytest.fixture
def torch(need_module):
    return need_module("torch")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def place(request, torch, monkeypatch):
    if request.param == "cpu":  # the same swap of memory, with the CPU standing in for a GPU
        monkeypatch.setattr("research_lib.pause.offload._is_on_a_gpu", lambda tensor: True)
    elif not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    return request.param


def train(torch, place, moving):
    torch.manual_seed(0)
    nn = torch.nn
    net = nn.ModuleList([nn.GRU(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 4), nn.Linear(4, 4)])
    net[3].weight = net[2].weight
    net.to(place)
    optimizer = torch.optim.AdamW(net.parameters())
    callbacks, x = pause.torch_callbacks(net, optimizer), torch.randn(8, 4).to(place)
    for step in range(6):
        net[3](net[2](net[1](net[0](x)[0]))).square().mean().backward()
        if step % 2:  # gradients accumulate across a pause
            optimizer.step()
            optimizer.zero_grad()
        if moving:
            state = [value for each in optimizer.state.values() for value in each.values()]
            grads = [p.grad for p in net.parameters() if p.grad is not None]
            tensors = [*net.parameters(), *net.buffers(), *grads, *state]
            homes, old = [t.device for t in tensors], net[2].weight.data
            callbacks["drain"]()
            callbacks["on_pause"]()
            assert {t.device.type for t in tensors} == {"cpu"}
            assert net[2].weight.data_ptr() != old.data_ptr()
            callbacks["on_resume"]()
            assert [t.device for t in tensors] == homes
    return net.state_dict()


@pytest.mark.filterwarnings("error:RNN module weights")
def test_moving_at_every_step_changes_no_bit_of_training(torch, place):
    torch.testing.assert_close(
        train(torch, place, True), train(torch, place, False), atol=0, rtol=0
    )


def test_views_and_unusual_tensors_survive(torch, place):
    whole = torch.arange(12.0, device=place)
    odd = [
        whole[2:8].view(2, 3).T,
        whole.view(torch.int32),
        torch.empty(0, 3, device=place),
        torch.tensor(True, device=place),
        torch.ones(3, dtype=torch.bfloat16, device=place),
        torch.eye(3, device=place).to_sparse(),
        torch.tensor([1 + 2j], device=place).conj(),
    ]
    expected = [tensor.clone() for tensor in odd]
    callbacks = pause.torch_callbacks(whole, *odd, torch.nn.LazyLinear(2))
    callbacks["on_pause"]()
    callbacks["on_resume"]()
    torch.testing.assert_close(odd, expected)
    whole[2] = -1
    assert odd[0][0, 0] == -1


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_data_loader_with_workers_goes_through_the_gate(torch):
    loader = torch.utils.data.DataLoader(range(8), batch_size=2, num_workers=1)
    gate = pause.Gate(NAME, **pause.torch_callbacks())
    assert len(gate.wrap(loader)) == 4
    for k, batch in enumerate(gate.wrap(loader)):
        assert batch.tolist() == [2 * k, 2 * k + 1]
        until_states("running")
    until_states()


def test_a_wrapped_loader_shuffles_by_epoch_and_can_be_pickled(torch):
    def make_loader():
        sampler = torch.utils.data.DistributedSampler(range(16), num_replicas=2, rank=0)
        return torch.utils.data.DataLoader(range(16), sampler=sampler, batch_size=8)

    def order(loader, epoch):
        loader.sampler.set_epoch(epoch)
        return [batch.tolist() for batch in loader]

    wrapped = pause.Gate(NAME, **pause.torch_callbacks()).wrap(make_loader())
    assert order(wrapped, 1) == order(make_loader(), 1) != order(wrapped, 2)
    assert order(pickle.loads(pickle.dumps(wrapped)), 3) == order(make_loader(), 3)
    with pytest.raises(ValueError, match="batch_size attribute should not be set"):
        wrapped.batch_size = 1


def test_bad_input_and_a_missing_torch_are_named(torch, run_python):
    with pytest.raises(ValueError, match="not generator"):
        pause.torch_callbacks(torch.nn.Linear(1, 1).parameters())
    code = """
        from research_lib import pause
        try:
            pause.torch_callbacks()
        except ImportError as error:
            print(error)
    """
    assert ".[torch]" in run_python(code, hidden=["torch"]).stdout


@pytest.mark.gpu
def test_a_pause_finishes_the_queue_and_returns_the_memory(torch):
    if not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    net = torch.nn.Linear(8192, 8192, device="cuda")
    callbacks = pause.torch_callbacks(net)
    with torch.no_grad():
        for _ in range(20):
            net(net.weight)
    callbacks["drain"]()
    assert torch.cuda.current_stream().query()
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    callbacks["on_pause"]()
    assert before - torch.cuda.memory_reserved() >= net.weight.nbytes
    callbacks["on_resume"]()
    assert net.weight.is_cuda
