"""Records as real programs write them."""

import csv
import re

import pytest

from research_lib import shogi

from .samples import START

REFUSED = dict.fromkeys(["9fu.csa", "9fu.kif", "9fu_komabetsu.csa"], "two pawns on file 2")
REFUSED["index.csv"] = "is not a CSA, KIF or USI record"
EIGHT_PIECES = "3gkg3/9/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL w - 1"
# Where cshogi's parser fails. Read off the files: the start, the length, and the last move.
EXPECTED = {
    "8mai_hirate.csa": (EIGHT_PIECES, 25, "4c3d"),
    "chudan.csa": (START, 3, "8h2b+"),
    "example.csa": (START, 2, "3c3d"),
    "formal.csa": (START, 2, "3c3d"),
    "illegal_lose.csa": (START, 2, "3c3d"),
    "illegal_win.csa": (START, 2, "3c3d"),
    "noeol.csa": (START, 2, "3c3d"),
    "fork-notime.kif": (START, 3, "2g2f"),
    "fork-test.kif": (START, 3, "2g2f"),
    "shogidb2.kifu": (START, 110, "B*9d"),
    "kifu_for_iphone.kif": ("3sks3/9/4+P4/6+B2/9/9/9/9/9 b S2rb4gs4n4l17p 1", 3, "S*6b"),
    "taichitsume.kif": ("6+Pnl/6Sk1/6sp1/9/8P/9/9/9/9 b GS2r2b3gs3n3l15p 1", 7, "3a3b"),
    "shogidokoro.kifu": ("4+B2n1/7k1/6pp1/7gp/4P3P/9/9/9/9 b RBSNr3g3s2n4l13p 1", 19, "3b2b+"),
}


def by_cshogi(path, encoding):
    import cshogi
    from cshogi import CSA, KIF

    text = path.read_text(encoding="cp932" if encoding == "sjis" else "utf-8-sig", errors="replace")
    if path.suffix == ".usi":
        return [shogi.Game(START, line.split()[2:]) for line in text.splitlines()]
    if path.suffix == ".csa":
        (parsed,) = CSA.Parser.parse_str(text)
    else:
        parsed = KIF.Parser.parse_str(re.split("^変化", text, flags=re.M)[0])
    return [shogi.Game(parsed.sfen, [cshogi.move_to_usi(move) for move in parsed.moves])]


def test_every_file_is_read_rightly_or_refused_with_its_reason(public_data):
    folder = public_data / "shogi"
    with (folder / "index.csv").open(encoding="utf-8") as file:
        index = {row["file"]: row for row in csv.DictReader(file)}
    assert len(index) > 40
    for path in sorted(folder.iterdir()):
        if path.name in REFUSED:
            with pytest.raises(ValueError, match=REFUSED[path.name]):
                shogi.read(path)
        elif path.name in EXPECTED:
            (game,) = shogi.read(path)
            assert (game.start, len(game.moves), game.moves[-1]) == EXPECTED[path.name], path.name
        else:
            row, games = index[path.name], shogi.read(path)
            assert games == by_cshogi(path, row["encoding"]), path.name
            if row["cshogi_parse_file"] == "ok":
                assert sum(len(game.moves) for game in games) == int(row["moves_replayed"])


def test_the_folder_lists_what_it_skipped(public_data):
    with pytest.warns(UserWarning, match="skipped 4"):
        games = shogi.read(public_data / "shogi")
    assert {entry.source for entry in games.skipped} == set(REFUSED)
    assert len(games) == len(list((public_data / "shogi").iterdir())) - len(REFUSED) + 499
