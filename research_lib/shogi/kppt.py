"""YaneuraOu's KPPT files, as its source/eval/kppt reads them.

All three are bare little-endian arrays. Each entry is a pair: a value for Black, and a bonus for
the side to move, which our tables lack. The engine adds its own piece values, KK, KKP as Black sees
it, and KPP from Black's view less KPP from White's, over pairs of two different pieces.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._support.files import atomic_write
from .._support.memory import check_memory
from .features import (
    FEATURES,
    FLIPPED,
    KINDS_ON_BOARD,
    MATERIAL,
    PAIRS,
    PIECE,
    SCALE,
    SQUARE,
    WHITE,
    pair_index,
)

Array = NDArray[Any]

_THEIR_FEATURES = 1548  # they also number the squares on which a piece cannot stand
_FILES = {
    "KK_synthesized.bin": ("<i4", (81, 81, 2)),
    "KKP_synthesized.bin": ("<i4", (81, 81, _THEIR_FEATURES, 2)),
    "KPP_synthesized.bin": ("<i2", (81, _THEIR_FEATURES, _THEIR_FEATURES, 2)),
}
_KK, _KKP, _KPP = _FILES
_THEIR_POINTS = np.array([0, 90, 315, 405, 495, 855, 990, 540, 0, 0, 0, 0, 0, 945, 1395, 0])
_WORKING_BYTES = 2**29

_ours = np.arange(FEATURES)
_kind, _is_white = PIECE[:FEATURES] % WHITE, PIECE[:FEATURES] >= WHITE
_place = np.array([KINDS_ON_BOARD.index(kind) for kind in _kind])
# Pieces in hand have the same numbers on both sides.
_THEIRS = np.where(SQUARE[_ours] < 0, _ours, 90 + 81 * (2 * _place + _is_white) + SQUARE[_ours])
_IS_USED = (SQUARE[_ours] >= 0) | (np.diff(PIECE[:FEATURES], prepend=0) == 0)  # not "none in hand"
# What our piece values exceed theirs by.
_MATERIAL_GAP = MATERIAL[_ours] - SCALE * np.where(_is_white, -1, 1) * _THEIR_POINTS[_kind]


def _for_white(kkp: Array) -> Array:
    """The entries that White reads, at the indices of Black's view."""
    return kkp[::-1, ::-1].transpose(1, 0, 2)[:, :, FLIPPED[_ours]]


def save(kkp: Array, kpp: Array, folder: str | os.PathLike[str]) -> None:
    check_memory(_WORKING_BYTES, "writing KPPT files")
    try:
        (place := Path(folder).expanduser()).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(f"{folder}: cannot be made a folder: {error.strerror}") from error
    # A piece paired with itself goes into KKP, as the engine needs zeros there.
    seen = kkp + kpp[:, None, pair_index(_ours, _ours)].astype(np.int32)
    their_kkp = np.zeros(_FILES[_KKP][1], "<i4")
    their_kkp[:, :, _THEIRS, 0] = (seen - _for_white(seen) + _MATERIAL_GAP.astype("i4")) * _IS_USED
    pairs, plane = pair_index(_ours[:, None], _ours), np.zeros(_FILES[_KPP][1][1:], "<i2")
    is_read = _IS_USED[:, None] & _IS_USED & (_ours[:, None] != _ours)
    # All three replace the old ones only once all are written.
    with (
        atomic_write(place / _KK) as kk_file,
        atomic_write(place / _KKP) as kkp_file,
        atomic_write(place / _KPP) as kpp_file,
    ):
        kk_file.write(np.zeros(_FILES[_KK][1], "<i4").data)
        kkp_file.write(their_kkp.data)
        for king in range(81):
            plane[_THEIRS[:, None], _THEIRS, 0] = kpp[king, pairs] * is_read
            kpp_file.write(plane.data)


def load(folder: str | os.PathLike[str]) -> tuple[Array, Array]:
    paths = {name: Path(folder).expanduser() / name for name in _FILES}
    for name, (dtype, shape) in _FILES.items():
        if not paths[name].is_file():
            raise ValueError(f"{folder}: has no file {name}")
        wanted = np.dtype(dtype).itemsize * int(np.prod(shape))
        if (size := paths[name].stat().st_size) != wanted:
            raise ValueError(f"{paths[name]}: has {size:,} bytes, but KPPT has {wanted:,}")
    check_memory(_WORKING_BYTES, f"{folder}: reading it")

    def refuse_if(found: Any, name: str, what: str) -> None:
        if found:
            raise ValueError(f"{paths[name]}: has {what}, which these tables cannot hold")

    refuse_if(np.fromfile(paths[_KK], "<i4").any(), _KK, "values for the kings alone")
    their_kkp = np.fromfile(paths[_KKP], "<i4").reshape(_FILES[_KKP][1])
    refuse_if(their_kkp[..., 1].any(), _KKP, "bonuses for the side to move")
    both = (their_kkp[:, :, _THEIRS, 0] - _MATERIAL_GAP.astype("i4")) * _IS_USED
    del their_kkp
    refuse_if((both + _for_white(both)).any(), _KKP, "other values for White than for Black")
    refuse_if(np.abs(both).max() > 2**16 - 2, _KKP, "values beyond 16 bits")
    kkp = ((both + 1) // 2).astype(np.int16)  # each view has half, and one the odd unit
    high, low = (_THEIRS[index] for index in np.tril_indices(FEATURES))
    kpp, shape = np.empty((81, PAIRS), np.int16), _FILES[_KPP][1][1:]
    with paths[_KPP].open("rb") as file:
        for king in range(81):
            plane = np.fromfile(file, "<i2", int(np.prod(shape))).reshape(shape)
            refuse_if(plane[..., 1].any(), _KPP, "bonuses for the side to move")
            refuse_if((plane[..., 0] != plane[..., 0].T).any(), _KPP, "two values for one pair")
            kpp[king] = plane[high, low, 0] * (high != low)
    return kkp, kpp
