"""Measuring agents: scores with confidence intervals, payoff tables and ratings."""

import itertools
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from . import nets
from .agents import Agent, Stable, short_names
from .config import checked, whole
from .games import make_game
from .games.base import Array, Game
from .interrupts import interruptible
from .play import play
from .pool import snapshot_name
from .run import Run
from .scores import Score, pairwise, score_of
from .seeds import seeded

Player = int | str | os.PathLike[str]
"""A saved epoch, "latest", the name of a script, or a file."""
_GAMES_AT_ONCE = 1024
_MAX_GAMES = 10**7


@dataclass(frozen=True)
class Payoff:
    names: list[str]
    wins: Array
    """[i, j]: how often i finished above j, weighted by the stakes, ties counting half."""
    outcomes: Array | None = None
    """[i, j]: i's mean outcome against j."""
    repeats: Array | None = None
    """[i, j]: how often each of their games was played if nothing ever varied, or else 1."""

    @property
    def scores(self) -> Array:
        """[i, j]: i's win rate against j."""
        meetings = self.wins + self.wins.T
        return np.divide(self.wins, meetings, out=np.full(meetings.shape, 0.5), where=meetings > 0)

    @property
    def ratings(self) -> dict[str, float]:
        """Bradley–Terry strengths on the Elo scale, with the mean 0."""
        import choix

        wins = self.wins if self.repeats is None else self.wins / self.repeats
        # Half a win each way keeps the rating of an unbeaten agent finite.
        wins = wins + (1 - np.eye(len(self.names))) / 2
        strengths = choix.ilsr_pairwise_dense(wins, max_iter=10_000)
        return dict(zip(self.names, (strengths * 400 / math.log(10)).tolist(), strict=True))


@interruptible()
def evaluate(
    run: Run | str | type,
    opponents: Sequence[Player] | None = None,
    *,
    player: Player = "latest",
    games: int = 400,
    best: bool = True,
    seed: int = 0,
) -> dict[str, Score]:
    """The player takes each seat in turn, and one opponent takes all the others."""
    games = whole("games", games, 1, _MAX_GAMES)
    if opponents is None:
        opponents = run.config.eval_opponents if isinstance(run, Run) else None
    game, names, others = gather(run, opponents or ["random"])
    [agent] = gather(run, [player], game)[2]
    with seeded(checked("seed", seed)) as random:
        return {
            name: score(game, agent, other, games, best, random)
            for name, other in zip(names, others, strict=True)
        }


@interruptible()
def payoff(
    run: Run | str | type,
    players: Sequence[Player] | None = None,
    *,
    games: int = 200,
    best: bool = True,
    seed: int = 0,
) -> Payoff:
    """Each pair plays `games`, sharing the seats evenly in every arrangement.

    By default: a run's evaluation opponents and up to eight of its saved epochs.
    """
    games = whole("games", games, 1, _MAX_GAMES)
    if players is None and isinstance(run, Run):
        saved = run.epochs
        spaced = np.linspace(0, len(saved) - 1, min(len(saved), 8)).round().astype(int)
        players = [*(run.config.eval_opponents or ()), *(saved[k] for k in spaced)]
    game, names, agents = gather(run, players or [])
    if len(set(names)) < max(len(names), 2) or game.seats < 2:
        raise ValueError("a payoff table needs two seats, and two or more different players")
    halves = itertools.combinations(range(game.seats), game.seats // 2)
    layouts = np.array([np.isin(range(game.seats), h) for h in itertools.islice(halves, games)])
    if game.seats % 2:
        layouts = np.stack([layouts, ~layouts], axis=1).reshape(-1, game.seats)
    wins, means = np.zeros((2, len(names), len(names)))
    repeats = np.ones_like(wins)
    with seeded(checked("seed", seed)) as random:
        for i, j in itertools.combinations(range(len(names)), 2):
            match = _match(game, [agents[i], agents[j]], layouts, games, best, random)
            if not len(match.outcomes):
                continue
            won, comparisons = pairwise(match.outcomes, match.seating, 2)
            wins[np.ix_([i, j], [i, j])] += won * (comparisons[0, 1] / won.sum())
            means[i, j], means[j, i] = (match.outcomes[match.seating == k].mean() for k in (0, 1))
            repeats[i, j] = repeats[j, i] = len(match.outcomes) / match.independent
    return Payoff(names, wins, means, repeats)


def score(
    game: Game,
    agent: Agent,
    opponent: Agent,
    games: int,
    best: bool,
    random: np.random.Generator,
    tick: Callable[[], object] = lambda: None,
) -> Score:
    layouts = ~np.eye(game.seats, dtype=bool)
    match = _match(game, [agent, opponent], layouts, games, best, random, ~layouts, tick)
    if not len(match.outcomes):
        raise ValueError(f"{game.name} discarded every game: reset() or step() gave a true value")
    own_first = np.take_along_axis(match.outcomes, match.seating.argsort(axis=1), axis=1)
    return score_of(own_first, match.independent)


class _Match(NamedTuple):
    """The games that were not discarded."""

    outcomes: Array
    seating: Array
    independent: int


def _match(
    game: Game,
    agents: Sequence[Agent],
    layouts: Array,
    games: int,
    best: bool,
    random: np.random.Generator,
    followed: Array | None = None,
    tick: Callable[[], object] = lambda: None,
) -> _Match:
    """Two agents take each of layouts[layout, seat] in turn. It is true at the second's seats.

    Games that chance decides are independent draws, even where they coincide. But if each layout
    gave the same moves and outcome every time, its repeats are no further evidence.
    """
    outcomes, seatings, seen = [], [], set[tuple[int, bytes, bytes]]()
    for numbers in np.array_split(np.arange(games), -(-games // _GAMES_AT_ONCE)):
        which = numbers % len(layouts)
        seating = layouts[which].astype(np.int8)
        played = play(
            *(game, agents, seating, np.full(seating.shape, best), random),
            followed=None if followed is None else followed[which],
            tick=lambda boards: tick(),
        )
        counted = np.flatnonzero(~np.isnan(played.outcomes).any(axis=1))
        outcomes.append(played.outcomes[counted])
        seatings.append(seating[counted])
        for k in counted:
            if len(seen) > len(layouts):
                break
            seen.add((which[k], played.move_hashes[k].tobytes(), played.outcomes[k].tobytes()))
    varied = len(seen) > len({layout for layout, _, _ in seen})
    independent = sum(map(len, outcomes)) if varied else len(seen)
    return _Match(np.concatenate(outcomes), np.concatenate(seatings), independent)


def gather(
    run: Run | str | type, players: Sequence[Player], game: Game | None = None
) -> tuple[Game, list[str], list[Agent]]:
    """The game, and each player's name and agent."""
    stable = run._stable if isinstance(run, Run) else Stable(game or make_game(run), None, nets.CPU)
    names, agents = [], list[Agent]()
    for player in [players] if isinstance(players, str | int | os.PathLike) else players:
        if isinstance(player, str | os.PathLike) and player != "latest":
            names.append(os.fspath(player))
            kept = run._kept(names[-1]) if isinstance(run, Run) else None
            agents.append(stable.agent(names[-1], kept))
        elif isinstance(run, Run):
            epoch = None if player == "latest" else whole("an epoch", player)
            names.append("latest" if epoch is None else snapshot_name(epoch))
            agents.append(stable.net_agent(names[-1], run.weights(epoch)))
        else:
            raise ValueError(f"the player {player!r} needs a Run, not the name of a game")
    return stable.game, short_names(names), agents
