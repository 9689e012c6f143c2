"""A flag is a lock on one byte of a name's file. Its offset holds all that it says:

    kind (2 bits) | milliseconds on the monotonic clock (39 bits) | process id (22 bits)

A lease carries the time at which it ends; any other flag, the time at which it was raised. So one
range, from `make(LEASE, now)` to `start(RUNNING)`, covers every hold and no lapsed lease.
See docs/pause-protocol.md.
"""

LEASE, HOLD, RUNNING, PAUSED = range(4)
END = 2**63 - 1
# A holder that raised no flag: on Windows, a program that only created the named mutex.
ANONYMOUS = END

_KIND_SHIFT = 61
_TIME_SHIFT = 22


def make(kind: int, milliseconds: int, process: int = 0) -> int:
    return kind << _KIND_SHIFT | milliseconds << _TIME_SHIFT | process % (1 << _TIME_SHIFT)


def start(kind: int) -> int:
    return kind << _KIND_SHIFT


def kind(flag: int) -> int:
    return flag >> _KIND_SHIFT


def milliseconds(flag: int) -> int:
    return flag % (1 << _KIND_SHIFT) >> _TIME_SHIFT


def process(flag: int) -> int:
    return flag % (1 << _TIME_SHIFT)


def live(now: int) -> int:
    """The lowest offset that is not a lapsed lease."""
    return (now + 1) << _TIME_SHIFT


HOLDS_END = start(RUNNING)
RUNNING_END = start(PAUSED)
