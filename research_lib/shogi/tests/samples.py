"""Records written for these tests, and writers that rest on cshogi's notation, not on ours."""

import random
import re
from pathlib import Path

OWN_GAMES = Path(__file__).parents[3] / "data/shogi/selfplay.usi"
START = "lnsgkgsnl/1r5b1/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL b - 1"

MOVES = ["7g7f", "3c3d", "8h2b+", "3a2b", "B*4e"]
USI = "position startpos moves 7g7f 3c3d 8h2b+ 3a2b B*4e\n"
CSA = """\
'表 ends in a backslash in Shift_JIS
V2.2
N+先手, a name with a comma
N-後手
$EVENT:練習
PI
+
+7776FU,T1
-3334FU
T2
+8822UM
'* 120 -3122GI
-3122GI
+0045KA
%TORYO
"""
KIF = """\
#KIF version=2.0 encoding=Shift_JIS
開始日時:2026/01/02
手合割:平手
先手:表
手数----指手---------消費時間--
   1 7六歩(77)   ( 0:01/00:00:01)
   2 3四歩(33)   ( 0:01/00:00:01)+
*3 2六歩(27) is a comment
   3 2二角成(88) ( 0:01/00:00:02)
   4 同 銀(31)   ( 0:01/00:00:02)
   5 4五角打     ( 0:01/00:00:03)
   6 投了        ( 0:01/00:00:03)
まで5手で先手の勝ち

変化:2手
   2 8四歩(83)   ( 0:01/00:00:01)
"""
KI2 = """\
開始日時:2026/01/02
先手:表
消費時間:▲12分△34分

▲7六歩    △3四歩
*▲2六歩 is a comment
&a bookmark
▲2二角成  △同 銀    ▲4五角
まで5手で先手の勝ち

変化:2手
△8四歩    ▲6八銀
まで3手で中断
"""
DIAGRAM_MOVES = ["B*7i", "G*2b"]
DIAGRAM_KIF = """\
手合割:平手
後手の持駒:角 歩十一
  9 8 7 6 5 4 3 2 1
+---------------------------+
| ・ ・ ・ ・ ・ ・ ・v玉 ・|一
| ・ ・ ・ ・ ・ ・ ・ ・ ・|二
| ・ ・ ・ ・ ・ ・ と ・ ・|三
| ・ ・ ・ ・ ・ ・ ・ ・ ・|四
| ・ ・ ・ ・ ・ ・ ・ ・ ・|五
| ・ ・ ・ ・ ・ ・ ・ ・ ・|六
| ・ ・ ・ ・ ・ ・ ・ ・ ・|七
| ・ ・ ・ ・ ・ ・ ・ ・v龍|八
| ・ 玉 ・ ・ ・ ・ ・ ・ ・|九
+---------------------------+
先手の持駒:金 歩二
後手番
手数----指手--
  40 7九角打
  41 2二金打
"""
DIAGRAM_SFEN = "7k1/9/6+P2/9/9/9/9/8+r/1K7 w G2Pb11p 1"
DIAGRAM_CSA = f"P+89OU33TO00KI00FU00FU\nP-21OU18RY00KA{'00FU' * 11}\n-\n-0079KA\n+0022KI\n"
DIAGRAM_USI = f"sfen {DIAGRAM_SFEN} moves B*7i G*2b\n"
DIAGRAM_KI2 = DIAGRAM_KIF.partition("手数")[0] + "手数=39 ▲3三歩成 まで\n△7九角 ▲2二金\n"
ALL = [USI, CSA, KIF, KI2, DIAGRAM_KI2, DIAGRAM_KIF, DIAGRAM_CSA, DIAGRAM_USI]


def full_width(kif):
    """As real programs write KIF."""
    wide = re.sub(r"\d(?=[一二三四五六七八九])", lambda digit: chr(ord(digit[0]) + 0xFEE0), kif)
    return wide.replace("同 ", "同\u3000").replace("割:", "割\uff1a").replace("化:", "化\uff1a")


def random_game(seed, skip=0, length=60):
    """The SFEN after `skip` random moves, and cshogi's codes for the moves that follow."""
    import cshogi

    board, rng, moves = cshogi.Board(), random.Random(seed), []
    for ply in range(skip + length):
        if ply <= skip:
            start = board.sfen().rsplit(" ", 1)[0] + " 1"
        legal = list(board.legal_moves)
        if not legal:
            break
        captures = [move for move in legal if cshogi.move_cap(move)]
        move = rng.choice(captures if captures and rng.random() < 0.4 else legal)
        board.push(move)
        moves.append(move)
    return (start, moves[skip:]) if len(moves) > skip else random_game(seed + 1, skip, length)


def as_usi(start, moves):
    import cshogi

    return f"sfen {start} moves {' '.join(map(cshogi.move_to_usi, moves))}\n"


def as_csa(start, moves):
    import cshogi

    board = cshogi.Board(start)
    lines = ["+-"[(board.turn + k) % 2] + cshogi.move_to_csa(m) for k, m in enumerate(moves)]
    return "\n".join([board.csa_pos(), *lines, ""])


def as_kif(start, moves):
    import cshogi.KIF

    written = map(cshogi.KIF.move_to_kif, moves, [None, *moves])
    lines = [f"{number:4} {move}" for number, move in enumerate(written, 1)]
    return "\n".join([cshogi.KIF.board_to_bod(cshogi.Board(start)), *lines, ""])


def as_ki2(start, moves):
    import cshogi.KI2

    board = cshogi.Board(start)
    text = cshogi.KIF.board_to_bod(board)
    for k, move in enumerate(moves):
        text += " \n"[k % 6 == 0] + cshogi.KI2.move_to_ki2(move, board)
        board.push(move)
    return text + "\n"
