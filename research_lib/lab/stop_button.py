"""Makes Jupyter's stop button end a cell even if the work returns normally, with its best so far.

Jupyter cancels the queued cells only after an error. So once the button is pressed, a trace
function waits for the notebook's own code to go on, and raises there.
"""

import ast
import linecache
import signal
import sys
from types import FrameType
from typing import Any


class Stopped(KeyboardInterrupt):
    """IPython shows it as one line."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


class StopButton:
    """The handler of Ctrl-C for one cell."""

    def __init__(self, shell: Any) -> None:
        self._shell, self._is_pressed = shell, False
        self._ids_before = {name: id(value) for name, value in shell.user_ns.items()}
        self._handler_before = signal.signal(signal.SIGINT, self)

    def __call__(self, *_: object) -> None:
        self.note()
        raise self._stopped()

    def note(self) -> None:
        self._is_pressed = True
        if sys.gettrace() not in (None, _leave_untraced):  # a debugger needs its own
            return
        frame: FrameType | None = sys._getframe()  # noqa: SLF001
        while frame is not None:
            if frame.f_globals is self._shell.user_global_ns:
                frame.f_trace = self._on_event
            frame = frame.f_back
        sys.settrace(_leave_untraced)

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "exception" and issubclass(argument[0], KeyboardInterrupt):
            frame.f_trace = None  # nothing has swallowed it
            return None
        if event == "line" and _tidies_up(frame):
            return self._on_event
        raise self._stopped()

    def _stopped(self) -> Stopped:
        kept = [
            name
            for name, value in self._shell.user_ns.items()
            if not name.startswith("_") and self._ids_before.get(name) != id(value)
        ]
        so_far = f" It had set {', '.join(kept)}." if kept else ""
        return Stopped(f"Stopped before the end of the cell.{so_far}")

    def close(self, result: Any) -> None:
        signal.signal(signal.SIGINT, self._handler_before)
        if sys.gettrace() is _leave_untraced:
            sys.settrace(None)
        if self._is_pressed and result is not None and result.success:
            result.error_in_exec = error = self._stopped()
            self._shell.showtraceback((Stopped, error, None))


def _leave_untraced(*_: object) -> None:
    """Python calls no frame's own trace function unless the thread has one too."""


def _tidies_up(frame: FrameType) -> bool:
    """Whether it is at the end of a `with`, or in a `finally`, which raising would skip."""
    for node in ast.walk(ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))):
        if isinstance(node, ast.With) and node.lineno <= frame.f_lineno < node.body[0].lineno:
            return True
        last = node.finalbody if isinstance(node, ast.Try) else []
        if last and last[0].lineno <= frame.f_lineno <= (last[-1].end_lineno or 0):
            return True
    return False
