"""Actors on MPI ranks: the learner's end, `RemoteActors`, and each actor's end, `serve`."""

import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch

from ...trace import now
from ...transfer import Channel, TransferError
from ..agents import AgentFactory
from ..common import nested
from ..common.clock import Clock, Tick
from ..config import Config
from ..nets import NetSource
from .actors import Actor, Job, JobResult, Samples

_HEARTBEAT_SECONDS = 0.5
_POLL_SECONDS = 0.02


class RemoteActors:
    """The ranks play the next epoch while the learner learns from this one."""

    def __init__(self, channel: Channel, timeout: float) -> None:
        self._channel, self._timeout = channel, timeout
        self._ranks = range(1, channel.size)
        self._in_progress: Job | None = None

    def play_epoch(
        self, epoch: int, make_job: Callable[[int], Job], clock: Clock, tick: Tick
    ) -> tuple[Job, JobResult]:
        clock.enter("waiting")
        job = self._in_progress or self._submit(make_job(epoch))
        results = [self._receive(rank, tick) for rank in self._ranks]
        clock.enter("sending")
        self._in_progress = self._submit(make_job(epoch + 1))
        clock.spans.extend(span for result in results for span in result.spans)
        return job, _merged(results)

    def send(self, message: Any) -> None:
        for rank in self._ranks:
            try:
                self._channel.send(message, rank, timeout=self._timeout)
            except (TimeoutError, TransferError) as error:
                raise self._lost(rank, error) from error

    def dismiss(self, tick: Tick) -> None:
        """A paused actor leaves only after the hold, which in turn waits for our `tick`."""
        self.send(None)
        while True:
            with suppress(TimeoutError):
                return self._channel.close(timeout=_POLL_SECONDS)
            tick()

    def _submit(self, job: Job) -> Job:
        self.send(nested.apply(lambda x: x.numpy() if hasattr(x, "numpy") else x, job))
        return job

    def _receive(self, rank: int, tick: Tick) -> JobResult:
        silence = 0.0  # counted in polls, so that a pause in `tick` is not held against the actor
        while True:
            tick()
            try:
                message = self._channel.recv(rank, timeout=_POLL_SECONDS)
            except (TimeoutError, TransferError) as error:
                silence += _POLL_SECONDS
                if silence > self._timeout or not isinstance(error, TimeoutError):
                    raise self._lost(rank, error) from error
                continue
            if isinstance(message, JobResult):
                return message
            if isinstance(message, Exception):
                raise message
            silence = 0  # it was a heartbeat

    def _lost(self, rank: int, error: Exception) -> RuntimeError:
        silent = isinstance(error, TimeoutError)
        how = f"was silent for {self._timeout:g} s" if silent else "has left"
        return RuntimeError(f"the actor on rank {rank} {how}")


def _merged(results: list[JobResult]) -> JobResult:
    if len(results) == 1:
        return results[0]
    samples, games, steps, won, comparisons, _, exploits = zip(*results, strict=True)
    totals = sum(games), sum(steps), np.sum(won, 0), np.sum(comparisons, 0)
    return JobResult(_joined(samples), *totals, (), [*map(_joined, zip(*exploits, strict=True))])


def _joined(samples: Sequence[Samples | None]) -> Samples | None:
    parts = [part for part in samples if part is not None]
    return nested.join(np.concatenate, parts) if parts else None


class _Dismissed(Exception):
    """The learner has ended the run in the middle of a job."""


@contextmanager
def _heartbeat_while_paused(channel: Channel, clock: Clock) -> Iterator[None]:
    """Or a learner on a machine with no hold would take this actor for dead."""

    def beat() -> None:
        while not over.wait(_HEARTBEAT_SECONDS):
            if clock.at_gate:
                with suppress(TimeoutError, TransferError):
                    channel.send("paused", 0, timeout=_HEARTBEAT_SECONDS)

    over, thread = threading.Event(), threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def serve(channel: Channel, own_config: object, net: NetSource, clock: Clock) -> None:
    """Does jobs until dismissed. Its errors go to the learner, which saves and raises them.

    It takes the learner's settings. Only a game's class comes from this rank's `own_config`.
    """
    last_beat = now()

    def tick() -> None:
        nonlocal last_beat
        clock.in_time()
        if now() - last_beat > _HEARTBEAT_SECONDS:
            last_beat = now()
            channel.send("alive", 0)
        if channel.poll(0):
            raise _Dismissed

    def work(job: Job) -> JobResult:
        try:
            clock.in_time()
            clock.enter("playing")
            job = nested.apply(lambda x: torch.tensor(x) if hasattr(x, "shape") else x, job)
            result = actor.work(job, tick)
        finally:
            clock.rest()
        return result._replace(spans=list(clock.take_trace()))

    clock.rest()  # waiting for a paused learner behind an open gate would block the holder
    # A TransferError means that the learner has left, and it reports why.
    with suppress(TransferError, _Dismissed), _heartbeat_while_paused(channel, clock):
        if (settings := channel.recv(0)) is None:
            return
        if isinstance(own_config, Config) and not isinstance(own_config.game, str):
            settings["game"] = own_config.game
        config = Config().changed(settings)
        actor = Actor(config, AgentFactory(config, net), channel.rank - 1, channel.size - 1)
        while (job := channel.recv(0)) is not None:
            try:
                channel.isend(work(job), 0)
            except (TransferError, _Dismissed):
                raise
            except ValueError as error:
                channel.send(ValueError(f"on rank {channel.rank}: {error}"), 0)
            except Exception:
                report = f"the actor on rank {channel.rank} failed:\n{traceback.format_exc()}"
                channel.send(RuntimeError(report), 0)
