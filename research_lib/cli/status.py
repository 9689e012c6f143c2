"""Say who holds the GPU, and who is paused."""

import argparse
import json

from ..pause import jobs

_HEADINGS = "NAME", "STATE", "TIME", "PID", "USER", "COMMAND"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name", action="append", help="show only this name; can be repeated")
    parser.add_argument("--json", action="store_true", help="print a list of objects")


def run(arguments: argparse.Namespace) -> int:
    try:
        names = dict.fromkeys(arguments.name or [None])
        found = [job for name in names for job in jobs.status(name)]
    except OSError as error:
        raise ValueError(str(error)) from error
    if arguments.json:
        print(json.dumps([job._asdict() for job in found]))
    elif not found:
        print("Nobody holds, and no gated job is running.")
    else:
        rows = [_HEADINGS, *map(_row, found)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print("  ".join(map(str.ljust, row, widths)).rstrip())
    return 0


def _row(job: jobs.Job) -> tuple[str, ...]:
    if job.seconds_left is not None:
        time = f"{_duration(job.seconds_left)} left"
    else:
        time = "-" if job.seconds is None else _duration(job.seconds)
    command = jobs.shorten(job.command, 80)
    return job.name, job.state, time, str(job.pid or "-"), job.user or "-", command or "-"


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
