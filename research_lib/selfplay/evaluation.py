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
from .play import pairwise, play
from .pool import snapshot_name
from .run import Run
from .seeds import seeded

Player = int | str | os.PathLike[str]
"""A saved epoch, "latest", the name of a script, or a file."""
_Z = 1.959964
_GAMES_AT_ONCE = 1024
_MAX_GAMES = 10**7


class Score(NamedTuple):
    """The share of opponents beaten, ties counting half, and its 95% interval."""

    mean: float
    low: float
    high: float
    games: int

    @classmethod
    def of(cls, scores: Sequence[float] | Array) -> "Score":
        """Wilson's interval. No score between 0 and 1 varies more than a coin, so it errs wide."""
        games, mean = len(scores), float(np.mean(scores))
        pull = _Z**2 / games
        centre = (mean + pull / 2) / (1 + pull)
        half = math.sqrt(pull * mean * (1 - mean) + pull**2 / 4) / (1 + pull)
        return cls(mean, min(max(centre - half, 0), mean), max(min(centre + half, 1), mean), games)

    def __str__(self) -> str:
        return f"{self.mean:.3f} ({self.low:.3f} to {self.high:.3f})"


@dataclass(frozen=True)
class Payoff:
    names: list[str]
    wins: Array
    """[i, j]: how often a seat of i finished above a seat of j, ties counting half."""

    @property
    def scores(self) -> Array:
        """[i, j]: i's win rate against j."""
        meetings = self.wins + self.wins.T
        return np.divide(self.wins, meetings, out=np.full(meetings.shape, 0.5), where=meetings > 0)

    @property
    def ratings(self) -> dict[str, float]:
        """Bradley–Terry strengths on the Elo scale, with the mean 0."""
        import choix

        # Half a win each way keeps the rating of an unbeaten agent finite.
        wins = self.wins + (1 - np.eye(len(self.names))) / 2
        strengths = choix.ilsr_pairwise_dense(wins, max_iter=10_000)
        return dict(zip(self.names, (strengths * 400 / math.log(10)).tolist(), strict=True))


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
    wins = np.zeros((len(names), len(names)))
    with seeded(checked("seed", seed)) as random:
        for pair in itertools.combinations(range(len(names)), 2):
            for numbers in _in_batches(games):
                seating = layouts[numbers % len(layouts)].astype(int)
                two = [agents[k] for k in pair]
                played = play(game, two, seating, np.full(seating.shape, best), random)
                wins[np.ix_(pair, pair)] += pairwise(played.outcomes, seating, 2)
    return Payoff(names, wins)


def score(
    game: Game,
    agent: Agent,
    opponent: Agent,
    games: int,
    best: bool,
    random: np.random.Generator,
    tick: Callable[[], object] = lambda: None,
) -> Score:
    scores = []
    for numbers in _in_batches(games):
        mine = numbers[:, None] % game.seats == np.arange(game.seats)
        outcomes = play(
            *(game, [agent, opponent], 1 - mine, np.full(mine.shape, best), random),
            followed=mine,
            tick=lambda boards: tick(),
        ).outcomes
        if game.seats == 1:
            scores.append((outcomes[:, 0].clip(-1, 1) + 1) / 2)
        else:
            lead = np.sign(outcomes[mine][:, None] - outcomes).sum(axis=1)
            scores.append((lead / (game.seats - 1) + 1) / 2)
    every = np.concatenate(scores)
    if np.isnan(every).all():
        raise ValueError(f"{game.name} discarded every game: reset() or step() gave a true value")
    return Score.of(every[~np.isnan(every)])


def _in_batches(games: int) -> list[Array]:
    return np.array_split(np.arange(games), -(-games // _GAMES_AT_ONCE))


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
