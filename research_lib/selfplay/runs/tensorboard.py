"""A copy of a run's metrics for TensorBoard, if that is installed."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..._support.interrupts import HeldInterrupt
from ..league.pool import is_snapshot

_FLUSH_SECONDS = 10


@contextmanager
def tensorboard_log(folder: Path, epoch: int) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Gives a function that takes each row. Rows past `epoch`, from before a kill, are hidden."""
    if not find_spec("tensorboard"):
        yield lambda row: None
        return
    with HeldInterrupt():
        from torch.utils.tensorboard import SummaryWriter

    def log(row: dict[str, Any]) -> None:
        scalars = {name: value for name, value in row.items() if isinstance(value, int | float)}
        scalars |= {f"evaluation/{k}": one["mean"] for k, one in row.get("evaluation", {}).items()}
        # Each snapshot would be a chart of its own.
        scalars |= {f"win_rates/{k}": x for k, x in row["win_rates"].items() if not is_snapshot(k)}
        for name, value in scalars.items():
            writer.add_scalar(name, value, row["epoch"])

    writer: Any = SummaryWriter(
        folder / "tensorboard", purge_step=epoch + 1, flush_secs=_FLUSH_SECONDS
    )
    with closing(writer):
        yield log
