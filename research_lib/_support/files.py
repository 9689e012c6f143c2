"""Reading a file that may be compressed, and writing one so that no reader sees a part of it."""

import itertools
import os
import platform
import re
import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import psutil

from .interrupts import HeldInterrupt
from .memory import check_memory

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")

# A temporary file's name holds its writer's host, its process id and a serial number, in hex.
_TEMPORARY = re.compile(r"\.([0-9a-f]{4})([0-9a-f]{8})[0-9a-f]{4}\.tmp")
_ABANDONED_AFTER_SECONDS = 3600
_serial_numbers = itertools.count(int.from_bytes(os.urandom(2)))


def plain_suffix(path: Path) -> str:
    """The suffix that tells the format, in lower case: ".csv" for "Edges.CSV.xz"."""
    is_compressed = path.suffix.lower() in COMPRESSIONS
    return (Path(path.stem) if is_compressed else path).suffix.lower()


def read_unpacked(path: Path, limit: int, memory_per_byte: int = 8) -> bytes:
    """The content, decompressed. Its size is checked before any of it is kept.

    `memory_per_byte` is what the caller will need to parse it.
    """
    from xopen import xopen

    if not path.is_file():
        raise ValueError("is a folder or a pipe, not a file" if path.exists() else "no such file")
    # By descriptor, so that xopen goes by the content: browsers unpack files and keep the name.
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        with open(descriptor, "rb") as raw, xopen(raw, "rb", threads=0) as file:
            # To seek in compressed data unpacks it that far, or to its end, and keeps nothing.
            size = path.stat().st_size if file is raw else file.seek(limit + 1)
            if size > limit:
                raise ValueError(f"is past the size limit of {limit:,} bytes, unpacked")
            check_memory(memory_per_byte * size, "reading it")
            file.seek(0)
            return file.read(size)
    except Exception as error:  # each decompressor has its own class
        if isinstance(error, ValueError | MemoryError) or getattr(error, "errno", None):
            raise
        raise ValueError(f"the compressed data is damaged or cut short ({error})") from None


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yields a binary file that takes the place of `path` once the block ends without error.

    Ctrl-C waits for that: inside torch.save it would become another error, or abort the process.
    """
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must be a file's name, not a {type(path).__name__}")
    target = Path(path).expanduser().resolve()
    name = f".{_host()}{os.getpid():08x}{next(_serial_numbers) % 2**16:04x}.tmp"
    temporary = target.with_name(name)
    with HeldInterrupt():
        try:
            if target.exists() and not (target.is_file() or target.is_dir()):
                raise OSError("it is a device or a pipe, not a file")
            _remove_abandoned(target.parent)
            with _create(temporary, like=target) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(target)
        except (OSError, RuntimeError) as error:
            # After a failed write, torch raises a RuntimeError as it closes its archive.
            cause = error if isinstance(error, OSError) else error.__context__
            if not isinstance(cause, OSError):
                raise
            raise ValueError(f"{path}: cannot be written: {cause.strerror or cause}") from error
        finally:
            if temporary.exists():
                temporary.unlink()


def _host() -> str:
    return f"{zlib.crc32(platform.node().encode()) % 2**16:04x}"


def _create(temporary: Path, like: Path) -> BinaryIO:
    """An empty file with the owner and permissions of the one that it will replace, if any."""
    if not like.is_file():
        return temporary.open("xb")
    old = like.stat()
    file = open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    # Only root may give a file away, and some file systems keep neither owners nor permissions.
    for owner in [(-1, old.st_gid), (old.st_uid, -1)] if hasattr(os, "chown") else []:
        with suppress(OSError):
            os.chown(temporary, *owner)
    with suppress(OSError):
        shutil.copystat(like, temporary)  # access lists too
        os.utime(temporary)
    return file


def _remove_abandoned(folder: Path) -> None:
    """Removes what killed writers left. One on another host can be judged only by its silence."""
    with suppress(OSError):
        for match in filter(None, map(_TEMPORARY.fullmatch, os.listdir(folder))):
            with suppress(OSError, OverflowError):
                file = folder / match[0]
                if match[1] == _host():
                    is_abandoned = not psutil.pid_exists(int(match[2], 16))
                else:
                    is_abandoned = time.time() - file.stat().st_mtime > _ABANDONED_AFTER_SECONDS
                if is_abandoned:
                    file.unlink()
