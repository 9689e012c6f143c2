"""Ctrl-C reaches the caller as KeyboardInterrupt, whatever the code that it lands in does."""

import importlib
import signal
import traceback

import pytest
import torch

from research_lib import selfplay

from . import games
from .helpers import quick, train


def press(instead):
    """As Numba does with SystemError, and a `__del__` with None."""
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt as interrupt:
        torch.set_grad_enabled(False)
        if instead:
            raise instead("in its place") from interrupt


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(quick("hungry_geese"), tmp_path_factory.mktemp("run"), epochs=0)


CHOOSE = "research_lib.selfplay.agents.net._choose"
CALLS = {
    "evaluate": (CHOOSE, lambda run, out: selfplay.evaluate(run)),
    "payoff": (CHOOSE, lambda run, out: selfplay.payoff(run, ["latest", "greedy"])),
    "watch": (CHOOSE, lambda run, out: selfplay.watch(run)),
    "train's start": (CHOOSE, lambda run, out: train(quick(), out, epochs=1)),
    "export": ("torch.export.export", lambda run, out: selfplay.export(run, out / "agent.py")),
    "weights": ("torch.load", lambda run, out: run.weights()),
    "make_game": ("inspect.signature", lambda run, out: selfplay.make_game(games.Nim)),
}


@pytest.mark.parametrize("instead", [SystemError, RuntimeError, None])
@pytest.mark.parametrize("name", CALLS)
def test_every_call_raises_it(run, tmp_path, monkeypatch, name, instead):
    target, call = CALLS[name]
    module, _, attribute = target.rpartition(".")
    module = importlib.import_module(module)
    real, handler = getattr(module, attribute), signal.getsignal(signal.SIGINT)

    def pressed_once(*arguments, **options):
        monkeypatch.undo()
        press(instead)
        return real(*arguments, **options)

    monkeypatch.setattr(module, attribute, pressed_once)
    with pytest.raises(KeyboardInterrupt) as caught:
        call(run, tmp_path)
    assert "in its place" not in "".join(traceback.format_exception(caught.value))
    assert signal.getsignal(signal.SIGINT) is handler
    assert torch.is_grad_enabled()
    assert not (tmp_path / "agent.py").exists()


def test_one_that_was_swallowed_ends_the_games_at_the_next_step():
    class Deaf(games.Nim):
        def play(self, action, player):
            super().play(action, player)
            moves.append(self.moves)
            press(None)

    moves = []
    with pytest.raises(KeyboardInterrupt):
        selfplay.evaluate(Deaf, player="random", games=3)
    assert moves == [1, 1, 1]
