"""`%%px` for ranks, which wait for each other: a cell that cannot end says so, and how to go on."""

import signal
import time
from contextlib import nullcontext
from typing import Any

from ipyparallel import error
from ipyparallel.client.magics import ParallelMagics

from .._support.interrupts import HeldInterrupt

_PATIENCE_SECONDS = 4.0
_HOW_TO_GO_ON = (
    "To go on, correct the cell, and run `cluster = transfer.engines()`, or your own such line. "
    "That frees or replaces the engines. Then run the cells below that line again."
)


class UnfinishedCellError(RuntimeError):
    """IPython shows it with no traceback."""

    def _render_traceback_(self) -> list[str]:
        return [str(self), _HOW_TO_GO_ON]


class _UnstoppedCellError(UnfinishedCellError, KeyboardInterrupt):
    pass


class RankMagics(ParallelMagics):  # type: ignore[misc]
    """Its view has the engines in the order of their ranks."""

    progress_after_seconds = -1  # the bar would go to stderr, which notebooks paint red

    def __init__(self, shell: Any, view: Any) -> None:
        super().__init__(shell, view)
        self._ranks = {engine: rank for rank, engine in enumerate(view.targets)}
        self._left: Any = None  # the result of the last cell that was waited for

    def unfinished(self) -> dict[int, int]:
        """The ranks that are still in a cell which we gave up waiting for, by engine."""
        if self._left is None or self.view.client._closed:  # noqa: SLF001
            return {}
        return {e: self._ranks.get(e, e) for e, reply in _replies(self._left) if not reply.done()}

    def interrupt(self) -> None:
        """Those ranks, with a few seconds for them to return."""
        if self._left is not None and (busy := self.unfinished()):
            self.view.client.send_signal(signal.SIGINT, list(busy), block=False)
            self._left.wait(_PATIENCE_SECONDS)

    def parallel_execute(
        self,
        cell: str,
        block: bool | None = None,
        groupby: str = "type",
        save_name: str | None = None,
        stream_output: bool | None = None,
        **waiting: Any,
    ) -> Any:
        if busy := self.unfinished():
            raise UnfinishedCellError(f"An earlier cell has not ended on {_named(busy)}.")
        if self.progress_after_seconds >= 0 or any(v is not None for v in waiting.values()):
            # A bar or a signal was asked for, which only ipyparallel's own wait gives.
            given = cell, block, groupby, save_name, stream_output
            return super().parallel_execute(*given, **waiting)
        is_streamed = self.stream_output if stream_output is None else stream_output
        with HeldInterrupt():  # so that the cell goes to all ranks or none
            result = super().parallel_execute(cell, False, groupby, save_name)
            if not (self.view.block if block is None else block):
                return result
            self._left = result
        with result.stream_output() if is_streamed else nullcontext():
            self._wait(result)
            result.wait_for_output(1)
        try:
            result.get()
        except error.CompositeError as failure:
            raise (error.AlreadyDisplayedError(failure) if is_streamed else failure) from None
        finally:
            if not is_streamed:
                result.display_outputs(groupby)
        return None

    def _wait(self, result: Any) -> None:
        try:
            while not (failures := self._failures(result)) and not result.wait(0.05):
                pass
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while not result.wait(0.05):
                if time.monotonic() > deadline and (busy := self.unfinished()):
                    causes = "; ".join(f"Rank {k} raised {why}" for k, why in failures.items())
                    raise UnfinishedCellError(f"{causes}. That left {_named(busy)} waiting.")
        except KeyboardInterrupt:
            self.interrupt()
            if busy := self.unfinished():
                raise _UnstoppedCellError(f"The cell did not stop on {_named(busy)}.") from None
            raise

    def _failures(self, result: Any) -> dict[int, str]:
        return {
            self._ranks.get(engine, engine): f"{why.ename}: {why.evalue}"
            for engine, reply in _replies(result)
            if reply.done() and isinstance(why := reply.result(), error.RemoteError)
        }


def _replies(result: Any) -> list[tuple[int, Any]]:
    """Each engine's own future, which ipyparallel offers no public way to reach."""
    targets, futures = result._targets, result._children  # noqa: SLF001
    return list(zip([targets] if isinstance(targets, int) else targets, futures, strict=True))


def _named(ranks: dict[int, int]) -> str:
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, sorted(ranks.values())))}"
