"""Writing a file so that a reader sees the old one or the whole new one, never a part."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ._interrupt import HeldInterrupt


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yields a binary file that takes the place of `path` once the block ends without error.

    Ctrl-C waits for that: inside torch.save it would become another error, or abort the process.
    """
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must be a file's name, not a {type(path).__name__}")
    target = Path(path).expanduser().resolve()
    temporary = target.with_name(f".{os.urandom(8).hex()}.tmp")
    with HeldInterrupt():
        try:
            with temporary.open("xb") as file:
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
