"""Flags as POSIX record locks. Unlike `flock` and OFD locks, forked children do not inherit them.

The price is that closing any descriptor of a file drops all of the process's locks on it. So a
process has one `LockFile` for each name, and nothing else here opens the file.
"""

import errno
import fcntl
import os
import stat
import struct
import sys
import time
import zlib
from contextlib import suppress

from . import flags

DEFAULT_FOLDER = "/tmp/research_lib-pause"  # not TMPDIR, which differs between users
PID_STEP = 1

_HEADER = b"research_lib pause 1\n"
_FILE_MODE = 0o666
_OPEN_FLAGS = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_KERNEL_LOCKS = "/proc/locks"
_SECONDS_TO_MOVE = 0.25
_LINUX = sys.platform == "linux"
_FLOCK = struct.Struct("hhqqi4x" if _LINUX else "qqihh8x")


def _range(lock_type: int, start: int, end: int) -> bytes:
    if _LINUX:
        return _FLOCK.pack(lock_type, os.SEEK_SET, start, end - start, 0)
    return _FLOCK.pack(start, end - start, 0, lock_type, os.SEEK_SET)


_ANY_HOLDER = _range(fcntl.F_RDLCK, 0, flags.HOLDS_END)
_NOBODY = _range(fcntl.F_UNLCK, 0, flags.HOLDS_END)


def clock() -> int:
    return time.monotonic_ns() // 1_000_000


def file_name(name: str) -> str:
    return f"{name}.lock"


def may_be_ours(path: str) -> bool:
    """Judges by kind and size, as opening and closing the file would drop this process's locks."""
    about = os.lstat(path)
    return stat.S_ISREG(about.st_mode) and about.st_size in (0, len(_HEADER))


def describe(pid: int) -> tuple[str, str]:
    """A process's user and command line, as far as the system tells."""
    import pwd

    try:
        with open(f"/proc/{pid}/cmdline", "rb") as file:
            words = file.read(4096).rstrip(b"\0").split(b"\0")
        uid = os.stat(f"/proc/{pid}").st_uid
    except OSError:
        return "", ""
    command = b" ".join([os.path.basename(words[0]), *words[1:]]).decode(errors="replace")
    try:
        return pwd.getpwuid(uid).pw_name, command
    except KeyError:
        return str(uid), command


