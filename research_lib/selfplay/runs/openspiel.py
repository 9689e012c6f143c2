"""A run's agent as one of OpenSpiel's policies."""

from typing import Any

import numpy as np
import torch

from ..._support.extras import need
from .. import nets
from ..common import Array
from ..config import PathLike
from ..games.openspiel import OpenSpielGame
from .run import Run, members


def openspiel_policy(run: Run | PathLike, player: int | str = "mixture") -> Any:
    """A run's agent as an ``open_spiel.python.policy.Policy``, as for its exploitability.

    A mixture draws one net for a whole game. The policy that plays the same way weights each net
    by how likely it was to make the player's own moves so far.

    Parameters
    ----------
    run : Run, str or path
        A run of an ``"openspiel:"`` game, or its folder.
    player : int or str, default "mixture"
        The run's `Run.mixture`, ``"latest"``, or a saved epoch.

    Returns
    -------
    open_spiel.python.policy.Policy
        It gives the nets' own probabilities, with no search.

    Examples
    --------
    >>> from open_spiel.python.algorithms.exploitability import exploitability
    >>> from research_lib import selfplay
    >>> run = selfplay.train(selfplay.Config("openspiel:kuhn_poker"), "run", epochs=0)
    >>> policy = selfplay.openspiel_policy(run)
    >>> print(f"{exploitability(policy.game, policy):.1f}")  # as for random play
    0.5
    """
    run = run if isinstance(run, Run) else Run(run)
    if not isinstance(game := run.factory.game, OpenSpielGame):
        raise ValueError(f"the run's game is {game.name}, and not one of OpenSpiel's")
    mixture = _Mixture(run, game, player)

    class RunPolicy(need("open_spiel.python.policy", "games").Policy):  # type: ignore[misc]
        def action_probabilities(
            self, state: Any, player_id: int | None = None
        ) -> dict[int, float]:
            return mixture.chances(
                state, state.current_player() if player_id is None else player_id
            )

    return RunPolicy(game.rules, list(range(game.seats)))


class _Mixture:
    def __init__(self, run: Run, game: OpenSpielGame, player: int | str) -> None:
        states, weights = zip(*members(run, player), strict=True)
        self._nets = [run.factory.net_agent(str(player), state).net.eval() for state in states]
        self._game, self._weights = game, np.array(weights)
        self._known: dict[tuple[bytes, ...], tuple[Array, list[Any]]] = {}

    def chances(self, state: Any, seat: int) -> dict[int, float]:
        if seat < 0:
            raise ValueError("no single player moves in this state: give a player_id")
        if not (actions := state.legal_actions(seat)):
            return {}
        weights, seen = self._weights, tuple[bytes, ...]()
        replayed, history = self._game.rules.new_initial_state(), state.history()
        while history:
            together = replayed.is_simultaneous_node()
            count = self._game.seats if together else 1
            moves, history = history[:count], history[count:]
            if replayed.legal_actions(seat) if together else replayed.current_player() == seat:
                seen, policies = self._policies(replayed, seat, seen)
                weights = weights * policies[:, moves[seat if together else 0]].clip(min=1e-30)
                weights /= weights.sum()
            replayed.apply_actions(moves) if together else replayed.apply_action(moves[0])
        mixed = (weights @ self._policies(state, seat, seen)[1])[actions]
        return dict(zip(actions, (mixed / mixed.sum()).tolist(), strict=True))

    @torch.no_grad()
    def _policies(
        self, state: Any, seat: int, earlier: tuple[bytes, ...]
    ) -> tuple[tuple[bytes, ...], Array]:
        """All that the seat has seen, this included, and each net's policy as [net, action]."""
        observation, legal = self._game.view([(state, seat)])
        key = (*earlier, observation.tobytes() + legal.tobytes())
        if key not in self._known:
            firsts = [nets.first_hidden(net, 1, nets.CPU) for net in self._nets]
            hiddens = self._known[earlier][1] if earlier else firsts
            outputs = [
                nets.call(net, torch.tensor(observation), hidden, None)
                for net, hidden in zip(self._nets, hiddens, strict=True)
            ]
            logits = torch.cat([one["policy"] for one in outputs]).double()
            policies = nets.log_policy(logits, torch.from_numpy(legal)).exp().numpy()
            self._known[key] = policies, [one["hidden"] for one in outputs]
        return key, self._known[key][0]
