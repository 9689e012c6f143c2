"""Archives, and what a record says of its players."""

# ruff: noqa: RUF001

import gzip
import io
import shutil
import tarfile
import zipfile
from datetime import date

import pytest

from research_lib import shogi

CSA = "V2.2\nN+{}\nN-Bo\n$START_TIME:2024/03/0{} 10:00:00\nPI\n+\n{}+7776FU\n%TORYO\n"
RATES = "'black_rate:Al+0f3a:3345.5\n'white_rate:Bo+77:-12\n"
KIF = "先手：{}\n後手：藤井 聡太\n棋戦：x\n開始日時：{}\n手合割：平手\n1 ７六歩(77)\n2 投了\n"
KI2 = "対局日：1999年1月2日\n下手：{}\n上手：B\n▲７六歩 △３四歩\nまで2手\n"


def details(games):
    return [(game.players, game.date, game.ratings) for game in games]


@pytest.mark.parametrize("between", ["", "/\n"])
def test_each_csa_game_has_its_own(read, between):
    games = read(between.join([CSA.format("Al, Jr", 1, RATES), CSA.format("Cy", 2, "")]))
    assert details(games) == [
        (("Al, Jr", "Bo"), date(2024, 3, 1), (3345.5, -12)),
        (("Cy", "Bo"), date(2024, 3, 2), (None, None)),
    ]
    assert games[0] == games[1]


def test_each_japanese_game_has_its_own(read):
    text = KIF.format("甲(1520)", "2016/12/24 9:00") + KIF.format("乙", "1700/00/00")
    assert details(read(text.encode("cp932"))) == [
        (("甲", "藤井 聡太"), date(2016, 12, 24), (1520, None)),
        (("乙", "藤井 聡太"), None, (None, None)),
    ]
    assert details(read(KI2.format("A") + KI2.format("C"))) == [
        ((name, "B"), date(1999, 1, 2), (None, None)) for name in "AC"
    ]
    assert details(read("startpos moves 7g7f")) == [(("", ""), None, (None, None))]


def test_names_and_ratings_are_those_that_cshogi_reads(public_data):
    from cshogi import CSA

    [path] = [p for p in public_data.glob("shogi/*.csa") if b"black_rate" in p.read_bytes()]
    [ours], [theirs] = shogi.read(path), CSA.Parser.parse_file(str(path))
    assert (list(ours.players), list(ours.ratings)) == (theirs.names, theirs.ratings)


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar", "7z"])
def test_an_archive_reads_like_its_folder(tmp_path, need_module, kind):
    (folder := tmp_path / "in/2024").mkdir(parents=True)
    (folder / "a.csa").write_text(CSA.format("Al", 1, RATES))
    (folder / "b.kif.gz").write_bytes(gzip.compress(KIF.format("甲", "").encode()))
    (folder / "._a.csa").write_bytes(b"\0")
    if kind == "7z":
        with need_module("py7zr").SevenZipFile(archive := tmp_path / "games.7z", "w") as file:
            file.writeall(folder, "2024")
    else:
        archive = shutil.make_archive(tmp_path / "games", kind, folder.parent)
    (tmp_path / "box").mkdir()
    archive = shutil.move(archive, tmp_path / "box/GAMES.dat")
    for path in archive, archive.parent:
        games = sorted(shogi.read(path), key=lambda game: game.source)
        assert details(games) == details(shogi.read(folder))
        assert games[0].source == "GAMES.dat/2024/a.csa"


def test_a_damaged_archive_keeps_what_came_first_and_no_name_is_used_as_a_path(tmp_path):
    with tarfile.open(path := tmp_path / "a.tar", "w") as archive:
        for name, data in ("../../out.usi", b"7g7f"), ("cut.usi", b"2g2f\n" * 2000):
            (member := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    path.write_bytes(path.read_bytes()[:4000])
    with pytest.warns(UserWarning, match="a.tar: cannot be unpacked"):
        assert [game.moves for game in shogi.read(path)] == [["7g7f"]]
    assert list(tmp_path.iterdir()) == [path]


def test_a_damaged_member_of_a_zip_costs_no_other(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        for move in "1g1f", "2g2f", "3g3f":
            archive.writestr(f"{move[0]}.usi", move)
    path.write_bytes(path.read_bytes().replace(b"2g2f", b"4g4f"))
    with pytest.warns(UserWarning, match="skipped 1.*a.zip/2.usi: cannot be unpacked"):
        assert [game.moves for game in shogi.read(path)] == [["1g1f"], ["3g3f"]]


def test_a_member_past_the_limit_is_not_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("big.usi", bytes(2**26 + 1))
    with pytest.raises(ValueError, match=r"a.zip/big.usi: is past the size limit"):
        shogi.read(tmp_path / "a.zip")
