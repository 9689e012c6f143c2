import bz2
import gzip
import lzma
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from research_lib import shogi
from research_lib._support import memory
from research_lib.shogi.records import reader, text

from . import samples
from .samples import CSA, DIAGRAM_CSA, DIAGRAM_KIF, KI2, KIF, MOVES, START, USI

GAME = shogi.Game(START, MOVES)
WIDE_KIF = samples.full_width(KIF)
EACH_NOTATION = pytest.mark.parametrize(
    "record", [USI, CSA, WIDE_KIF, samples.full_width(KI2)], ids=["usi", "csa", "kif", "ki2"]
)


@EACH_NOTATION
@pytest.mark.parametrize("encoding", ["cp932", "utf-8", "utf-8-sig", "utf-16"])
def test_encoding_line_ends_and_extension_do_not_matter(read, record, encoding):
    for name, line_end in ("a.kif", "\n"), ("a.kifu", "\r\n"), ("a.csa", "\r"), ("a", " \r\r\n\n"):
        assert read(record.replace("\n", line_end).encode(encoding), name) == [GAME]


@EACH_NOTATION
def test_a_title_and_a_missing_last_line_end_do_not_matter(read, record):
    assert read("Club games, 2026\n\n" + record.rstrip()) == [GAME]


@EACH_NOTATION
def test_files_joined_end_to_end_are_several_games(read, record):
    games = read(record.encode("utf-8-sig") * 3)
    assert games == [GAME] * 3
    assert len({game.source for game in games}) == 3


@pytest.mark.parametrize(
    "record",
    [
        " ".join(MOVES),
        "\n".join(MOVES),
        ",".join(MOVES),
        "startpos moves 7g7f 3c3d\n8h2b+ 3a2b\nB*4e\nresign",
        USI.upper(),
        USI.lower().rstrip() + " resign # a remark",
        f"position sfen {START} moves {' '.join(MOVES)}",
        CSA.lower(),
        CSA + "/\n",
        "+7776FU,-3334FU,+8822UM,-3122GI,+0045KA",
        CSA.replace("%TORYO", "-0055FU\n%ILLEGAL_MOVE"),
        KIF.replace("同 ", "同"),
        KIF.replace("同 ", "2二"),
        KIF.replace("   6 投了", "   6 5五歩打\n   7 反則勝ち"),
        "1 ▲7六歩(77)\n2 △3四歩(33)\n3 ▲2二角成(88)\n4 △同銀(31)\n5 ▲4五角打",
        samples.full_width("17六歩(77)\n23四歩(33)\n32二角成(88)\n4同 銀(31)\n54五角打"),
        WIDE_KIF.encode().replace("表".encode(), b"\xff"),
        WIDE_KIF.encode("cp932").replace("表".encode("cp932"), b"\x95"),  # half a character
    ],
    ids=lambda record: "",
)
def test_other_spellings(read, record):
    assert read(record) == [GAME]


@pytest.mark.parametrize(
    "word", ["トライ", "△投了", "勝ち宣言", "引き分け", "連続王手の千日手", "中止", "Time-up"]
)
def test_kif_endings(read, word):
    assert read(KIF.replace("投了", word)) == [GAME]


@pytest.mark.parametrize("record", [KIF, KI2], ids=["kif", "ki2"])
@pytest.mark.parametrize("trailer", ["手合割:平手\n", "開始日時:2026/01/02\n先手:a\n", "#KIF\n"])
def test_header_lines_after_the_moves_are_no_game(read, record, trailer):
    main_line = record.partition("変化")[0]
    for content in record + trailer, main_line + trailer, record.replace("変化", trailer + "変化"):
        assert read(content) == [GAME]
        assert read(content * 2) == [GAME] * 2


@pytest.mark.parametrize("header", ["手合割:平手", "開始日時:2026/01/02\n先手:a", "手数----指手--"])
@pytest.mark.parametrize("below", ["   3 2二", "   6 投了", "   3 2六"])
def test_a_kif_number_that_continues_the_game_belongs_to_it(read, header, below):
    record = (KIF + "   3 2六歩(27)\n").replace(below, f"{header}\n{below}")
    assert read(record * 2) == [GAME] * 2


@pytest.mark.parametrize("title", ["4五角戦法", "▲7六歩の変化", "▲3七銀戦法 第1局\n△3四歩型\n序"])
@pytest.mark.parametrize("record", [KIF, KI2], ids=["kif", "ki2"])
def test_a_title_may_name_moves(read, title, record):
    for game in record, record.partition("変化")[0]:
        assert read(samples.full_width(f"{title}\n{game}" * 2)) == [GAME] * 2


def test_a_second_game_may_have_no_moves(read):
    for record in KIF, KI2:
        for empty in "手合割:平手\n1 中断\n", "手合割:平手\nまで0手で中断\n":
            assert read(record + empty + record) == [GAME, shogi.Game(START, []), GAME]
    assert read(KIF + DIAGRAM_KIF.partition("手数")[0])[1].start == samples.DIAGRAM_SFEN


