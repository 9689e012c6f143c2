"""Play runs, model files, agents' files and bots against each other, and rate them."""

import argparse
import itertools
from pathlib import Path
from typing import TYPE_CHECKING

from .._support.text import printable
from ._errors import warnings_as_notes

if TYPE_CHECKING:
    from ..selfplay import Payoff


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "players",
        nargs="+",
        metavar="PLAYER",
        help="a run's folder, a .pth file, a Kaggle agent's .py file, or a bot's name; "
        "one alone meets the game's usual opponents",
    )
    add("--game", help="default: that of the first run, or else hungry_geese")
    add("--games", type=int, default=200, metavar="N", help="for each pair (default 200)")
    add("--sample", action="store_true", help="nets draw their moves, and do not play their best")
    add("--simulations", type=int, metavar="N", help="of each net's search (default: as trained)")
    add("--seed", type=int, default=0, metavar="N", help="default 0")


def run(arguments: argparse.Namespace) -> int:
    from .. import selfplay

    players = arguments.players
    paths = [Path(one).expanduser().absolute() for one in players]
    # A model in a run's models/ shows its game too.
    folders = [*paths, *(path.parent.parent for path in paths if path.parent.name == "models")]
    runs = [selfplay.Run(folder) for folder in folders if (folder / "run.json").is_file()]
    config = selfplay.Config(arguments.game or "hungry_geese")
    where: selfplay.Run | selfplay.Config = config
    if runs and arguments.game in (None, runs[0].config.game):
        where, config = runs[0], runs[0].config
    options = {name: getattr(arguments, name) for name in ("games", "seed", "simulations")}
    options["best"] = not arguments.sample
    with warnings_as_notes():
        if len(players) > 1:
            _show(selfplay.payoff(where, players, **options))
            return 0
        game = selfplay.make_game(config.game, config.game_args)
        usual = config.eval_opponents or game.defaults.get("eval_opponents")
        for name, score in selfplay.evaluate(where, usual, player=players[0], **options).items():
            print(f"score against {printable(name)}: {score} in {score.games} games")
    return 0


def _show(table: "Payoff") -> None:
    from ..selfplay.league.payoff import rating_margins

    assert table.pairs is not None
    names, ratings = [printable(name) for name in table.names], list(table.ratings.values())
    width, margins = max(map(len, names)), rating_margins(table)
    order = sorted(range(len(names)), key=lambda k: -ratings[k])
    print("Ratings on the Elo scale, with 95% intervals")
    for k in order:
        print(f"  {names[k]:<{width}}  {ratings[k]:+5.0f} ± {margins[k]:.0f}")
    print("Scores, with 95% intervals")
    for i, j in itertools.combinations(order, 2):
        if score := table.pairs.get((table.names[i], table.names[j])):
            print(f"  {names[i]:<{width}}  against  {names[j]:<{width}}  {score}")
