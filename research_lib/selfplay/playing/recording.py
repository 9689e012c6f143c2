"""Keeping the learner's moves, to learn from."""

from typing import Any, NamedTuple

import numpy as np
import torch

from ..agents.net import NetAgent
from ..common import Array, nested
from ..games.base import Boards
from .play import Played


class Samples(NamedTuple):
    """One row for each position that the learner saw. A seat's rows are together and in order."""

    observations: Any
    legal: Array
    actions: Array
    moved: Array
    """False where the seat only watched."""
    policy: Array
    """The net's probability of the action, at the time."""
    behaviour: Array
    """The chance that the action really had: 1 for a deterministic move."""
    values: dict[str, Array]
    last: Array
    """True for a seat's last row, whether the game ended or the seat was knocked out."""
    outcomes: Array
    rewards: Array
    """Discounted, from this row to the seat's next."""
    discounts: Array
    progress: Array
    """How much of the game had gone by, from 0 to 1."""
    starts: Array
    """True every `forward_steps` rows of a seat: a recurrent net learns in such stretches."""
    hidden: Any
    """The net's state at each start."""


class Recorder:
    """An Agent that plays as its net does, and records each decision."""

    watches = True

    def __init__(self, agent: NetAgent, gamma: float, forward_steps: int) -> None:
        self._agent, self._gamma, self._stretch = agent, gamma, forward_steps
        self._rows: list[dict[str, Any]] = []
        self._rewards: list[Array | None] = []

    def begin(self, slots: Array, best: Array) -> None:
        self._agent.begin(slots, best)
        self._decisions = np.zeros(best.size, int)

    def act(self, boards: Boards, slots: Array, random: np.random.Generator) -> Array:
        decision = self._agent.decide(boards, slots, random)
        starts = self._decisions[slots] % self._stretch == 0
        self._decisions[slots] += 1
        hidden = nested.apply(
            lambda h: h[torch.as_tensor(starts)].numpy(force=True), decision.hidden
        )
        self._rows.append(
            decision._asdict()
            | {"slots": slots, "times": np.full(len(slots), len(self._rewards))}
            | {"moved": boards.acting.take(slots), "starts": starts, "hidden": hidden}
        )
        return self._agent.game.moves(boards, slots, decision.actions)

    def end_step(self, rewards: Array | None) -> None:
        self._rewards.append(rewards)

    def samples(self, played: Played) -> Samples | None:
        if not self._rows:
            return None
        try:
            rows = nested.join(np.concatenate, self._rows)
        except (ValueError, KeyError) as error:
            raise ValueError(f"observations differ in shape between steps: {error}") from error
        self._rows.clear()
        order = np.argsort(rows["slots"], kind="stable")
        order = order[~np.isnan(played.outcomes.take(rows["slots"][order]))]
        if not len(order):
            return None
        place_of_state = np.cumsum(rows["starts"]) - 1
        hidden = nested.take(rows.pop("hidden"), place_of_state[order[rows["starts"][order]]])
        rows = nested.take(rows, order)
        slots, times = rows["slots"], rows["times"]
        last = np.append(slots[1:] != slots[:-1], True)
        discounts = np.where(last, 0, self._gamma ** np.diff(times, append=0).clip(0))
        to_come = self._rewards_to_come(slots, times)
        return Samples(
            **{name: rows[name] for name in ("observations", "legal", "actions", "moved")},
            policy=rows["probabilities"],
            behaviour=np.where(rows["best"], np.float32(1), rows["probabilities"]),
            values=rows["values"],
            last=last,
            outcomes=played.outcomes.take(slots).astype(np.float32),
            rewards=(to_come - discounts * np.append(to_come[1:], 0)).astype(np.float32),
            discounts=discounts.astype(np.float32),
            progress=(times / played.steps[slots // played.outcomes.shape[1]]).astype(np.float32),
            starts=rows["starts"],
            hidden=hidden,
        )

    def _rewards_to_come(self, slots: Array, times: Array) -> Array:
        if self._rewards[0] is None:
            return np.zeros(len(slots))
        totals = np.array(self._rewards, float).reshape(len(self._rewards), -1)
        if not np.isfinite(totals).all():
            raise ValueError("reward() must give finite numbers")
        for time in range(len(totals) - 2, -1, -1):
            totals[time] += self._gamma * totals[time + 1]
        return totals[times, slots]