@pytest.mark.parametrize("last", ["▲2二角成", "2二角成(88)", "▲2二同角成"])
@pytest.mark.parametrize("moves", ["", "4 同 銀(31)\nまで4手", "1 同 銀(31)", "△同 銀\nまで4手"])
def test_a_diagram_says_how_it_was_reached(read, last, moves):
    from cshogi import KIF, Board

    start = "lnsgkgsnl/1r5+B1/pppppp1pp/6p2/9/2P6/PP1PPPPPP/7R1/LNSGKGSNL w B 1"
    for turn in "後手番", "":
        diagram = KIF.board_to_bod(Board(start)).replace("後手番", turn)
        games = read(samples.full_width(f"{diagram}\n手数\uff1d3  {last}  まで\n{moves}"))
        assert games == [shogi.Game(start, ["3a2b"] if moves else [])]


@EACH_NOTATION
@pytest.mark.parametrize("packer", [gzip, bz2, lzma], ids=["gz", "bz2", "xz"])
def test_compressed_records(read, record, packer):
    packed = packer.compress(record.encode("cp932"))
    assert read(packed) == [GAME]
    with pytest.raises(ValueError, match="damaged or cut short"):
        read(packed[:-20])


def test_bare_moves_are_a_game_to_a_line(read):
    assert [game.moves for game in read("7g7f 3c3d\n2g2f 8c8d\n")] == [
        ["7g7f", "3c3d"],
        ["2g2f", "8c8d"],
    ]


@pytest.mark.parametrize("record", [DIAGRAM_KIF, DIAGRAM_CSA, samples.DIAGRAM_USI], ids="kcu")
def test_a_diagram_is_the_start(read, record):
    assert read(record) == [shogi.Game(samples.DIAGRAM_SFEN, samples.DIAGRAM_MOVES)]


def test_csa_gives_the_remaining_pieces_to_one_side(read):
    (game,) = read("P-11OU\nP+13FU00KI\nP-00AL\n+\n+0012KI\n")
    assert game.start == "8k/9/8P/9/9/9/9/9/9 b G2r2b3g4s4n4l17p 1"


def test_handicaps_are_those_that_cshogi_knows(read):
    from cshogi.KIF import Parser

    known = {name: sfen for name, sfen in Parser.HANDYCAP_SFENS.items() if sfen}
    assert len(known) > 10
    for name, sfen in known.items():
        assert read(f"手合割:{name}\n")[0].start == sfen, name


@given(st.integers(0, 10**6), st.sampled_from([0, 1, 30, 121]))
def test_what_cshogi_writes_is_read_back(read, seed, skip):
    import cshogi

    start, moves = samples.random_game(seed, skip)
    for write in samples.as_usi, samples.as_csa, samples.as_kif, samples.as_ki2:
        (game,) = read(write(start, moves))
        assert cshogi.Board(game.start).sfen() == start
        assert game.moves == [cshogi.move_to_usi(move) for move in moves]


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ("", "is empty"),
        (b"\x89PNG\0\0", "is not text"),
        ("name,score\na,1\n", "is not a CSA, KIF or USI record"),
        ("startpos moves 7g7f 7f7e", "line 1: move 2, 7f7e, is illegal"),
        ("startpos moves 7g7f+", "illegal"),
        ("startpos moves 7g7f 3c3", "'3c3', is not a USI move"),
        ("sfen 4k4/9/9/9/9/9/4P4/9/4K4 b P 1 moves P*5e", "illegal"),  # a second pawn
        ("sfen 7nk/9/7G1/9/9/9/9/9/4K4 b P 1 moves P*1b", "illegal"),  # mate by a pawn drop
        ("sfen 4k4/4r4/9/9/9/9/9/4G4/4K4 b - 1 moves 5h4h", "illegal"),  # a pinned piece
        ("sfen 4k4/9/9 b - 1", "not a USI game"),
        ("sfen 4k5/9/9/9/9/9/9/9/4K4 b - 1", "rank 1 .* is not nine squares"),
        ("sfen 4k4/9/9/9/9/9/9/9/4K4 b 19P 1", "19 pawns"),
        ("sfen 4k4/9/9/9/9/9/9/9/3KK4 b - 1", "at most one a side"),
        ("sfen P3k4/9/9/9/9/9/9/9/4K4 b - 1", "could never move"),
        ("sfen 4k4/4G4/9/9/9/9/9/9/4K4 b - 1", "could take the king"),
        (USI + '"\n', "line 2: .* is not a USI game"),
        (CSA.replace("+7776FU", "+7776KI"), "line 8: .* the piece that it names is not there"),
        (CSA.replace("-3334FU", "+2726FU"), "the other side's turn"),
        (CSA.replace("+0045KA", "+0045"), "is not a CSA move"),
        (CSA.replace("PI", "PI55KA"), "no KA at 55"),
        (CSA.replace("PI", "P1 *  *  *  * -OU *  *  *  * "), "P1 to P9"),
        (CSA + "-8384FU", "a move follows %TORYO"),
        (CSA + "/\nV2.2\n", "no position and no move"),
        (KIF.replace("   3 2二", "   4 2二"), "move 3 should come here"),
        (KIF.replace("   5 4五角打", "*"), "move 5 is missing"),
        ("手合割:平手\n3 投了", "move 1 is missing"),
        (KIF.replace("まで5", "まで9"), "should have 9 moves"),
        ("手合割:平手\n1 7六歩(77)\n> 2 3四歩(33)", "line 3: .* is not a KIF move"),
        ("手合割:平手\n> 1 7六歩(77)", "line 2: .* is not a KIF move"),
        ("手合割:その他\n", "needs a diagram"),
        ("1 7六歩(77)\n△3四歩", "line 2: .* is not a KIF move"),
        ('{"header":{"先手":"a"},"moves":[{},{"move":{"piece":"FU"}}]}', "is JKF"),
        ('{\n "moves": [\n  {"comments": [\n   "7g7f"\n  ]}\n ]\n}', "is JKF"),
        ("[" * 100_000, "is not a CSA"),
        (DIAGRAM_KIF.replace(" と ・", " と"), "line 7: .* not nine squares"),
        (DIAGRAM_KIF.replace("歩二", "象二"), "not a list of pieces in hand"),
    ],
    ids=lambda value: "",
)
def test_refusals_name_the_cause(read, record, reason):
    with pytest.raises(ValueError, match=f"^record.txt: .*{reason}"):
        read(record)


