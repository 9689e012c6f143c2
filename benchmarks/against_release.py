"""Times this checkout beside a release, on short workloads of every topic. For Linux.

    python benchmarks/against_release.py [REVISION or FOLDER] [--topics TOPIC ...]

Each version runs workloads.py in a process of its own. They take turns, sample by sample, so that
a slow spell of the machine falls on both. It exits with 1 if anything is clearly slower.
"""

import argparse
import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import workloads
from scipy import stats
from workloads import WORKLOADS, Group

ROOT = Path(__file__).resolve().parent.parent
LATEST_RELEASE = "0c9a6c4"
TOPICS = list(dict.fromkeys(group.topic for group in WORKLOADS))
FEWEST_PAIRS = 2  # in each launch: one in either order
TOLERANCE = 1.03  # two processes of one version can differ by about this much
ROW = "{:<10} {:<38} {:>9} {:>9} {:>6}  {:<12} {:>5}  {}"

Pairs = dict[str, list[tuple[float, float]]]  # by what was timed: (the release's seconds, ours)


def copy_package(source: str | Path, folder: Path) -> Path:
    """From a folder or a git revision. Both versions get bytecode, as after an install."""
    if Path(source, "research_lib").is_dir():
        caches = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(source, "research_lib"), folder / "research_lib", ignore=caches)
    else:
        archive = ["git", "-C", ROOT, "archive", "--output", folder.with_suffix(".zip")]
        if subprocess.call([*archive, source, "research_lib"]):
            sys.exit(f"{source} is neither a folder that holds research_lib/ nor a git revision")
        shutil.unpack_archive(folder.with_suffix(".zip"), folder)
    compileall.compile_dir(folder, quiet=1)
    return folder


@contextmanager
def launched(folder: Path, group: Group) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, workloads.__file__, group.topic, str(group.ranks)]
    settings = {"PYTHONPATH": str(folder), "RESEARCH_LIB_PAUSE_DIR": str(folder / "locks")}
    if group.ranks:
        command[:1] = ["mpiexec", "-n", str(group.ranks), sys.executable, "-m", "mpi4py"]
        settings |= {"POCL_MAX_PTHREAD_COUNT": "1", "OMP_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(command, cwd=folder, env=os.environ | settings, **pipes) as process:
        yield process


def samples(processes: list[subprocess.Popen[str]], name: str, seed: int) -> list[dict[str, float]]:
    """One from each of the processes, which work at the same time."""
    for process in processes:
        print(name, seed, file=process.stdin)
    lines = [process.stdout.readline() for process in processes]
    if not all(line.startswith("{") for line in lines):
        sys.exit(f"the workload {name} failed, or gave a wrong answer")
    return [json.loads(line) for line in lines]


def measure(folders: list[Path], group: Group, options: argparse.Namespace) -> Pairs:
    pairs, seed = defaultdict(list), 0
    for _ in range(options.launches):
        with ExitStack() as stack:
            processes = [stack.enter_context(launched(folder, group)) for folder in folders]
            for name in WORKLOADS[group]:
                samples(processes, name, 0)  # compiles, and checks the answers
                count, end = 0, time.monotonic() + options.seconds
                while count < FEWEST_PAIRS or time.monotonic() < end:
                    count, seed = count + 1, seed + 1
                    order = (0, 1) if seed % 2 else (1, 0)
                    found = {k: samples([processes[k]], name, seed)[0] for k in order}
                    for what in found[0]:
                        pairs[what].append((found[0][what], found[1][what]))
    return pairs


def duration(seconds: float) -> str:
    units = {"s": 1, "ms": 1e-3, "µs": 1e-6}
    unit, size = next((item for item in units.items() if seconds >= item[1]), ("ns", 1e-9))
    return f"{seconds / size:.3g} {unit}"


def judge(topic: str, what: str, pairs: list[tuple[float, float]]) -> bool:
    """Print a row, and return whether we are clearly slower. Under six pairs cannot tell."""
    theirs, ours = np.transpose(pairs)
    ratios = ours / theirs
    low, high = stats.quantile_test(ratios).confidence_interval(0.95)
    verdict = "SLOWER" if low > TOLERANCE else "faster" if high < 1 / TOLERANCE else ""
    times = duration(np.median(theirs)), duration(np.median(ours))
    spread = "unknown" if np.isnan(low) else f"{low:.2f} to {high:.2f}"
    row = ROW.format(topic, what, *times, f"{np.median(ratios):.2f}", spread, len(pairs), verdict)
    print(row.rstrip(), flush=True)
    return verdict == "SLOWER"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("release", nargs="?", default=LATEST_RELEASE, help="a git revision, or a checkout's folder")
    add("--topics", nargs="+", choices=TOPICS, default=TOPICS)
    add("--launches", type=int, default=3, help="how many fresh pairs of processes")
    add("--seconds", type=float, default=1.5, help="of samples, for each workload in each launch")
    options = parser.parse_args()
    if options.launches < 1:
        parser.error("--launches must be at least 1")
    slower = 0
    with tempfile.TemporaryDirectory() as scratch:
        versions = {"old": options.release, "new": ROOT}
        folders = [copy_package(source, Path(scratch, name)) for name, source in versions.items()]
        print(ROW.format("", "Time for", "Release", "Now", "Ratio", "95% interval", "Pairs", ""))
        for group in (group for group in WORKLOADS if group.topic in options.topics):
            for what, pairs in measure(folders, group, options).items():
                slower += judge(group.topic, what, pairs)
    print(f"{slower} clearly slower")
    return 1 if slower else 0


if __name__ == "__main__":
    sys.exit(main())
