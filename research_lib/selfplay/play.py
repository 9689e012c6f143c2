"""Playing a batch of games to their ends, and keeping the learner's moves."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from . import nested
from .agents import Agent, Decision, NetAgent
from .games.base import Array, Boards, Game
from .interrupts import raise_if_interrupted

MAX_STEPS = 100_000
_HASH_FACTOR = 6364136223846793005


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
    """True where a recurrent net's stretch begins."""
    hidden: Any
    """The net's state at each start."""


class Played(NamedTuple):
    outcomes: Array
    steps: Array
    move_hashes: Array
    """[game, seat]: equal where the moves were."""


class Recorder:
    def __init__(self, gamma: float, forward_steps: int) -> None:
        self._gamma, self._stretch = gamma, forward_steps
        self._rows: list[dict[str, Any]] = []
        self._rewards: list[Array | None] = []
        self._seen: Array | None = None

    def add(self, boards: Boards, slots: Array, best: Array, decision: Decision) -> None:
        if self._seen is None:
            self._seen = np.zeros(boards.acting.size, int)
        starts = self._seen[slots] % self._stretch == 0
        self._seen[slots] += 1
        hidden = nested.apply(
            lambda h: h[torch.as_tensor(starts)].numpy(force=True), decision.hidden
        )
        self._rows.append(
            decision._asdict()
            | {"slots": slots, "times": np.full(len(slots), len(self._rewards)), "best": best}
            | {"moved": boards.acting.take(slots), "starts": starts, "hidden": hidden}
        )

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


def play(
    game: Game,
    agents: Sequence[Agent],
    seating: Array,
    best: Array,
    random: np.random.Generator,
    *,
    followed: Array | None = None,
    recorder: Recorder | None = None,
    tick: Callable[[Boards], object] = lambda boards: None,
) -> Played:
    """Seats agents[seating[game, seat]]. Where `best` is true, a net plays its best move.

    Only agent 0 is recorded. `tick` sees the boards at the start and after each step.
    """
    boards = game.start(np.ones(seating.shape, bool) if followed is None else followed, random)
    own_slots = [np.flatnonzero(seating == number) for number in range(len(agents))]
    for agent, slots in zip(agents, own_slots, strict=True):
        if isinstance(agent, NetAgent) and len(slots):
            agent.sit(slots)
    moves, steps = np.zeros(seating.shape, np.int64), np.zeros(len(seating), np.int64)
    hashes = np.zeros_like(moves)
    tick(boards)
    for _ in range(MAX_STEPS):
        raise_if_interrupted()
        running = boards.acting.any(axis=1)
        if not running.any():
            return Played(boards.outcomes(), steps, hashes)
        seeing = boards.acting if boards.watching is None else boards.acting | boards.watching
        for number, (agent, own) in enumerate(zip(agents, own_slots, strict=True)):
            slots = own[(seeing if isinstance(agent, NetAgent) else boards.acting).take(own)]
            if not len(slots):
                continue
            if isinstance(agent, NetAgent):
                decision = agent.decide(boards, slots, best.take(slots), random.random(len(slots)))
                moves.put(slots, agent.view.moves(boards, slots, decision.actions))
                if recorder and number == 0:
                    recorder.add(boards, slots, best.take(slots), decision)
            else:
                moves.put(slots, agent(boards, slots, random))
        hashes = hashes * _HASH_FACTOR + moves
        rewards = boards.step(moves)
        if recorder:
            recorder.end_step(rewards)
        steps += running
        tick(boards)
    raise ValueError(f"a game of {game.name} did not end within {MAX_STEPS:,} steps")
