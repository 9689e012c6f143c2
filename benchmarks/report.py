"""What the annealing benchmarks share: peak memory, and a JSON record of their parts."""

import argparse
import json
import math
import os
import platform
from collections.abc import Callable, Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any

Record = dict[str, Any]
Parts = Mapping[str, Callable[[argparse.Namespace], Iterator[Record]]]


def peak_megabytes() -> float:
    """Not from getrusage, whose figure a child process inherits from its parent."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def tidy(value: Any) -> Any:
    """For JSON: fewer digits, and null for a target that was never reached."""
    if isinstance(value, dict):
        return {key: tidy(item) for key, item in value.items()}
    if isinstance(value, list):
        return [tidy(item) for item in value]
    if isinstance(value, float):
        return round(float(value), 4) if math.isfinite(value) else None
    return value


def parse(parser: argparse.ArgumentParser, parts: Parts) -> argparse.Namespace:
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; all by default")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--out", type=Path, help="a JSON file, rewritten after each record")
    options = parser.parse_args()
    options.parts = options.parts or list(parts)
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    return options


def run(parts: Parts, options: argparse.Namespace, **about: Any) -> int:
    """Print and save each record. Return 1 if any missed its goal."""
    from research_lib import compute

    report: Record = {
        "version": 1,
        "date": str(date.today()),
        "device": str(compute.get_device(options.device)),
        "cores": len(os.sched_getaffinity(0)),
        "python": platform.python_version(),
        **about,
    }
    print(json.dumps(report))
    missed = 0
    for part in options.parts:
        for record in parts[part](options):
            report.setdefault(part, []).append(tidy(record))
            missed += not record.get("met", True)
            print(part, {k: v for k, v in tidy(record).items() if k != "by_seed"}, flush=True)
            if options.out:
                temporary = options.out.with_suffix(".tmp")
                temporary.write_text(json.dumps(report, indent=1) + "\n")
                temporary.replace(options.out)
    print(f"{missed} goals missed")
    return 1 if missed else 0
