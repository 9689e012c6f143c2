"""A worker's exception, on its way to the master."""

import pickle
import traceback
from typing import Any


class WorkerTraceback(Exception):  # shown as the cause of a worker's exception
    pass


class PicklableError:
    """Unpickles as the exception, or else as a RuntimeError, with the traceback as its cause."""

    def __init__(self, error: BaseException) -> None:
        self._text = "\n" + "".join(traceback.format_exception(error))
        self._fallback = RuntimeError(f"{type(error).__name__}: {error}")
        try:
            # A worker's sys.exit() must not end the master in silence.
            self._pickled = pickle.dumps(error) if isinstance(error, Exception) else b""
        except Exception:
            self._pickled = b""

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self._pickled, self._fallback, self._text)


def _rebuild(pickled: bytes, fallback: Exception, text: str) -> Exception:
    try:
        error: Exception = pickle.loads(pickled)
    except Exception:
        error = fallback
    error.__cause__ = WorkerTraceback(text)
    return error
