"""Flags as Windows byte-range locks, plus a named mutex that exists for as long as anyone holds.

The mutex is all that other programs need to know. Windows does not delete an open file, so the
lock file cannot be cleaned away from under a job.
"""

import ctypes
import os
import sys
from ctypes import wintypes
from typing import Any

from . import flags

assert sys.platform == "win32"

DEFAULT_FOLDER = os.path.join(
    os.environ.get("PROGRAMDATA", "C:\\ProgramData"), "research_lib-pause"
)
PID_STEP = 4  # process ids are multiples of it

_SYNCHRONIZE, _GENERIC_READ, _QUERY_PROCESS = 0x00100000, 0x80000000, 0x1000
_SHARE_READ_AND_WRITE, _OPEN_ALWAYS = 3, 4
_AT_ONCE, _EXCLUSIVE = 1, 2
_NOT_FOUND, _ACCESS_DENIED, _LOCK_VIOLATION = 2, 5, 33
_INVALID_HANDLE = wintypes.HANDLE(-1).value
_OPEN_TO_EVERYONE = "D:(A;;GA;;;WD)"


class _Overlapped(ctypes.Structure):
    _fields_ = (
        ("internal", ctypes.c_void_p * 2),
        ("offset", ctypes.c_uint64),
        ("event", wintypes.HANDLE),
    )


class _Security(ctypes.Structure):
    _fields_ = (
        ("length", wintypes.DWORD),
        ("descriptor", ctypes.c_void_p),
        ("inherit", wintypes.BOOL),
    )


