"""The words that KIF and KI2 share. Full-width digits, colons and spaces have been made plain."""

import re

from .position import Square

NUMERALS = "一二三四五六七八九"
BLACK_MARKS, WHITE_MARKS = "▲▼☗⛊", "△▽☖⛉"
MARK = f"[{BLACK_MARKS}{WHITE_MARKS}]"

_NAMES = "歩 香 桂 銀 金 角 飛 玉 王 と 杏 成香 圭 成桂 全 成銀 馬 龍 竜"
_LETTERS = "P L N S G B R K K +P +L +L +N +N +S +S +B +R +R"
KINDS = dict(zip(_NAMES.split(), _LETTERS.split(), strict=True))
PIECE = "|".join(KINDS)
DIGIT = f"[1-9{NUMERALS}]"
# The start of a move that cannot be mistaken for a number: 7六歩, or 同銀 (on the same square).
SQUARE_AND_PIECE = f"(?:[1-9][{NUMERALS}]|同) *(?:{PIECE})"

# What stands in a move's place when the game ends.
END = re.compile(
    rf"{MARK}?(?:中断|投了|持将棋|(?:連続)?(?:王手の?)?千日手|詰み?|不詰|切れ負け|時間切れ|接続切れ"
    r"|反則|入玉|(?:勝ち)?宣言|トライ|不戦|封じ手|最大手数|引き?分け?|中止|待った|エラー"
    r"|(?i:time[- ]?(?:up|out)))"
)
SUMMARY = re.compile(r"まで、? ?(\d{1,9}) ?手")  # "after N moves", a record's last line


def number(numeral: str) -> int:
    return int(numeral) if numeral.isdecimal() else NUMERALS.index(numeral) + 1


def target_of(move: re.Match[str], previous: Square | None) -> Square:
    """The square in the groups "file" and "rank", or for 同, that of the `previous` move."""
    if move["file"]:
        return number(move["file"]), number(move["rank"])
    if previous is None:
        raise ValueError("the first move is written with 同, so its square is unknown")
    return previous


def check_summary(summary: re.Match[str], counts: list[int], slack: int) -> None:
    """Raises unless the stated number of moves is within `slack` of one of `counts`."""
    stated = int(summary[1])
    if "持将棋" in summary.string and stated - 2 in counts:  # as cshogi writes it
        return
    if all(abs(stated - count) > slack for count in counts):
        raise ValueError(f"the record should have {stated} moves, but has {counts[0]}")
