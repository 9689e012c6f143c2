"""Writes selfplay.usi: Fairy-Stockfish against itself, a game to a line.

python data/shogi/make_games.py --games 300 > data/shogi/selfplay.usi

The engine searches a fixed number of nodes on one thread, and game k depends only on k, so one
version of the engine always gives the same games. To vary them, each of the first moves is drawn
from the engine's best few. The play is weak, and a few games repeat.
"""

import argparse
import random
import re
import subprocess
import sys

import cshogi

NODES = 2000
VARIED_PLIES, CANDIDATES, MARGIN = 12, 5, 60  # a drawn move is within MARGIN centipawns of the best
MOST_PLIES, RESIGN_AT = 160, -1500


class Engine:
    def __init__(self, program: str) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([program], stdin=pipe, stdout=pipe, text=True)
        lines = self.ask("usi", until="usiok")
        self.name = next(line for line in lines if line.startswith("id name"))[8:].strip()

    def ask(self, *commands: str, until: str) -> list[str]:
        print(*commands, sep="\n", file=self.process.stdin, flush=True)
        lines = []
        for line in self.process.stdout:
            lines.append(line)
            if line.startswith(until):
                return lines
        raise RuntimeError("the engine has stopped")

    def best(self, moves: list[str], count: int, nodes: int = NODES) -> list[tuple[int, str]]:
        """Scores and moves, best first."""
        option, position = f"setoption name MultiPV value {count}", " ".join(moves)
        go = f"go nodes {nodes}"
        found = {}
        for line in self.ask(option, f"position startpos moves {position}", go, until="bestmove"):
            if match := re.search(r"multipv (\d+) score (cp|mate) (-?\d+) .* pv (\S+)", line):
                found[int(match[1])] = (
                    int(match[3]) * (10**5 if match[2] == "mate" else 1),
                    match[4],
                )
        return [found[rank] for rank in sorted(found)]


def play(engine: Engine, seed: int) -> list[str]:
    engine.ask("usinewgame", "isready", until="readyok")
    board, moves, rng = cshogi.Board(), [], random.Random(seed)
    while len(moves) < MOST_PLIES and not board.is_game_over() and not board.is_draw():
        best = engine.best(moves, CANDIDATES if len(moves) < VARIED_PLIES else 1)
        if not best or best[0][0] <= RESIGN_AT:
            break
        move = rng.choice([move for score, move in best if score >= best[0][0] - MARGIN])
        if board.move_from_usi(move) not in board.legal_moves:  # the engine may mate by a pawn drop
            break
        board.push_usi(move)
        moves.append(move)
    return moves


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--engine", default="fairy-stockfish")
    parser.add_argument("--games", type=int, default=300)
    parser.add_argument("--first", type=int, default=0, help="the game to start from")
    arguments = parser.parse_args()
    engine = Engine(arguments.engine)
    if not arguments.first:
        print(f"# Engine self-play, not human games: {engine.name}, {NODES} nodes a move.")
    for seed in range(arguments.first, arguments.games):
        print("startpos moves", *play(engine, seed), flush=True)
        print(f"\r{seed + 1} of {arguments.games} games", end="", file=sys.stderr)
    engine.process.communicate("quit\n")


if __name__ == "__main__":
    main()
