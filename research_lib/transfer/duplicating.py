"""A private copy of the user's communicator, made so that Ctrl-C leaves theirs usable.

MPI cannot take a collective call back. If one rank fails before it, the call stays pending on the
others and meets whichever comes next. So on a notebook's engines the ranks first make sure that all
are there, with plain messages on a communicator that `engines` has set aside.
"""

import functools
import itertools
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._support.interrupts import HeldInterrupt
from .backends import mpi
from .waiting import Wait, complete

# The attribute of mpi4py.MPI under which `engines` leaves a copy of the world.
SET_ASIDE = "_research_lib_world"

_ASK, _HERE, _LEAVING, _GO, _CANCEL = range(5)
_rounds = itertools.count()


@contextmanager
def duplicated(comm: Any) -> Iterator[Any]:
    """Ctrl-C ends the wait for the other ranks. Once all have come, it is held until the end."""
    with HeldInterrupt() as interrupt:
        while (copy := duplicate(comm, interrupt.is_held)) is None:
            interrupt.release()
        yield copy


def duplicate(comm: Any, interrupted: Callable[[], bool]) -> Any:
    """None if it was interrupted while a rank was missing. The caller holds Ctrl-C back."""
    MPI = mpi()
    if (world := getattr(MPI, SET_ASIDE, None)) is not None:
        own, everyone = comm.Get_group(), world.Get_group()
        ranks = own.Translate_ranks(None, everyone)
        own.Free()
        everyone.Free()
        if MPI.UNDEFINED not in ranks:
            if not _Rendezvous(world, ranks).all_are_here(interrupted):
                return None
            return _start_or_resume(comm, lambda: False)
    return _start_or_resume(comm, interrupted)


@functools.cache
def _unfinished_key() -> int:
    return int(mpi().Comm.Create_keyval())


def _start_or_resume(comm: Any, interrupted: Callable[[], bool]) -> Any:
    """An interrupted Idup stays with `comm`, and is matched by the missing rank's next one."""
    key, wait = _unfinished_key(), Wait()
    if comm.Get_attr(key) is None:
        comm.Set_attr(key, comm.Idup())
    copy, request = comm.Get_attr(key)
    while not request.Test():
        if interrupted():
            return None
        wait.pause()
    comm.Delete_attr(key)
    return copy


class _Rendezvous:
    """A two-phase commit, so that either all ranks go on or none does.

    The first rank asks, and ends each round with GO or CANCEL. A rank that has answered waits for
    that, even after Ctrl-C. Rounds are numbered, as messages can outlive an interrupted call.
    """

    def __init__(self, world: Any, ranks: list[int]) -> None:
        self._world, (self._leader, *self._others) = world, ranks
        # Each set of ranks has its own tag. `engines` itself uses 0.
        highest = mpi().COMM_WORLD.Get_attr(mpi().TAG_UB)
        self._tag = 1 + zlib.crc32(repr(ranks).encode()) % highest

    def all_are_here(self, interrupted: Callable[[], bool]) -> bool:
        take_part = self._ask if self._world.rank == self._leader else self._answer
        while not take_part(interrupted):
            if interrupted():
                return False
        return True

    def _ask(self, interrupted: Callable[[], bool]) -> bool:
        number, missing, wait, leaving = next(_rounds), set(self._others), Wait(), False
        for rank in self._others:
            self._send(rank, _ASK, number)
        while missing and not (leaving or interrupted()):
            for rank in self._others:
                while (note := self._take(rank)) is not None:
                    leaving |= note == (_LEAVING, number)
                    if note == (_HERE, number):
                        missing.remove(rank)
            wait.pause()
        go = not (missing or leaving)
        for rank in self._others:
            self._send(rank, _GO if go else _CANCEL, number)
        return go

    def _answer(self, interrupted: Callable[[], bool]) -> bool:
        wait = Wait()
        while (question := self._take(self._leader)) is None:
            if interrupted():
                return False
            wait.pause()
        self._send(self._leader, _HERE, question[1])
        leaving = False
        while (verdict := self._take(self._leader)) is None:
            if not leaving and (leaving := interrupted()):
                self._send(self._leader, _LEAVING, question[1])
            wait.pause()
        return verdict[0] == _GO

    def _send(self, rank: int, kind: int, number: int) -> None:
        # MPI buffers so short a message, whether or not the other rank is listening.
        complete(self._world.Isend(np.array([kind, number], np.int64), rank, self._tag))

    def _take(self, rank: int) -> tuple[int, int] | None:
        if not (message := self._world.Improbe(rank, self._tag)):
            return None
        message.Recv(note := np.empty(2, np.int64))
        return int(note[0]), int(note[1])
