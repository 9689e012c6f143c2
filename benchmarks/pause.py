"""Measures pausing, on Linux. docs/performance.md explains the method and holds the figures.

python benchmarks/pause.py [PART ...] [--out FILE]
"""

import argparse
import fcntl
import multiprocessing
import os
import platform
import random
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import metadata
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import report
from pause_peers import METHODS, NAME, Ours
from pause_stress import stress
from report import Record

from research_lib import pause

BATCH_SECONDS = 0.02
GOALS = {  # the most that each median may be
    "microseconds": 20,
    "microseconds_after_sleep": 20,
    "grant_ms": 5,
    "overlap_ms": 0,
    "resume_ms": 5,
    "resume_after_kill_ms": 50,
    "percent_of_a_core": 1,
}
FORK = multiprocessing.get_context("fork")


def summary(seconds: list[float]) -> Record:
    ordered = sorted(round(1000 * each, 3) for each in seconds)
    p95 = ordered[int(0.95 * len(ordered))]
    return {"median": round(median(ordered), 3), "p95": p95, "max": ordered[-1], "n": len(ordered)}


@contextmanager
def running(work: Any, *arguments: Any) -> Iterator[Any]:
    process = FORK.Process(target=work, args=arguments)
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


class Batches:
    """A trainer's log, in shared memory, so that reading it disturbs nobody."""

    def __init__(self) -> None:
        self._times, self._count = FORK.RawArray("d", 200_000), FORK.RawValue("q")

    def train(self, method: Any) -> None:
        wait = method().wait
        while True:
            wait()
            began = self._note()
            while perf_counter() < began + BATCH_SECONDS:
                pass
            self._note()

    def _note(self) -> float:
        self._times[self._count.value] = now = perf_counter()
        self._count.value += 1
        return now

    def read(self) -> list[tuple[float, float]]:
        times = self._times[: self._count.value]
        return list(zip(times[::2], times[1::2], strict=False))

    def wait_for_one_after(self, moment: float) -> None:
        while (count := self._count.value) < 2 or self._times[count // 2 * 2 - 2] < moment:
            time.sleep(0.03)


def serve_holds(method: Any, pipe: Any, megabytes: int = 0) -> None:
    hold, _memory = method().hold, b"x" * (megabytes << 20)
    while True:
        seconds, asked = pipe.recv(), perf_counter()
        with hold():
            pipe.send((asked, perf_counter()))
            time.sleep(seconds)
            released = perf_counter()
        pipe.send(released)


def call_cost(call: Any, scale: float) -> Record:
    calls, rounds, cold = max(1, int(500 * scale)), [], []
    for _ in range(15):
        began = perf_counter()
        for _ in range(calls):
            call()
        rounds.append((perf_counter() - began) / calls)
    for _ in range(max(3, int(50 * scale))):
        time.sleep(BATCH_SECONDS)  # as when a GPU does the batch: the caches go cold
        began = perf_counter()
        call()
        cold.append(perf_counter() - began)
    return {
        "microseconds": round(1e6 * median(rounds), 2),
        "microseconds_after_sleep": round(1e6 * median(cold), 1),
    }


def gate_cost(method: Any, scale: float) -> Record:
    here, there = FORK.Pipe()
    with running(lambda: there.send(call_cost(method().wait, scale))):
        return here.recv()


def floor(scale: float) -> Record:
    """Functions that do nothing, make the cheapest system call, and only ask about the lock."""
    question = struct.pack("hhqqi4x", fcntl.F_RDLCK, os.SEEK_SET, 0, 2**62, 0)
    with tempfile.TemporaryFile() as file:
        descriptor = file.fileno()
        return {
            "nothing": call_cost(lambda: None, scale),
            "getppid": call_cost(lambda: os.getppid(), scale),
            "F_GETLK": call_cost(lambda: fcntl.fcntl(descriptor, fcntl.F_GETLK, question), scale),
        }


def handover(method: Any, scale: float) -> Record:
    rng, batches, (here, there) = random.Random(0), Batches(), FORK.Pipe()
    trials, games, kills = max(1, int(method.trials * scale)), [], []

    def wait_for_a_random_point_of_training(since: float) -> None:
        batches.wait_for_one_after(since)
        # Also of a poller's cycle, or each game would begin just after it has looked.
        time.sleep(rng.uniform(0, max(BATCH_SECONDS, method.poll)))

    with running(batches.train, method):
        wait_for_a_random_point_of_training(0)
        with running(serve_holds, method, there):
            for _ in range(trials):
                here.send(method.seconds_held * rng.uniform(1, 1.8))
                games.append((*here.recv(), here.recv()))
                wait_for_a_random_point_of_training(games[-1][2])
        for _ in range(max(1, trials // 2)):
            with running(serve_holds, method, there):
                here.send(3600)
                here.recv()
                time.sleep(method.seconds_held * rng.uniform(1, 1.8))
                kills.append(perf_counter())
            wait_for_a_random_point_of_training(kills[-1])

    log, delays, overlaps = batches.read(), [], []
    for asked, entered, released in games:
        running_batch = max(end for start, end in log if start <= asked)
        last_batch = max(end for start, end in log if start < released)
        delays.append(max(entered, last_batch) - max(asked, running_batch))
        overlaps.append(sum(max(0, min(end, released) - max(start, entered)) for start, end in log))

    def resumed(moments: list[float]) -> Record:
        return summary([min(s for s, _ in log if s > moment) - moment for moment in moments])

    return {
        "grant_ms": summary(delays),
        "overlap_ms": summary(overlaps),
        "resume_ms": resumed([released for _, _, released in games]),
        "resume_after_kill_ms": resumed(kills),
    }


def idle_cost(method: Any, scale: float) -> Record:
    def cpu_seconds(pid: int) -> float:
        threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    batches, (here, there) = Batches(), FORK.Pipe()
    with running(batches.train, method) as trainer, running(serve_holds, method, there):
        batches.wait_for_one_after(0)
        here.send(3600)
        here.recv()
        time.sleep(method.seconds_held + 0.1)
        began, used, count = perf_counter(), cpu_seconds(trainer.pid), len(batches.read())
        time.sleep(4 * scale)
        share = (cpu_seconds(trainer.pid) - used) / (perf_counter() - began)
        if len(batches.read()) != count:
            raise RuntimeError(f"{method.label} did not pause")
    return {"percent_of_a_core": round(100 * share, 3)}


def large_engine(scale: float) -> Record:
    """The kernel frees a killed process's memory before it drops its locks."""
    record, batches, (here, there) = {}, Batches(), FORK.Pipe()
    with running(batches.train, Ours):
        for megabytes in 256, 1024:
            delays = []
            for _ in range(max(1, int(7 * scale))):
                with running(serve_holds, Ours, there, megabytes):
                    here.send(3600)
                    here.recv()
                    time.sleep(Ours.seconds_held)
                    killed = perf_counter()
                batches.wait_for_one_after(killed)
                delays.append(min(s for s, _ in batches.read() if s > killed) - killed)
            record[f"resume_after_kill_{megabytes}_mib_ms"] = summary(delays)
    return record


def proxy_cost(scale: float) -> Record:
    """From `go` to `bestmove` on a real engine, bare and behind the proxy."""
    if not (engine := shutil.which("fairy-stockfish", path=f"{os.environ['PATH']}:/usr/games")):
        return {"skipped": "fairy-stockfish is not installed"}

    def round_trips(command: list[str], go: bytes, count: int) -> Record:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, **pipes) as process:

            def ask(line: bytes, answer: bytes) -> float:
                began = perf_counter()
                os.write(process.stdin.fileno(), line)
                next(line for line in process.stdout if line.startswith(answer))
                return perf_counter() - began

            ask(b"usi\n", b"usiok")
            seconds = []
            for _ in range(max(2, int(count * scale))):
                seconds.append(ask(b"position startpos\n" + go + b"\n", b"bestmove"))
                if b"byoyomi" in go:  # each is a game's first move, and has to ask for the hold
                    ask(b"gameover draw\nusi\n", b"usiok")
            return summary(seconds)

    proxy = [sys.executable, "-m", "research_lib.cli", "engine", "--name", NAME, "--", engine]
    quick, timed = (b"go depth 1", 500), (b"go btime 0 wtime 0 byoyomi 300", 10)
    record = {"bare_ms": round_trips([engine], *quick)}
    with running(Batches().train, Ours):
        record["proxied_ms"] = round_trips(proxy, *quick)
    record["byoyomi_300_bare_ms"] = round_trips([engine], *timed)
    with pause.Gate(NAME):  # a trainer that never reaches its gate
        record["byoyomi_300_stuck_trainer_ms"] = round_trips(proxy, *timed)
    return record


def import_cost(scale: float) -> Record:
    def seconds(module: str) -> float:
        code = (
            f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter()-t)"
        )
        return float(subprocess.check_output([sys.executable, "-E", "-X", cache, "-c", code]))

    # With compiled bytecode, as after an install. The first run writes it.
    cache = f"pycache_prefix={os.environ['RESEARCH_LIB_PAUSE_DIR']}"
    runs = range(1 + max(1, int(9 * scale)))
    modules = "research_lib.pause", "filelock"
    return {f"{module}_ms": summary([seconds(module) for _ in runs][1:]) for module in modules}


def run_stress(scale: float) -> Record:
    record = stress(int(1000 * scale))
    if record["overlaps"]:
        raise RuntimeError(f"batches overlapped holds: {record}")
    return record


COMPARED = {"gate": gate_cost, "handover": handover, "idle": idle_cost}
ALONE = {
    "floor": floor,
    "large": large_engine,
    "proxy": proxy_cost,
    "import": import_cost,
    "stress": run_stress,
}


def measure(part: str, options: argparse.Namespace) -> Iterator[Record]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["RESEARCH_LIB_PAUSE_DIR"] = folder
        if part in ALONE:
            yield ALONE[part](options.scale)
        else:
            for method in METHODS:
                yield {method.label: COMPARED[part](method, options.scale)}


def merged(records: list[Record]) -> Record:
    return {name: value for record in records for name, value in record.items()}


def count_missed(record: Record) -> int:
    ours = record.get(Ours.label, {})
    medians = {k: v["median"] if isinstance(v, dict) else v for k, v in ours.items()}
    missed = [name for name, most in GOALS.items() if medians.get(name, 0) > most]
    for name in missed:
        print(f"missed: {name} is to be at most {GOALS[name]}")
    return len(missed)


def main() -> int:
    parts = {part: partial(measure, part) for part in COMPARED | ALONE}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of trials")
    options = report.parse(parser, parts, has_device=False)
    about = {
        "machine": f"{os.cpu_count()} cores, {platform.machine()}, {platform.system()}",
        "filelock": metadata.version("filelock"),
        "scale": options.scale,
        "batch_ms": 1000 * BATCH_SECONDS,
    }
    return report.run(parts, options, about, combine=merged, count_missed=count_missed)


if __name__ == "__main__":
    sys.exit(main())
