"""What the benchmarks share: their common flags, peak memory, and the loop that records them."""

import argparse
import json
import math
import os
import platform
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import Any

Record = dict[str, Any]
Parts = Mapping[str, Callable[[argparse.Namespace], Iterable[Record]]]

VERSION = {"version": 1}
TOO_LONG_TO_PRINT = {"by_seed", "curve"}


def cores() -> int:
    return len(os.sched_getaffinity(0))


def peak_megabytes() -> float:
    """Not from getrusage, whose figure a child process inherits from its parent."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def about_device(name: str) -> Record:
    from research_lib import compute  # it loads NumPy, and the pause benchmark forks small jobs

    return {"device": str(compute.get_device(name)), "cores": cores()}


def tidy(value: Any) -> Any:
    """For JSON: fewer digits, and null for a target that was never reached."""
    if isinstance(value, dict):
        return {key: tidy(item) for key, item in value.items()}
    if isinstance(value, list):
        return [tidy(item) for item in value]
    if isinstance(value, float):
        return round(float(value), 4) if math.isfinite(value) else None
    return value


def parse(
    parser: argparse.ArgumentParser, parts: Parts, has_device: bool = True
) -> argparse.Namespace:
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all that run")
    if has_device:
        parser.add_argument("--device", default="auto")
    parser.add_argument("--out", type=Path, help="a JSON file, written as the results come")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    return options


def run(
    parts: Parts,
    options: argparse.Namespace,
    about: Record,
    *,
    combine: Callable[[list[Record]], Any] = list,
    count_missed: Callable[[Record], int] = lambda record: not record.get("met", True),
    section: str | None = None,
    keep_other_parts: bool = False,
) -> int:
    """Run the chosen parts, and print and save their records. Return 1 if any missed a goal.

    The file holds `about`, and for each part what `combine` makes of its records. With a `section`,
    they go under that key, and the file's other sections stay. With `keep_other_parts`, a part
    replaces only its own old records, and only once it has ended.
    """
    report = {"date": str(date.today()), "python": platform.python_version(), **about}
    print(json.dumps(report), flush=True)

    def save() -> None:
        if not options.out:
            return
        keeps_old = (section or keep_other_parts) and options.out.exists()
        old = json.loads(options.out.read_bytes()) if keeps_old else {}
        document = old | VERSION | ({section: report} if section else report)
        temporary = options.out.with_suffix(".tmp")
        temporary.write_text(json.dumps(document, indent=1) + "\n")
        temporary.replace(options.out)

    missed = 0
    for part in options.parts or parts:
        records = []
        for record in map(tidy, parts[part](options)):
            print(part, {k: v for k, v in record.items() if k not in TOO_LONG_TO_PRINT}, flush=True)
            missed += count_missed(record)
            records.append(record)
            report[part] = combine(records)
            if not keep_other_parts:
                save()
        save()
    print(f"{missed} goals missed", flush=True)
    return 1 if missed else 0
