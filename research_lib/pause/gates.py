"""One job behind the gates of several names, in step with its other ranks."""

import time
from collections.abc import Iterable, Iterator
from typing import Self

from . import ranks
from .flag_table import DEFAULT_NAME, FlagTable
from .gate import Callback, Gate, check_callbacks, check_iterable, is_open, would_stop
from .gated import Gated, Item

_POLL_SECONDS = 0.01  # while only other ranks are held


class Gates:
    """Like `Gate`, for a job on several GPUs or several ranks. It pauses if any name is held.

    Under ``torch.distributed`` all ranks pause before the same step, also those that wait on other
    names or other hosts. None waits in a collective meanwhile, so none times out. Every rank must
    call `wait` as often as the others.

    Parameters
    ----------
    names : str or iterable of str, default "gpu0"
        One for each GPU.
    drain, on_pause, on_resume : callable, optional
        As for `Gate`. `on_pause` and `on_resume` are called once, however many names are held.

    Attributes
    ----------
    names : tuple of str
        As given, without repeats.
    pauses : int
        How many times this rank has paused for a hold of its own names.

    See Also
    --------
    Gate : For one name and one process. It also keeps a trace.

    Examples
    --------
    >>> from research_lib import pause
    >>> gates = pause.Gates(["example0", "example1"])
    >>> [pause.status("example1")[0].state for batch in gates.wrap(range(2))]
    ['running', 'running']
    """

    def __init__(
        self,
        names: str | Iterable[str] = DEFAULT_NAME,
        *,
        drain: Callback | None = None,
        on_pause: Callback | None = None,
        on_resume: Callback | None = None,
    ) -> None:
        check_callbacks(drain=drain, on_pause=on_pause, on_resume=on_resume)
        self.names, self.pauses = checked_names(names), 0
        self._on_pause, self._on_resume = on_pause, on_resume
        self._is_paused, self._depth = False, 0
        self._gates = [
            Gate(name, drain=drain, on_pause=self._pause, on_resume=self._resume)
            for name in self.names
        ]

    def __enter__(self) -> Self:
        self._depth += 1
        try:
            self.wait()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._depth -= 1
        if not self._depth:
            self.close()

    def __repr__(self) -> str:
        return f"<Gates {', '.join(map(repr, self.names))}: {self.pauses:,} pauses>"

    def wait(self) -> float:
        """Blocks while any name of any rank is held, and opens the gates. Call it before a batch.

        Returns
        -------
        float
            The seconds spent paused, or waiting for other ranks.
        """
        step, seconds = ranks.next_step(), 0.0
        if step and not any(map(is_open, self._gates)):
            seconds += self._open_with_other_ranks(step)
        while True:
            must_stop = any(map(would_stop, self._gates))
            if ranks.may_take(step, must_stop) if step else not must_stop:
                break
            if must_stop:
                seconds += sum(gate.wait() for gate in self._gates)
            else:
                time.sleep(_POLL_SECONDS)
                seconds += _POLL_SECONDS
        return seconds

    def wrap(self, batches: Iterable[Item]) -> Gated[Item]:
        """Gives the same items, with a `wait` before each, as `Gate.wrap` does.

        Parameters
        ----------
        batches : iterable
            A data loader, a list or a generator.
        """
        check_iterable(batches)
        return Gated(batches, self._loop, ", ".join(self.names))

    def close(self) -> None:
        """Stops holders from waiting for this job. The next `wait` or ``with`` opens it again."""
        for gate in self._gates:
            gate.close()

    def _open_with_other_ranks(self, step: int) -> float:
        """A closed gate never follows other ranks into a step, as no holder would wait for it."""
        ranks.may_take(step, wishes_to_stop=True)
        return sum(gate.wait() for gate in self._gates)

    def _loop(self, batches: Iterable[Item]) -> Iterator[Item]:
        with self:
            for batch in batches:
                self.wait()
                yield batch

    def _pause(self) -> None:
        if not self._is_paused:
            if self._on_pause:
                self._on_pause()
            self._is_paused, self.pauses = True, self.pauses + 1

    def _resume(self) -> None:
        if self._on_resume and self._is_paused:
            self._on_resume()
        self._is_paused = False


def checked_names(names: str | Iterable[str]) -> tuple[str, ...]:
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not listed:
        raise ValueError("names is empty: give one for each GPU")
    return tuple(dict.fromkeys(FlagTable.of(name).name for name in listed))