def _function(library: str, name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(ctypes.WinDLL(library, use_last_error=True), name)
    function.restype, function.argtypes = result, arguments
    return function


_BOOL, _INT, _TEXT, _POINTER = wintypes.BOOL, wintypes.DWORD, wintypes.LPCWSTR, ctypes.c_void_p
_close = _function("kernel32", "CloseHandle", _BOOL, _POINTER)
_ticks = _function("kernel32", "GetTickCount64", ctypes.c_uint64)
_open_mutex = _function("kernel32", "OpenMutexW", _POINTER, _INT, _BOOL, _TEXT)
_create_mutex = _function("kernel32", "CreateMutexExW", _POINTER, _POINTER, _TEXT, _INT, _INT)
_create_file = _function(
    "kernel32", "CreateFileW", _POINTER, _TEXT, _INT, _INT, _POINTER, _INT, _INT, _POINTER
)
_lock_file = _function("kernel32", "LockFileEx", _BOOL, _POINTER, *[_INT] * 4, _POINTER)
_unlock_file = _function("kernel32", "UnlockFileEx", _BOOL, _POINTER, *[_INT] * 3, _POINTER)
_open_process = _function("kernel32", "OpenProcess", _POINTER, _INT, _BOOL, _INT)
_image_name = _function(
    "kernel32", "QueryFullProcessImageNameW", _BOOL, _POINTER, _INT, _POINTER, _POINTER
)
_parse_security = _function(
    "advapi32",
    "ConvertStringSecurityDescriptorToSecurityDescriptorW",
    *(_BOOL, _TEXT, _INT, _POINTER, _POINTER),
)


def _error(subject: str) -> OSError:
    error = ctypes.WinError(ctypes.get_last_error())
    error.filename = subject
    return error


def _security(rights: str) -> _Security:
    descriptor = ctypes.c_void_p()
    if not _parse_security(rights, 1, ctypes.byref(descriptor), None):
        raise _error(rights)
    return _Security(ctypes.sizeof(_Security), descriptor, False)


_EVERYONE = _security(_OPEN_TO_EVERYONE)


def clock() -> int:
    """Not `time.monotonic`, whose zero differs between versions of Python."""
    return int(_ticks())


def file_name(name: str) -> str:
    # A colon would open a stream of another file, and a bare "con" or "nul" is a device.
    return f"={name.replace(':', '=')}.lock"


def may_be_ours(path: str) -> bool:
    return os.path.isfile(path)


def describe(pid: int) -> tuple[str, str]:
    """A process's user, which is left blank, and its program."""
    path, size = ctypes.create_unicode_buffer(1024), wintypes.DWORD(1024)
    if process := _open_process(_QUERY_PROCESS, False, pid):
        _image_name(process, 0, path, ctypes.byref(size))
        _close(process)
    return "", os.path.basename(path.value)


class LockFile:
    """This process's flags, and a view of other processes'."""

    def __init__(self, path: str, name: str, is_read_only: bool) -> None:
        """`is_read_only` changes nothing here, where the file is never written."""
        self._path = path
        self._mutex_names = name, f"Global\\{name}"  # this session's, and the whole machine's
        self._mutexes: list[int] = []
        self._holds: set[int] = set()
        os.makedirs(os.path.dirname(path), exist_ok=True)
        self._handle = self._open()

    def close(self) -> None:
        self._close_mutexes()
        _close(self._handle)

    def lock(self, flag: int) -> bool:
        if not self._lock(self._handle, _EXCLUSIVE | _AT_ONCE, flag, flag + 1):
            return False
        if flag < flags.HOLDS_END:
            self._holds.add(flag)
            for name in self._mutex_names[len(self._mutexes) :]:
                if not (mutex := _create_mutex(ctypes.byref(_EVERYONE), name, 0, _SYNCHRONIZE)):
                    error = _error(name)
                    self.unlock(flag)
                    raise error
                self._mutexes.append(mutex)
        return True

    def unlock(self, flag: int) -> None:
        self._holds.discard(flag)
        if not self._holds:
            self._close_mutexes()  # first, so that a job woken by the flag finds them gone
        self._unlock(self._handle, flag, flag + 1)

    def is_quiet(self) -> bool:
        return not any(map(_mutex_exists, self._mutex_names))

    def occupied(self, start: int, end: int) -> bool:
        if free := self._lock(self._handle, _AT_ONCE, start, end):
            self._unlock(self._handle, start, end)
        return not free

    def find(self, start: int, end: int) -> int | None:
        """Any one flag of another process in the range. Windows does not say where, so bisect."""
        while self.occupied(start, end):
            low, high = start, end
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (low, middle) if self.occupied(low, middle) else (middle, high)
            if self.occupied(low, high):  # else it was lowered meanwhile
                return low
        return None

    def find_holder(self, start: int) -> int | None:
        if self.is_quiet():
            return None
        return self.find(start, flags.HOLDS_END) or flags.ANONYMOUS

    def wait(self, flag: int) -> None:
        """Sleeps until the flag is lowered. Other threads may use the file meanwhile."""
        handle = self._open()  # calls on one handle would queue behind this one
        try:
            self._lock(handle, 0, flag, flag + 1)
            self._unlock(handle, flag, flag + 1)
        finally:
            _close(handle)

    def repair(self) -> None:
        """Nothing to do: on Windows a flag cannot be lost."""

    def _open(self) -> int:
        # Reading is enough to lock, and by default users may read each other's files here.
        sharing = _SHARE_READ_AND_WRITE
        handle = _create_file(self._path, _GENERIC_READ, sharing, None, _OPEN_ALWAYS, 0, None)
        if handle == _INVALID_HANDLE:
            raise _error(self._path)
        return int(handle)

    def _lock(self, handle: int, mode: int, start: int, end: int) -> bool:
        high, low = divmod(end - start, 2**32)
        if _lock_file(handle, mode, 0, low, high, ctypes.byref(_Overlapped(offset=start))):
            return True
        if ctypes.get_last_error() != _LOCK_VIOLATION:
            raise _error(self._path)
        return False

    def _unlock(self, handle: int, start: int, end: int) -> None:
        high, low = divmod(end - start, 2**32)
        if not _unlock_file(handle, 0, low, high, ctypes.byref(_Overlapped(offset=start))):
            raise _error(self._path)

    def _close_mutexes(self) -> None:
        while self._mutexes:
            _close(self._mutexes.pop())


def _mutex_exists(name: str) -> bool:
    if mutex := _open_mutex(_SYNCHRONIZE, False, name):
        _close(mutex)
        return True
    if ctypes.get_last_error() not in (_NOT_FOUND, _ACCESS_DENIED):
        raise _error(name)
    return ctypes.get_last_error() == _ACCESS_DENIED  # access is denied only if it exists
