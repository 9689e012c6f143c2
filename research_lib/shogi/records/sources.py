"""The files under a path: a file, a folder and those below it, and what archives hold."""

import os
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from ..backends import need

_ZIP, _SEVEN_ZIP = b"PK\x03\x04", b"7z\xbc\xaf"


class Skipped(NamedTuple):
    source: str
    reason: str


class Source(NamedTuple):
    """A file from an archive is a temporary copy, which lasts until the next is asked for."""

    path: Path
    name: str
    is_temporary: bool = False


def holds_many(path: Path) -> bool:
    return os.path.isdir(path) or _archive_kind(path) is not None


def sources(root: Path, most_bytes: float) -> Iterator[Source | Skipped]:
    """Hidden files are left out. No member of an archive past `most_bytes` is unpacked."""
    is_folder = os.path.isdir(root)
    for file in _files_in(root) if is_folder else [root]:
        if isinstance(file, Skipped):
            yield file
            continue
        name = file.relative_to(root).as_posix() if is_folder else file.name
        if (kind := _archive_kind(file)) is None:
            yield Source(file, name)
            continue
        with TemporaryDirectory() as scratch:
            try:
                yield from _unpack(kind, file, name, Path(scratch), most_bytes)
            except ImportError:
                raise
            except Exception as error:  # each format and decompressor has its own classes
                yield Skipped(name, f"cannot be unpacked to its end: {error}")


def _files_in(root: Path) -> Iterator[Path | Skipped]:
    errors: list[OSError] = []
    seen = set()
    for folder, folders, names in os.walk(root, onerror=errors.append, followlinks=True):
        is_new = os.path.realpath(folder) not in seen  # links may form a loop
        seen.add(os.path.realpath(folder))
        folders[:] = sorted(name for name in folders if is_new and name[0] != ".")
        yield from (Path(folder, name) for name in sorted(names) if is_new and name[0] != ".")
    for error in errors:
        yield Skipped(os.path.relpath(error.filename, root), f"{error.strerror}")


def _archive_kind(path: Path) -> bytes | None:
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            if (start := file.read(4)) in (_ZIP, _SEVEN_ZIP):
                return start
        with tarfile.open(path) as archive:
            return b"tar" if archive.next() else None
    except Exception:  # whoever reads it as an ordinary file will name the cause
        return None


def _unpack(
    kind: bytes, archive: Path, name: str, scratch: Path, most_bytes: float
) -> Iterator[Source | Skipped]:
    room = min(most_bytes, shutil.disk_usage(scratch).free)
    members = {_ZIP: _in_zip, _SEVEN_ZIP: _in_seven_zip}.get(kind, _in_tar)
    for member, size, open_member in members(archive, scratch):
        inner = PurePosixPath(member)
        if any(part[0] == "." and part != ".." for part in inner.parts):
            continue
        if size > room:
            yield Skipped(f"{name}/{inner}", f"is past the size limit, {int(room):,} bytes")
            continue
        try:
            with open_member() as file, (scratch / "member").open("wb") as copy:
                shutil.copyfileobj(file, copy)
        except Exception as error:
            if kind != _ZIP:  # only there are the files compressed apart
                raise
            yield Skipped(f"{name}/{inner}", f"cannot be unpacked: {error}")
            continue
        yield Source(scratch / "member", f"{name}/{inner}", is_temporary=True)


_Members = Iterator[tuple[str, int, Callable[[], Any]]]


def _in_zip(path: Path, _: Path) -> _Members:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.is_dir():
                yield member.filename, member.file_size, partial(archive.open, member)


def _in_tar(path: Path, _: Path) -> _Members:
    with tarfile.open(path) as archive:
        while member := archive.next():
            if member.isfile():
                yield member.name, member.size, partial(archive.extractfile, member)
            vars(archive)["members"].clear()  # or it would remember every one


def _in_seven_zip(path: Path, scratch: Path) -> _Members:
    """Its files are compressed together, so all are unpacked at once."""
    with need("py7zr").SevenZipFile(path) as archive:
        if sum(member.uncompressed for member in archive.list()) > shutil.disk_usage(scratch).free:
            raise OSError("the temporary folder has no room for it")
        archive.extractall(folder := scratch / "all")
    for member in sorted(folder.rglob("*")):
        if member.is_file() and not member.is_symlink():
            name = member.relative_to(folder).as_posix()
            yield name, member.stat().st_size, partial(member.open, "rb")
