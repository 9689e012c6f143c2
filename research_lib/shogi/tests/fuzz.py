"""Run in a process of its own by test_fuzz, as a crash in cshogi would end pytest."""

import random
import resource
import warnings
from collections import Counter
from pathlib import Path

import cshogi
import psutil

from research_lib import shogi

from . import samples


def cap(seconds, more_bytes):
    memory = psutil.Process().memory_info().vms + more_bytes
    resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))


def mutants(seed, count):
    rng = random.Random(seed)
    writers = samples.as_usi, samples.as_csa, samples.as_kif, samples.as_ki2
    games = [samples.random_game(seed + skip, skip, length=6) for skip in (0, 40, 90, 150)]
    records = samples.ALL + [write(*game) for game in games for write in writers]
    for _ in range(count):
        text = rng.choice(records)
        for _ in range(rng.choice([1, 1, 2, 5])):
            at, other = rng.randrange(len(text) + 1), rng.choice([text, *records]) or "9"
            start = rng.randrange(len(other))
            piece = other[start : start + rng.choice([0, 1, 1, 1, 3, 30])] * rng.choice(
                [1, 1, 1, 40]
            )
            text = text[:at] + piece + text[at + rng.choice([0, len(piece), len(piece), 9, 999]) :]
        content = bytearray(text.encode(rng.choice(["utf-8", "cp932"]), errors="replace"))
        if content and rng.random() < 0.1:
            content[rng.randrange(len(content))] = rng.randrange(256)
        yield bytes(content)


def long_runs():
    """What makes a careless regular expression take quadratic time."""
    starts = "", "sfen ", "P+", "PI\n", "手合割:平手\n1 ", "手合割:平手\n1 同", "先手の持駒:"
    starts += "▲7六歩", "▲7六歩(", "▲7六歩 まで1手", "▲7六歩\n手数="
    for run in "\r", " ", "1", "9/", "\u0301\u0316", "00FU", "歩", ",", "同 ", ":":
        for start in starts:
            yield (start + run * (200_000 // len(run)) + "!").encode()


def outcomes(contents, path):
    warnings.simplefilter("ignore")
    counts = Counter()
    for content in contents:
        Path(path).write_bytes(content)  # stays, if it is the one that fails
        try:
            games = shogi.read(path, strict=False)
        except ValueError as error:
            if len(str(error)) > 1000:
                raise
            counts["refused"] += 1
            continue
        counts["read"] += 1
        for game in games:
            board = cshogi.Board(game.start)
            assert board.sfen() == game.start
            for move in game.moves:
                assert move in [cshogi.move_to_usi(legal) for legal in board.legal_moves]
                board.push_usi(move)
    return counts
