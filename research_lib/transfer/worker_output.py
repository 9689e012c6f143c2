"""Standard output and error for a farm's tasks, which start each line with the rank."""

import codecs
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cached_property
from typing import Any, TextIO


class _Prefixed(io.TextIOBase):
    """Writes whole lines, so that those of different ranks do not mix.

    It has a file's attributes even if `stream` lacks them, as a notebook's does. Closing it leaves
    `stream` open for the next task.
    """

    def __init__(self, stream: TextIO, prefix: str, descriptor: int) -> None:
        self._stream, self._prefix, self._unfinished = stream, prefix, ""
        self._descriptor = descriptor
        self._is_mid_line = False  # the prefix has gone out, but not the line's end

    def write(self, text: str) -> int:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        if lines:
            self._send([f"{line}\n" for line in lines])
        return len(text)

    def _send(self, lines: list[str]) -> None:
        self._stream.write(("" if self._is_mid_line else self._prefix) + self._prefix.join(lines))
        self._stream.flush()
        self._is_mid_line = not lines[-1].endswith("\n")

    def send_unfinished(self, data: bytes = b"") -> None:
        """Sends the unfinished line, which must come before bytes that bypass this stream."""
        if self._unfinished:
            self._send([self._unfinished])
            self._unfinished = ""
        self._is_mid_line &= b"\n" not in data

    def fileno(self) -> int:
        self.send_unfinished()
        # A notebook's stream has no buffer, and its descriptor leads to the server's log.
        if hasattr(self._stream, "buffer"):
            with suppress(io.UnsupportedOperation):
                return self._stream.fileno()
        return self._descriptor

    def isatty(self) -> bool:
        return self._stream.isatty()

    def writable(self) -> bool:
        return True

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._stream.encoding or "utf-8"

    @property
    def errors(self) -> str:  # type: ignore[override]
        return self._stream.errors or "strict"

    @cached_property
    def buffer(self) -> "_Unprefixed":
        return _Unprefixed(self._stream, self, "<stdout>" if self._descriptor == 1 else "<stderr>")

    def detach(self) -> Any:
        return self.buffer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def end_line(self) -> None:
        if self._unfinished or self._is_mid_line:
            self.write("\n")


class _Unprefixed(io.BufferedIOBase):
    """The `buffer` of a prefixed stream. Bytes pass unchanged, and at once."""

    mode = "wb"

    def __init__(self, stream: TextIO, text: _Prefixed, name: str) -> None:
        self._stream, self._text = stream, text
        self.name = getattr(stream, "name", name)
        self._decoder = codecs.getincrementaldecoder(text.encoding)("replace")

    @property
    def raw(self) -> Any:
        return self

    def detach(self) -> Any:
        return self

    def write(self, data: Any) -> int:
        data = memoryview(data).tobytes()
        self._text.send_unfinished(data)
        if hasattr(self._stream, "buffer"):
            self._stream.buffer.write(data)
        else:
            self._stream.write(self._decoder.decode(data))
        self._stream.flush()
        return len(data)

    def fileno(self) -> int:
        return self._text.fileno()

    def isatty(self) -> bool:
        return self._stream.isatty()

    def writable(self) -> bool:
        return True


@contextmanager
def prefixed_output(rank: int) -> Iterator[None]:
    out: Any = _Prefixed(sys.stdout, f"[{rank}] ", 1)
    err: Any = _Prefixed(sys.stderr, f"[{rank}] ", 2)
    try:
        with redirect_stdout(out), redirect_stderr(err):
            yield
    finally:
        out.end_line()
        err.end_line()
