"""Makes Jupyter's stop button end a cell even if the work returns normally, with its best so far.

Jupyter cancels the queued cells only after an error. So once the button is pressed, a trace
function waits for the notebook's own code to go on, and raises there.
"""

import ast
import dis
import inspect
import linecache
import signal
import sys
import traceback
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

    def __call__(self, *arguments: Any) -> None:
        before = self._handler_before
        if callable(before) and before is not signal.default_int_handler:
            self._is_pressed = True
            before(*arguments)  # in a cell with `await`, raising would end the kernel
            return
        imports = [frame for frame in _stack() if frame.f_code.co_name == "_find_and_load"]
        was_pressed = self._is_pressed
        self.note()
        if was_pressed or not imports:
            raise self._stopped()
        # A library that is half imported, as torch's are on first use, stays broken for good.
        imports[-1].f_trace = self._after_import

    def _after_import(self, frame: FrameType, event: str, _: Any) -> Any:
        if event == "return":
            raise self._stopped()
        return self._after_import

    def note(self) -> None:
        self._is_pressed = True
        if sys.gettrace() in (None, _leave_untraced):  # a debugger needs its own
            for frame in filter(self._is_notebooks, _stack()):
                frame.f_trace = self._on_event
            sys.settrace(_leave_untraced)

    def _is_notebooks(self, frame: FrameType | None) -> bool:
        return frame is not None and frame.f_globals is self._shell.user_global_ns

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "exception" and isinstance(error := argument[1], KeyboardInterrupt):
            if type(error) is not KeyboardInterrupt or vars(error):  # it has more to say
                frame.f_trace = None
                return None
        elif event == "return" and self._is_notebooks(frame.f_back):
            return None  # its caller may want to keep the value
        elif event == "line" and (_keeps_a_value(frame) or _tidies_up(frame)):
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


def _stack() -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_stack(inspect.currentframe())]


def _keeps_a_value(frame: FrameType) -> bool:
    return dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith(("STORE", "RETURN_VALUE"))


def _tidies_up(frame: FrameType) -> bool:
    """Whether it is at the end of a `with`, or in a `finally`, which raising would skip."""
    for node in ast.walk(ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))):
        if isinstance(node, ast.With) and node.lineno <= frame.f_lineno < node.body[0].lineno:
            return True
        last = node.finalbody if isinstance(node, ast.Try) else []
        if last and last[0].lineno <= frame.f_lineno <= (last[-1].end_lineno or 0):
            return True
    return False