def test_one_bad_game_stops_a_file_unless_asked(read):
    record = USI + "startpos moves 1a1b\n" + USI
    with pytest.raises(ValueError, match=r"line 2.*strict=False"):
        read(record)
    with pytest.warns(UserWarning, match="skipped 1"):
        games = read(record, strict=False)
    assert [game.source for game in games] == ["record.txt:1", "record.txt:3"]


def test_a_folder_reports_what_it_skipped(tmp_path):
    (tmp_path / "sub").mkdir()
    for name, record in {"sub/b": KIF, "a": CSA, "notes": "hello", ".DS_Store": "\0"}.items():
        (tmp_path / name).write_text(record, encoding="utf-8")
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    (tmp_path / "gone").symlink_to(tmp_path / "nowhere")
    os.mkfifo(tmp_path / "pipe")
    with pytest.warns(UserWarning, match="skipped 3"):
        games = shogi.read(tmp_path)
    assert games == [GAME, GAME]
    assert [game.source for game in games] == ["a", "sub/b"]
    assert [entry.source for entry in games.skipped] == ["gone", "notes", "pipe"]
    with pytest.raises(ValueError, match="gone: cannot be read"):
        shogi.read(tmp_path, strict=True)


def test_paths_without_games(tmp_path):
    for path, reason in (tmp_path, "no game"), (tmp_path / "x", "No such file"), (3, "must name"):
        with pytest.raises(ValueError, match=reason):
            shogi.read(path)


def test_size_limits(read, tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(reader._MAX_FILE_BYTES + 1)
    with pytest.raises(ValueError, match=r"size limit, .* bytes"):
        shogi.read(tmp_path / "huge")
    with pytest.raises(ValueError, match=r"size limit, .* lines"):
        read(USI + "\n" * text._MOST_LINES)


def test_a_small_compressed_file_cannot_take_much_memory(read, monkeypatch):
    with pytest.raises(ValueError, match=r"size limit .* unpacked"):
        read(gzip.compress(bytes(2**20)) * 65)
    for game in "7g7f " * 2**18, "+7776FU," * 2**18, "▲7六歩" * 2**19:
        with pytest.raises(ValueError, match="line 1: the game is past the size limit"):
            read(gzip.compress(game.encode(), 1))
    monkeypatch.setattr(memory, "available_memory", lambda: 2**25)
    for content in b" " * 2**22, b"\n" * 2**20:
        with pytest.raises(ValueError, match=r"would need .* of memory"):
            read(gzip.compress(content))


def test_ctrl_c_keeps_the_games_so_far(read, monkeypatch):
    parse, calls = reader.usi.parse, iter([True, True])

    def interrupted(lines):
        if not next(calls, False):
            raise KeyboardInterrupt
        return parse(lines)

    monkeypatch.setattr(reader.usi, "parse", interrupted)
    with pytest.warns(UserWarning, match="interrupted"):
        assert read(USI * 5) == [GAME] * 2


def test_a_missing_extra_is_named(run_python):
    code = """
        from research_lib import shogi
        from research_lib._support import memory
        assert "mpi4py" not in sys.modules
        try:
            shogi.read(".")
        except ImportError as error:
            print(error)
    """
    assert ".[shogi]" in run_python(code, hidden=["cshogi", "numba"]).stdout
