"""Trainers and holders under random kills and cleanings, judged from their own logs."""

import multiprocessing
import os
import random
import shutil
import signal
import tempfile
import time
import traceback
from contextlib import nullcontext
from pathlib import Path
from time import perf_counter

from research_lib import pause

NAME = "stress"
ROLES = ("trainer",) * 3 + ("holder",) * 2 + ("leaseholder", "trainer that holds")
LEASE_SECONDS = 0.01
DEADLOCK_SECONDS = 30
Interval = tuple[float, float]


def work(role: str, seed: int, log: Path, counts, is_careless: bool) -> None:
    """Logs each start after it is allowed, and each end before it is announced."""
    os.setpgid(0, 0)
    rng, file, gate = random.Random(seed), log.open("ab", buffering=0), pause.Gate(NAME)

    def use_device(kind: str, until: float = float("inf")) -> None:
        file.write(f"{kind} {perf_counter()} {until}\n".encode())
        if rng.random() < 0.02 and not os.fork():  # a child that may outlive us, with our files
            time.sleep(2 * DEADLOCK_SECONDS)
            os._exit(0)
        time.sleep(rng.uniform(0, 0.004))
        file.write(f"end {perf_counter()} 0\n".encode())
        counts[kind == "hold"] += 1  # races lose a few, so the logs give the final count

    while True:
        if role.startswith("trainer"):
            if not is_careless:
                gate.wait()
            use_device("batch")
            if role == "trainer" or rng.random() > 0.05:
                continue
        else:
            time.sleep(rng.expovariate(1 / 0.05))
        if role == "leaseholder":
            lease = pause.Lease(NAME, LEASE_SECONDS, timeout=None)
            lease.extend()
            asked = perf_counter()
            lease.extend()
            use_device("hold", asked + LEASE_SECONDS - 0.001)  # the clock counts milliseconds
        else:
            with nullcontext() if is_careless else pause.hold(NAME, timeout=None):
                use_device("hold")


def read_log(log: Path, killed: float) -> dict[str, list[Interval]]:
    rows = [line.split() for line in log.read_text().splitlines()] if log.exists() else []
    ends = [float(row[1]) for row in rows[1::2]] + [killed]
    intervals: dict[str, list[Interval]] = {"batch": [], "hold": []}
    for (kind, start, until), end in zip(rows[::2], ends, strict=False):
        if float(start) < min(end, float(until)):
            intervals[kind].append((float(start), min(end, float(until))))
    return intervals


def count_overlaps(batches: list[Interval], holds: list[Interval]) -> int:
    return sum(a < d and c < b for a, b in batches for c, d in holds)


def stress(cycles: int = 1000, seed: int = 0, is_careless: bool = False) -> dict[str, int]:
    """A cycle is one granted hold. Careless jobs ignore the locks, to show that the check bites."""
    rng = random.Random(seed)
    counts, locks = multiprocessing.RawArray("q", 2), os.environ["RESEARCH_LIB_PAUSE_DIR"]
    batches: list[Interval] = []
    holds: list[Interval] = []
    started, kills, cleanings = [], 0, 0

    def start(role: str) -> tuple[str, int, Path]:
        log, own_seed = Path(logs, str(len(started))), rng.getrandbits(32)
        if not (pid := os.fork()):
            try:
                work(role, own_seed, log, counts, is_careless)
            finally:
                traceback.print_exc()
                os._exit(1)
        os.setpgid(pid, pid)
        started.append(pid)
        return role, pid, log

    def kill(role: str, pid: int, log: Path) -> None:
        # It is reaped only at the end, so that its id still names the group of its children.
        moment = perf_counter()
        os.kill(pid, signal.SIGKILL)
        if os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT).si_code != os.CLD_KILLED:
            raise RuntimeError(f"a {role} crashed")
        found = read_log(log, moment)
        batches.extend(found["batch"])
        holds.extend(found["hold"])

    def run_until_both_sides_progress() -> None:
        """No kill comes to the rescue meanwhile, so a deadlock would stay."""
        before, deadline = list(counts), perf_counter() + DEADLOCK_SECONDS
        while counts[0] <= before[0] or counts[1] <= before[1]:
            if perf_counter() > deadline:
                raise RuntimeError(f"deadlock: {pause.status(NAME)}")
            time.sleep(0.002)

    with tempfile.TemporaryDirectory() as logs:
        try:
            jobs = [start(role) for role in ROLES]
            while len(holds) < cycles or not (is_careless or (kills and cleanings)):
                run_until_both_sides_progress()
                time.sleep(rng.uniform(0, 0.06))
                if rng.random() < 0.15:
                    shutil.rmtree(locks, ignore_errors=True)
                    cleanings += 1
                else:
                    victim = jobs.pop(rng.randrange(len(jobs)))
                    kill(*victim)
                    jobs.append(start(victim[0]))
                    kills += 1
            run_until_both_sides_progress()
            for job in jobs:
                kill(*job)
        finally:
            for pid in started:
                os.killpg(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
    found = {"cycles": len(holds), "batches": len(batches), "kills": kills, "cleanings": cleanings}
    return found | {"overlaps": count_overlaps(batches, holds)}
