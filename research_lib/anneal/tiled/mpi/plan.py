"""When a rank adds which flips to which fields. Every sweep follows the same plan.

All ranks wait for a stretch's owner. So during its turn, a column of ranks adds flips only to the
fields of its next stretch, and it catches up on the rest between its turns.
"""

from dataclasses import dataclass
from typing import NamedTuple

from .grid import Grid


class Job(NamedTuple):
    """Add the rows of a stretch's latest flips to these columns of the tile."""

    stretch: range
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class Work:
    """What a tile does in one launch: its jobs, and then perhaps a stretch's proposals."""

    jobs: list[Job]
    proposes: range | None = None


class Plan:
    """`turns` has the work before each broadcast, and `left` what is put off when a sweep ends."""

    def __init__(self, grid: Grid) -> None:
        origin, width = grid.columns.start, len(grid.columns)
        own = [s for s in grid.stretches if s.start in grid.rows and width]
        self.everything = Work([Job(stretch, 0, width) for stretch in own])
        self.turns: dict[range, Work] = {}
        put_off: list[Job] = []
        for stretch in 2 * grid.stretches:  # the second sweep begins with what the first left
            window = stretch.start - origin, stretch.stop - origin
            is_in_column = stretch.start in grid.columns
            needed = window if is_in_column and grid.width > 1 else (0, width)
            is_owner = is_in_column and stretch.start in grid.rows
            jobs = _within(put_off, *needed)
            self.turns[stretch] = Work(jobs, stretch if is_owner else None)
            put_off = _within(put_off, 0, needed[0]) + _within(put_off, needed[1], width)
            if is_owner:  # proposing keeps the stretch's own fields up to date
                put_off += [Job(stretch, 0, window[0]), Job(stretch, window[1], width)]
            elif stretch.start in grid.rows:
                put_off.append(Job(stretch, 0, width))
        self.left = Work(_within(put_off, 0, width))


def _within(jobs: list[Job], start: int, stop: int) -> list[Job]:
    parts = (Job(job.stretch, max(job.start, start), min(job.stop, stop)) for job in jobs)
    return [part for part in parts if part.start < part.stop]
