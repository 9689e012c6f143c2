"""`evaluate`, `payoff` and `watch`: games between a run's epochs, bots and files."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..agents import Agent, AgentFactory, MixtureAgent, NetAgent, short_names
from ..common import interruptible, seeded
from ..config import Config, PathLike, checked, checks, whole
from ..league.payoff import Payoff, round_robin
from ..league.pool import is_snapshot, snapshot_name
from ..playing.play import Matches, play
from ..playing.replay import Replay
from ..playing.scores import Score
from .files import SETTINGS, opponent_sources
from .run import Run, members

Player = int | PathLike | Run
"""A saved epoch, "latest", "mixture", a snapshot's or a script's name, a file, or another run."""
_MAX_GAMES = 10**7


@interruptible()
def evaluate(
    run: Run | Config | str | type,
    opponents: Sequence[Player] | None = None,
    *,
    player: Player = "latest",
    games: int = 400,
    best: bool = True,
    seed: int = 0,
    simulations: int | None = None,
) -> dict[str, Score]:
    """Score a player against each opponent. It takes each seat in turn, and they all the others.

    Parameters
    ----------
    run : Run, Config, str or type
        A run or, if no player is one of its epochs, a game's name, class or settings.
    opponents : list, optional
        Each is given as `player` is. By default the run's ``eval_opponents``, or ``"random"``.
    player : int, str or path, default "latest"
        ``"latest"``, the run's ``"mixture"``, a saved epoch, a script's name, a ``.pth`` file, a
        Kaggle agent's file, or another run or its folder.
    games : int, default 400
        Against each opponent.
    best : bool, default True
        Whether nets play their best move. If not, they sample.
    seed : int, default 0
        The same seed gives the same games.
    simulations : int, optional
        Of the search before each move of `player`. By default, and for opponents, each net
        searches as it did in training.

    Returns
    -------
    dict of Score
        By the opponent's name.

    Examples
    --------
    >>> from research_lib import selfplay
    >>> scores = selfplay.evaluate("tictactoe", ["random", "perfect"], player="perfect")
    >>> scores["random"].low > 0.9
    True
    >>> print(scores["perfect"])
    0.500 (0.451 to 0.549)
    """
    games = whole("games", games, 1, _MAX_GAMES)
    if opponents is None and isinstance(run, Run):
        opponents = run.config.eval_opponents
    factory = _factory(run)
    names, others = _agents(run, factory, opponents or ["random"], None)
    _, [agent] = _agents(run, factory, [player], simulations)
    with seeded(checked("seed", seed)) as random:
        matches = Matches(factory.game, games, best, random)
        return {name: matches.score(agent, one) for name, one in zip(names, others, strict=True)}


@interruptible()
def payoff(
    run: Run | Config | str | type,
    players: Sequence[Player] | None = None,
    *,
    games: int = 200,
    best: bool = True,
    seed: int = 0,
    simulations: int | None = None,
) -> Payoff:
    """Play every pair of players against each other, sharing the seats evenly.

    Parameters
    ----------
    run : Run, Config, str or type
        A run or, if no player is one of its epochs, a game's name, class or settings.
    players : list, optional
        Two or more of ``"latest"``, saved epochs, scripts' names and files. By default the run's
        ``eval_opponents`` and up to eight of its saved epochs.
    games : int, default 200
        For each pair.
    best : bool, default True
        Whether nets play their best move. If not, they sample.
    seed : int, default 0
        The same seed gives the same games.
    simulations : int, optional
        Of the search before each move of every net. By default as it did in training.

    Returns
    -------
    Payoff

    Examples
    --------
    >>> from research_lib import selfplay
    >>> table = selfplay.payoff("tictactoe", ["random", "perfect"])
    >>> table.ratings["perfect"] > table.ratings["random"] + 300
    True
    """
    games = whole("games", games, 1, _MAX_GAMES)
    if players is None and isinstance(run, Run):
        saved = run.epochs
        spaced = np.linspace(0, len(saved) - 1, min(len(saved), 8)).round().astype(int)
        players = [*(run.config.eval_opponents or ()), *(saved[k] for k in spaced)]
    factory = _factory(run)
    names, agents = _agents(run, factory, players or [], simulations)
    with seeded(checked("seed", seed)) as random:
        return round_robin(Matches(factory.game, games, best, random), names, agents)


@interruptible()
def watch(
    run: Run | Config | str | type,
    players: Sequence[Player] = ("latest",),
    *,
    best: bool = True,
    seed: int = 0,
    seconds_per_step: float = 0.25,
    simulations: int | None = None,
) -> Replay:
    """Play one game, which a notebook shows as an animation.

    Parameters
    ----------
    run : Run, Config, str or type
        A run or, if no player is one of its epochs, a game's name, class or settings.
    players : list, default ("latest",)
        For each seat ``"latest"``, a saved epoch, a script's name or a file. The last one fills
        the seats that are left.
    best : bool, default True
        Whether nets play their best move. If not, they sample.
    seed : int, default 0
        The same seed gives the same game.
    seconds_per_step : float, default 0.25
        The pace of the animation.
    simulations : int, optional
        Of the search before each move of every net. By default as it did in training.

    Returns
    -------
    Replay

    Examples
    --------
    >>> from research_lib import selfplay
    >>> game = selfplay.watch("tictactoe", ["perfect"])
    >>> game.outcomes, len(game)
    ([0.0, -0.0], 10)
    """
    pace = checks.real("seconds_per_step", seconds_per_step, 0.001, 60)
    factory = _factory(run)
    game, (names, agents) = factory.game, _agents(run, factory, players, simulations)
    if not 1 <= len(agents) <= game.seats:
        raise ValueError(f"{game.name} takes 1 to {game.seats} players, not {len(agents)}")
    seating = np.arange(game.seats).clip(max=len(agents) - 1)[None]
    with seeded(checked("seed", seed)) as random:
        boards = game.start(np.ones(seating.shape, bool), random)
        frames = [boards.frame(0)]
        end = play(boards, agents, seating, best, random, lambda _: frames.append(boards.frame(0)))
    return Replay([names[k] for k in seating[0]], end.outcomes[0].tolist(), frames, pace)


def _factory(run: Run | object) -> AgentFactory:
    if isinstance(run, Run):
        return run.factory
    return AgentFactory(run if isinstance(run, Config) else Config(run))


def _agents(
    run: Run | object, factory: AgentFactory, players: Sequence[Player], simulations: int | None
) -> tuple[list[str], list[Agent]]:
    """Each player's name and agent."""
    simulations = None if simulations is None else checked("simulations", simulations)
    sources: dict[str, str] = {}
    if isinstance(run, Run):  # its own copy of a file counts, whatever has become of the original
        trained_against, evaluated_against = opponent_sources(run.folder, run.config)
        sources = evaluated_against | trained_against
    names, agents = [], list[Agent]()
    for player in [players] if isinstance(players, str | int | os.PathLike | Run) else players:
        name = os.fspath(player) if isinstance(player, os.PathLike) else player
        if isinstance(name, Run) or _is_folder(name, factory):
            other = name if isinstance(name, Run) else Run(str(name))
            _require_same_game(other, factory)
            names.append(other.folder.name if isinstance(name, Run) else str(name))
            agents.append(_own_agent(other, "mixture", simulations))
        elif isinstance(name, str) and name not in ("latest", "mixture") and not is_snapshot(name):
            names.append(name)
            agents.append(agent := factory.agent(sources.get(name, name)))
            if isinstance(agent, NetAgent):
                count = _simulations_of(name) if simulations is None else simulations
                agents[-1] = factory.searching(agent, count)
        elif isinstance(run, Run):
            names.append(name if isinstance(name, str) else snapshot_name(whole("an epoch", name)))
            agents.append(_own_agent(run, name, simulations))
        else:
            raise ValueError(f"the player {player!r} needs a Run, not the name of a game")
    return short_names(names), agents


def _is_folder(name: object, factory: AgentFactory) -> bool:
    """A bot's name comes first."""
    if not isinstance(name, str) or name in ("latest", "mixture", "random", *factory.game.scripts):
        return False
    return os.path.isdir(os.path.expanduser(name))


def _require_same_game(run: Run, factory: AgentFactory) -> None:
    if run.factory.identity != factory.identity:
        raise ValueError(f"{run!r} cannot play {factory.game.name} as it is set up here")


def _simulations_of(file: str) -> int | None:
    """Those of the run whose models/ holds the file, if any does."""
    models = Path(file).expanduser().absolute().parent
    is_a_runs = models.name == "models" and (models.parent / SETTINGS).is_file()
    return Run(models.parent).config.simulations if is_a_runs else None


def _own_agent(run: Run, player: int | str, simulations: int | None) -> Agent:
    count = run.config.simulations if simulations is None else simulations
    states, chances = zip(*members(run, player), strict=True)
    nets = [run.factory.net_agent(str(player), state) for state in states]
    agents: list[Agent] = [run.factory.searching(net, count) for net in nets]
    if player == "mixture" and run.config.choice == "nash":
        return MixtureAgent(agents, chances, samples=not count)
    return agents[0]