class LockFile:
    """This process's flags, and a view of other processes'. It follows a file that is replaced."""

    def __init__(self, path: str, name: str, is_read_only: bool) -> None:
        """If read-only, it can only `find`, and it creates, locks and writes nothing."""
        self._path, self._is_read_only = path, is_read_only
        # Once the file is deleted, a shared lock on this byte tells which path it had.
        self._signature = flags.END - 1 - zlib.crc32(os.fsencode(path))
        self._raised: set[int] = set()
        self._descriptors: list[int] = []
        self._is_repaired = True
        self._open()

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())

    def lock(self, flag: int) -> bool:
        if taken := _try_lock(self._descriptor, fcntl.LOCK_EX, flag):
            self._raised.add(flag)
        return taken

    def unlock(self, flag: int) -> None:
        self._raised.discard(flag)
        fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, flag)

    def find(self, start: int, end: int) -> int | None:
        """Any one flag of another process in the range."""
        while True:
            # Deleted files first, so that a job that moves from one to this file is seen in
            # one of the two. If this file is still current after that, none has moved on from it.
            strays = () if self._settled else self._stray_flags()
            found = self._probe(start, end)
            if self._is_current():
                break
            self._move()
        if found is None and strays:
            return next((flag for flag in strays if start <= flag < end), None)
        return found

    def is_quiet(self) -> bool:
        """Whether nobody holds, in one system call. Only `repair` notices a replaced file."""
        if not (self._settled and self._is_repaired):
            return False
        return fcntl.fcntl(self._descriptor, fcntl.F_GETLK, _ANY_HOLDER) == _NOBODY

    def occupied(self, start: int, end: int) -> bool:
        return self.find(start, end) is not None

    def find_holder(self, start: int) -> int | None:
        return self.find(start, flags.HOLDS_END)

    def wait(self, flag: int) -> None:
        """Sleeps until the flag is lowered, or returns early. Other threads may use the file."""
        descriptor = self._descriptor  # stays open until `close`
        if not self._settled:  # the flag may be on a deleted file, out of reach
            time.sleep(0.02)
        fcntl.lockf(descriptor, fcntl.LOCK_SH, 1, flag)
        fcntl.lockf(descriptor, fcntl.LOCK_UN, 1, flag)

    def repair(self) -> None:
        """Raises the flags again, in case the file was deleted or other code closed it."""
        self._is_repaired = False  # after an error `is_quiet` stays False, so `find` raises it
        if self._is_current():
            self._raise_all()
        else:
            self._move()
        self._is_repaired = True

    def _open(self) -> None:
        if self._is_read_only:
            descriptor = os.open(self._path, os.O_RDONLY | _OPEN_FLAGS)
        else:
            descriptor = _open_shared(self._path)
        try:
            about = os.fstat(descriptor)
            header = os.pread(descriptor, 64, 0) if stat.S_ISREG(about.st_mode) else None
            if header is None or not _HEADER.startswith(header):
                raise ValueError(
                    f"{self._path}: is not a lock file of this version of research_lib"
                )
        except BaseException:
            os.close(descriptor)
            raise
        self._descriptors.append(descriptor)
        self._descriptor, self._inode, self._device = descriptor, about.st_ino, about.st_dev
        # The header means that no flag is left on a deleted file of this name.
        self._settled, self._opened = bool(header), time.monotonic()
        # Only its mode tells a new file of ours from another program's empty one.
        self._may_write = not self._is_read_only and about.st_mode & _FILE_MODE == _FILE_MODE
        if not self._is_read_only:
            self._raise_all()

    def _raise_all(self) -> None:
        _try_lock(self._descriptor, fcntl.LOCK_SH, self._signature)
        for flag in tuple(self._raised):
            # Only the brief lock of another process's `wait` can be in the way.
            if not _try_lock(self._descriptor, fcntl.LOCK_EX, flag):
                fcntl.lockf(self._descriptor, fcntl.LOCK_EX, 1, flag)

    def _move(self) -> None:
        """Takes this process's flags to the file that now has the path."""
        old, inode = self._descriptor, self._inode
        self._open()
        if self._inode != inode:
            fcntl.lockf(old, fcntl.LOCK_UN)

    def _is_current(self) -> bool:
        try:
            about = os.stat(self._path)
        except FileNotFoundError:
            return False
        return about.st_ino == self._inode and about.st_dev == self._device

    def _probe(self, start: int, end: int) -> int | None:
        question = _range(fcntl.F_RDLCK, start, end)
        answer = _FLOCK.unpack(fcntl.fcntl(self._descriptor, fcntl.F_GETLK, question))
        if _LINUX:
            lock_type, _, flag, length, pid = answer
        else:
            flag, length, pid, lock_type, _ = answer
        if lock_type == fcntl.F_UNLCK:
            return None
        if length != 1:
            cause = f"process {pid} has locked it, but not by the protocol"
            raise BlockingIOError(errno.EAGAIN, cause, self._path)
        return int(flag)

    def _stray_flags(self) -> list[int]:
        """Flags left on deleted files of this name. If there are none, it writes the header."""
        try:
            strays = _flags_on_deleted_files(self._signature, self._inode)
        except (FileNotFoundError, PermissionError):  # no /proc/locks: give jobs time to move here
            time.sleep(max(0, self._opened + _SECONDS_TO_MOVE - time.monotonic()))
            strays = []
        if not strays:
            with suppress(OSError):  # on a full disk, the next process just looks again
                if self._may_write and not os.fstat(self._descriptor).st_size:
                    os.pwrite(self._descriptor, _HEADER, 0)
            self._settled = True
        return strays


def _try_lock(descriptor: int, mode: int, offset: int) -> bool:
    try:
        fcntl.lockf(descriptor, mode | fcntl.LOCK_NB, 1, offset)
    except (BlockingIOError, PermissionError):  # POSIX lets either stand for "taken"
        return False
    return True


def _flags_on_deleted_files(signature: int, inode: int) -> list[int]:
    with open(_KERNEL_LOCKS, encoding="ascii") as table:
        rows = [row for row in map(str.split, table) if row[1:2] == ["POSIX"]]
    # A row: number, POSIX, ADVISORY, READ or WRITE, pid, major:minor:inode, first byte, last byte
    signed = {row[5] for row in rows if row[6] == row[7] == str(signature)}
    deleted = {file for file in signed if not file.endswith(f":{inode}")}
    return [int(row[6]) for row in rows if row[5] in deleted and row[3] == "WRITE"]


def _open_shared(path: str) -> int:
    # No O_CREAT: in a sticky folder, Linux can refuse it for another user's file.
    for _ in range(100):
        with suppress(FileNotFoundError):
            return os.open(path, os.O_RDWR | _OPEN_FLAGS)
        with suppress(FileNotFoundError, FileExistsError):  # another process deleted or made it
            _create_folder(os.path.dirname(path))
            _create_file(path)
    raise FileNotFoundError(errno.ENOENT, "it cannot be created", path)


def _draft_beside(path: str) -> str:
    """A folder or file is made under this name, so that others never see it with the wrong mode."""
    return os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}.tmp")


def _create_folder(folder: str) -> None:
    if os.path.isdir(folder):
        return
    draft = _draft_beside(folder)
    os.makedirs(draft)
    try:
        os.chmod(draft, 0o1777)
        os.rename(draft, folder)
    except OSError as error:
        os.rmdir(draft)
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.EPERM):
            raise


def _create_file(path: str) -> None:
    draft = _draft_beside(path)
    with open(draft, "xb") as file:
        os.fchmod(file.fileno(), _FILE_MODE)
    try:
        os.link(draft, path)
    finally:
        os.unlink(draft)
