"""Writes positions that Fairy-Stockfish has scored, as hcpe. A seed always gives the same.

python data/shogi/make_positions.py positions.hcpe --games 2000 --seed 1

The engine plays itself, with some moves at random so that bad positions are seen too.
"""

import argparse
import random

import cshogi
import numpy as np
from make_games import Engine
from tqdm import trange

NODES, MOST_PLIES, DECIDED_AT = 600, 200, 2000
RANDOM_IN_OPENING, OPENING_PLIES, RANDOM_LATER = 0.3, 16, 0.05


def play(engine: Engine, rng: random.Random) -> np.ndarray:
    board, moves = cshogi.Board(), []
    records, winner = np.zeros(MOST_PLIES, cshogi.HuffmanCodedPosAndEval), cshogi.DRAW
    while (
        len(moves) < MOST_PLIES and not board.is_draw() and (best := engine.best(moves, 1, NODES))
    ):
        score, move = best[0][0], board.move_from_usi(best[0][1])
        if move not in (legal := list(board.legal_moves)):  # the engine may mate by a pawn drop
            break
        record = records[len(moves)]
        board.to_hcp(record["hcp"])
        record["eval"], record["bestMove16"] = np.clip(score, -30000, 30000), cshogi.move16(move)
        if rng.random() < (RANDOM_IN_OPENING if len(moves) < OPENING_PLIES else RANDOM_LATER):
            move = rng.choice(legal)
        moves.append(cshogi.move_to_usi(move))
        if abs(score) >= DECIDED_AT:
            is_black = (board.turn == cshogi.BLACK) == (score > 0)
            winner = cshogi.BLACK_WIN if is_black else cshogi.WHITE_WIN
            break
        board.push(move)
    records["gameResult"] = winner
    return records[: len(moves)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out")
    parser.add_argument("--engine", default="fairy-stockfish")
    parser.add_argument("--games", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    engine, rng = Engine(arguments.engine), random.Random(arguments.seed)
    with open(arguments.out, "xb") as file:
        for _ in trange(arguments.games, unit="game"):
            file.write(play(engine, rng).tobytes())
    engine.process.communicate("quit\n")


if __name__ == "__main__":
    main()
