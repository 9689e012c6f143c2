"""Move agreement on held-out games against material alone, and an epoch's time by worker count.

python benchmarks/shogi.py --out data/benchmarks/shogi.json

The part "public" reads shogi/games500.usi in the folder that RESEARCH_LIB_DATA names.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import cshogi
import numpy as np
import report
from report import Record

from research_lib import shogi
from research_lib.trace import Trace

OWN_GAMES = Path(__file__).parent.parent / "data/shogi/selfplay.usi"
CLEAR_GAIN = 0.05  # the whole 95% interval must lie this far above the baseline

ON_EACH_RANK = """
import sys
from mpi4py import MPI
from research_lib import shogi

folder, epochs = sys.argv[1], int(sys.argv[2])
master = MPI.COMM_WORLD.rank == 0
train, test = (shogi.read(f"{folder}/{name}") if master else [] for name in ("train", "test"))
options = {"epochs": epochs, "held_out": test, "checkpoint": f"{folder}/run", "progress": False}
if result := shogi.learn(train, MPI.COMM_WORLD, **options):
    result.trace.save(f"{folder}/trace")
"""


def split(path: Path) -> tuple[list[shogi.Game], list[shogi.Game]]:
    """The last fifth of the distinct games is held out. No setting was chosen by looking at it."""
    games = list({(game.start, *game.moves): game for game in shogi.read(path)}.values())
    return games[: len(games) * 4 // 5], games[len(games) * 4 // 5 :]


def on_farm(
    train: list[shogi.Game], test: list[shogi.Game], ranks: int, epochs: int
) -> tuple[shogi.Result, Trace]:
    with tempfile.TemporaryDirectory() as folder:
        for name, games in ("train", train), ("test", test):
            lines = (f"sfen {game.start} moves {' '.join(game.moves)}\n" for game in games)
            Path(folder, name).write_text("".join(lines))
        script = [sys.executable, "-m", "mpi4py", "-c", ON_EACH_RANK, folder, str(epochs)]
        subprocess.run(["mpiexec", "-n", str(ranks), *script], check=True)
        return shogi.load(Path(folder, "run")), Trace.load(Path(folder, "trace"))


def turns(game: shogi.Game) -> Iterator[tuple[str, str]]:
    """Each position, without its move number, and the move that was played there."""
    board = cshogi.Board(game.start)
    for move in game.moves:
        yield board.sfen().rsplit(" ", 1)[0], move
        board.push_usi(move)


def compare(tables: shogi.Tables, games: list[shogi.Game], leave_out: set[str]) -> Record:
    """The interval resamples whole games, as a game's positions are not independent."""
    material, rows = shogi.Tables(), []
    for game in games:
        kept = [shogi.Game(f"{at} 1", [move]) for at, move in turns(game) if at not in leave_out]
        credits = [sum(t.agreement([turn]) for turn in kept) for t in (material, tables)]
        rows.append([len(kept), *credits])
    count, before, after = np.sum(rows, axis=0)
    drawn = np.random.default_rng(0).choice(np.array(rows), (2000, len(rows))).sum(axis=1)
    low, high = np.quantile((drawn[:, 2] - drawn[:, 1]) / drawn[:, 0], [0.025, 0.975]).tolist()
    return {
        "games": len(games),
        "positions": int(count),
        "material": before / count,
        "learned": after / count,
        "gain_95": [low, high],
        "met": low > CLEAR_GAIN,
    }


def agreement(
    path: Path, options: argparse.Namespace, **others: list[shogi.Game]
) -> Iterator[Record]:
    train, test = split(path)
    result, _ = on_farm(train, test, options.ranks, options.epochs)
    history = [row._asdict() for row in result.history]
    yield {"file": path.name, "games": len(train), "ranks": options.ranks, "history": history}
    seen = {position for game in train for position, _ in turns(game)}
    yield {"on": "held-out games", **compare(result.tables, test, set())}
    yield {"on": "their positions that no training game has", **compare(result.tables, test, seen)}
    for name, games in others.items():
        yield {"on": name, **compare(result.tables, games, set())}


def own(options: argparse.Namespace) -> Iterator[Record]:
    yield from agreement(OWN_GAMES, options)


def public(options: argparse.Namespace) -> Iterator[Record]:
    if not (folder := os.environ.get("RESEARCH_LIB_DATA")):
        sys.exit("the part 'public' needs RESEARCH_LIB_DATA, a folder with shogi/games500.usi")
    files = sorted(Path(folder, "shogi").glob("kifu[0-9]*.csa"))
    others = (
        {"professionals": [game for file in files for game in shogi.read(file)]} if files else {}
    )
    yield from agreement(Path(folder, "shogi/games500.usi"), options, **others)


def workers(options: argparse.Namespace) -> Iterator[Record]:
    checksums = set()
    for ranks in sorted({1, options.ranks}):
        result, trace = on_farm(*split(OWN_GAMES), ranks, epochs=1)
        checksums.add(zlib.crc32(result.tables.kpp, zlib.crc32(result.tables.kkp)))
        yield {
            "ranks": ranks,
            "epoch_seconds": result.history[1].seconds,
            "rank_seconds": trace.totals(),
            "met": len(checksums) == 1,  # the same tables
        }


def main() -> int:
    parts = {"own": own, "public": public, "workers": workers}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--ranks", type=int, default=report.cores() + 1)
    return report.run(parts, report.parse(parser, parts), report.about_device("numpy"))


if __name__ == "__main__":
    sys.exit(main())
