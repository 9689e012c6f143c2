"""Seeded damage for files, and a reader's outcomes on them under caps on time and memory."""

import io
import json
import random
import resource
import signal
import warnings
import zipfile
from collections import Counter
from contextlib import contextmanager

import psutil
import pytest

MORE_BYTES, CPU_SECONDS = 2**29, 20
PIECES = [b"", *(bytes([byte]) for byte in b"\n ,;:\"'-.#[]{}()~!&*09x\0\xff")]
PIECES += [b"9999", b"9" * 12, b"9" * 400, b"1e400", b"nan", b"[" * 2000]
VALUES = [None, True, 0, -1, 1.5, 2**40, 10**400, float("nan"), "", "x", "\0", [], [[]], {}]


def damaged_bytes(content, count):
    rng = random.Random(0)
    for _ in range(count):
        mutant = content
        for _ in range(rng.choice([1, 1, 1, 3])):
            at, start = rng.randint(0, len(mutant)), rng.randint(0, len(mutant))
            piece = rng.choice([rng.choice(PIECES), rng.randbytes(1), mutant[start : start + 9]])
            cut = rng.choice([0, len(piece), len(piece), len(piece), 9, len(mutant)])
            mutant = mutant[:at] + piece + mutant[at + cut :]
        yield mutant


def damaged_json(content, count):
    """Still JSON, but with one value replaced or left out."""
    rng = random.Random(0)
    for _ in range(count):
        parent, key = rng.choice(list(_places(mutant := json.loads(content))))
        parent[key] = rng.choice(VALUES)
        if rng.random() < 0.1:
            del parent[key]
        yield json.dumps(mutant).encode()


def _places(node):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from _places(node[key])


def damaged_members(content, count):
    """Still a zip archive with right checksums, but with damage near the start of one member."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for name, member in members.items():
        for start in damaged_bytes(member[:1000], -(-count // len(members))):
            with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
                for other, whole in members.items():
                    archive.writestr(other, start + whole[1000:] if other == name else whole)
            yield file.getvalue()


@contextmanager
def caps():
    memory = resource.getrlimit(resource.RLIMIT_AS)
    handler = signal.signal(signal.SIGPROF, lambda *_: pytest.fail("it ran out of CPU time"))
    resource.setrlimit(
        resource.RLIMIT_AS, (psutil.Process().memory_info().vms + MORE_BYTES, memory[1])
    )
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        resource.setrlimit(resource.RLIMIT_AS, memory)


def survives(read, path, *sources):
    """Each content gives a result or a ValueError, and both occur. One that fails stays in path."""
    outcomes = Counter()
    with caps(), warnings.catch_warnings(action="ignore"):
        for contents in sources:
            for content in contents:
                path.write_bytes(content)
                try:
                    read(path)
                    outcomes["read"] += 1
                except ValueError:
                    outcomes["refused"] += 1
    assert outcomes.keys() == {"read", "refused"}, outcomes
