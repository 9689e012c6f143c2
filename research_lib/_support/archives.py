"""Stored zip files (NumPy's .npz, PyTorch's .pt), which may be damaged or unpack to any size."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .memory import check_memory


class RefusedError(ValueError):
    """A reason to refuse a file that is whole. `open_archive` puts the path before it."""


@contextmanager
def open_archive(path: str | os.PathLike[str], limit: int, damaged: str) -> Iterator[BinaryIO]:
    """Yields the file, once its unpacked size is known to fit `limit` bytes and the memory.

    Any error in the block becomes a ValueError that names the path and says `damaged`, as zipfile,
    NumPy and PyTorch answer damage with a dozen kinds.
    """
    try:
        with _opened(Path(path).expanduser(), limit) as file:
            yield file
    except RefusedError as error:
        raise ValueError(f"{path}: {error}") from None
    except Exception as error:
        raise ValueError(f"{path}: {damaged}") from error


def _opened(path: Path, limit: int) -> BinaryIO:
    try:
        size = path.stat().st_size
        if zipfile.is_zipfile(path):  # PyTorch's older files are not
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
        if size > limit:
            raise RefusedError(f"is past the size limit, {limit:,} bytes")
        check_memory(size, "reading it", RefusedError)
        return path.open("rb")
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise RefusedError(f"cannot be read: {error.strerror}") from None
