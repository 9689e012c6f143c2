"""Devices that are not here, as fakes on the CPU that keep to what PyTorch documents of them."""

from contextlib import contextmanager

import pytest
import torch
from torch.overrides import TorchFunctionMode

from research_lib import selfplay

from . import games
from .helpers import quick, same_weights, train


class OnTheCpu(TorchFunctionMode):
    """Serves what is asked of another device from the CPU, and notes the types that went there."""

    def __init__(self):
        super().__init__()
        self.asked = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        def is_absent(value):
            return isinstance(value, torch.device) and value.type != "cpu"

        def moved(value):
            return torch.device("cpu") if is_absent(value) else value

        kwargs = kwargs or {}
        result = function(*map(moved, args), **{key: moved(v) for key, v in kwargs.items()})
        for device in filter(is_absent, [*args, *kwargs.values()]):
            if isinstance(result, torch.Tensor):
                self.asked.add((str(device), result.dtype))
        return result


@contextmanager
def apple_gpu(monkeypatch):
    """It has no float64 and no foreach kernels, and not every version of torch fuses on it."""
    with monkeypatch.context() as patch, OnTheCpu() as mode:
        for name in "_has_foreach_support", "_device_has_foreach_support":
            patch.setattr(f"torch.nn.utils.clip_grad.{name}", lambda *_, **__: False)
        patch.setattr("torch._fused_adam_", None)
        yield
    assert ("mps", torch.float32) in mode.asked
    assert ("mps", torch.float64) not in mode.asked


@pytest.mark.parametrize(
    ("game", "target"), [(games.Nim, "PPO"), (games.Recall, "VTRACE"), (games.Wages, "UPGO")]
)
def test_a_run_moves_to_mps_and_back(tmp_path, monkeypatch, game, target):
    config = quick(game, policy_target=target, passes=2, eval_games=2, eval_every=1)
    with apple_gpu(monkeypatch):
        first = train(config, tmp_path, epochs=1, device="mps").weights()
    train(config, tmp_path, epochs=2)
    with apple_gpu(monkeypatch):
        last = train(config, tmp_path, epochs=3, device="mps").weights()
    on_cpu = train(config, tmp_path / "cpu", epochs=3).weights()
    assert not same_weights(first, last)
    torch.testing.assert_close(last, on_cpu, atol=1e-4, rtol=0)


def test_imitation_on_mps(tmp_path, monkeypatch):
    selfplay.watch("hungry_geese", ["greedy"]).save(tmp_path / "game.json")
    with apple_gpu(monkeypatch):
        assert selfplay.imitate(tmp_path, tmp_path / "1.pth", passes=1, device="mps")["moves"]


def test_the_second_card_is_the_current_one_while_it_learns(tmp_path, monkeypatch):
    """An optimiser's step asks the current card whether it is capturing a graph."""
    current, at_steps = [0], set()

    @contextmanager
    def select(device):
        current.append(device.index)
        yield
        current.pop()

    monkeypatch.setattr("torch.cuda.device", select)
    monkeypatch.setattr("torch.optim.Adam.step", lambda _: at_steps.add(current[-1]))
    selfplay.watch("hungry_geese", ["greedy"]).save(tmp_path / "game.json")
    with OnTheCpu() as mode:
        selfplay.imitate(tmp_path / "game.json", tmp_path / "1.pth", passes=1, device="cuda:1")
        train(quick(), tmp_path / "run", epochs=1, device="cuda:1")
    assert (at_steps, current) == ({1}, [0])
    assert {device for device, _ in mode.asked} == {"cuda:1"}
