"""How well learned tables play, and whether YaneuraOu evaluates as they do.

python benchmarks/shogi_strength.py [--yaneuraou PROGRAM] --out data/benchmarks/shogi_strength.json

Matches run in cshogi's runner, from openings that are each played with both colours. The limits are
in nodes, so the results do not depend on the machine.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path

import cshogi
import numpy as np
import report
from cshogi import cli
from report import Record
from scipy import stats

from research_lib import shogi

DATA = Path(__file__).parent.parent / "data/shogi"
PLAY = shlex.join([sys.executable, "-m", "research_lib.cli", "shogi", "play"])
OPENING_PLIES, MOST_PLIES, THEIR_NODES = 12, 320, 2000
# cshogi's runner sends only clocks, and Fairy-Stockfish has no option for a number of nodes.
FAIRY = f"sed -u 's/^go.*/go nodes {THEIR_NODES}/;/^quit/q' | {{}}"


def _play(folder: Path, commands: list[str], nodes: int, openings: list[str]) -> Record:
    folder.mkdir()
    for k, command in enumerate(commands):
        (folder / f"{k}.sh").write_text(f"#!/bin/sh\n{command}\n")
        (folder / f"{k}.sh").chmod(0o755)
    (folder / "openings").write_text("".join(f"startpos moves {line}\n" for line in openings))
    engines = [str(folder / f"{k}.sh") for k in range(2)]
    options = [{"NodesLimit": nodes} if PLAY in command else {} for command in commands]
    rules = {"games": 2 * len(openings), "draw": MOST_PLIES, "opening": str(folder / "openings")}
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
        return cli.main(*engines, *options, **rules, opening_seed=0, keep_process=True)


def match(options: argparse.Namespace, opponent: str, games: int, nodes: int) -> Record:
    lines = dict.fromkeys(
        " ".join(g.moves[:OPENING_PLIES]) for g in shogi.read(DATA / "selfplay.usi")
    )
    openings = list(lines)[-games // 2 :]
    commands = [f"{PLAY} {shlex.quote(str(options.tables.resolve()))}", opponent]
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(2) as pool:
        halves = [
            pool.submit(_play, Path(folder, str(k)), commands, nodes, openings[k::2])
            for k in (0, 1)
        ]
        won, lost, drawn = (
            sum(half.result()[key] for half in halves)
            for key in ("engine1_won", "engine2_won", "draw")
        )
    games = won + lost + drawn
    interval = stats.binomtest(won + drawn // 2, games).proportion_ci(method="wilson")
    counts = {"nodes": nodes, "won": won, "drawn": drawn, "lost": lost}
    return counts | {"score": (won + drawn / 2) / games, "interval": list(map(float, interval))}


def material(options: argparse.Namespace) -> Iterator[Record]:
    record = match(options, PLAY, options.games, options.nodes)
    yield record | {"goal": 0.9, "met": record["score"] >= 0.9}


def from_games(options: argparse.Namespace) -> Iterator[Record]:
    """Against `shogi.learn` with its defaults on the project's games, as the first release did."""
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run.npz")
        shogi.learn(shogi.read(DATA / "selfplay.usi"), checkpoint=run, progress=False)
        record = match(options, f"{PLAY} {shlex.quote(str(run))}", options.games, options.nodes)
    yield record | {"goal": 0.7, "met": record["score"] >= 0.7}


def fairy_stockfish(options: argparse.Namespace) -> Iterator[Record]:
    program = shutil.which("fairy-stockfish", path=f"{os.environ['PATH']}:/usr/games")
    for nodes in THEIR_NODES, 5 * options.nodes:
        yield match(options, FAIRY.format(program), options.games // 3, nodes)


def yaneuraou(options: argparse.Namespace) -> Iterator[Record]:
    if not options.yaneuraou:
        return
    tables, sfens = shogi.load(options.tables).tables, []
    for game in shogi.read(DATA / "selfplay.usi")[:40]:
        board = cshogi.Board(game.start)
        sfens += [board.sfen() for move in game.moves if board.push_usi(move)][::6]
    with tempfile.TemporaryDirectory() as folder:
        tables.save_kppt(folder)
        asked = "".join(f"position sfen {sfen}\ne\n" for sfen in sfens)
        commands = f"usi\nsetoption name EvalDir value {folder}\nisready\n{asked}quit\n"
        said = subprocess.check_output([options.yaneuraou], input=commands.encode())
    theirs = np.array(re.findall(rb"eval = (-?\d+)", said), int)
    equal = int((theirs == np.trunc([tables.evaluate(sfen) for sfen in sfens])).sum())
    name = re.search(rb"id name (.*)", said)[1].decode().strip()
    yield {"engine": name, "positions": len(sfens), "equal": equal, "met": equal == len(sfens)}


def main() -> int:
    parts = {part.__name__: part for part in (material, from_games, fairy_stockfish, yaneuraou)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tables", type=Path, default=DATA / "tables.npz")
    parser.add_argument("--games", type=int, default=60)
    parser.add_argument("--nodes", type=int, default=10_000, help="for each move of our engine")
    parser.add_argument("--yaneuraou", help="a build of its KPPT edition")
    options = report.parse(parser, parts, has_device=False)
    return report.run(parts, options, {"cores": report.cores()}, keep_other_parts=True)


if __name__ == "__main__":
    sys.exit(main())
