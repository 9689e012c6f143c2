"""Channel beside mpi4py's own ways to send, between two ranks of one Linux machine.

    python benchmarks/transfer.py [PART ...] [--out FILE] [--most-gib 2.5]

It needs a little over twice the largest message in memory. To measure another MPI, start it with
that one's `mpiexec -n 2 python -m mpi4py`. FILE keeps a record for each MPI library.
"""

import argparse
import os
import subprocess
import sys
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import mpi4py
import numpy as np
import psutil
import report
from report import Record, peak_megabytes

from research_lib.transfer import Channel

MIB, GIB = 2**20, 2**30
SIZES = [1000, 32_000, MIB, 16 * MIB, 128 * MIB, GIB, 5 * GIB // 2]
LARGE = 128 * MIB
# It takes two more copies, and a quarter of a minute for the largest size.
MOST_FOR_PICKLE = GIB


class Method(NamedTuple):
    send: Callable[[Any, int], Any]
    recv: Callable[[int, Any], Any]  # given the source, and an array to reuse or else the size
    reuses: bool = False


def methods(comm: Any, channel: Channel, checked: Channel) -> dict[str, Method]:
    from mpi4py.util import pkl5

    def raw_recv(source: int, out: Any) -> Any:
        comm.Recv(out, source)
        return out

    wrapped = pkl5.Intracomm(comm)
    return {
        "Channel": Method(channel.send, lambda source, _: channel.recv(source)),
        "Send": Method(comm.Send, lambda source, n: raw_recv(source, np.empty(n, np.uint8))),
        "pkl5": Method(wrapped.send, lambda source, _: wrapped.recv(source=source)),
        "send": Method(comm.send, lambda source, _: comm.recv(source=source)),
        "Channel, checksum": Method(checked.send, lambda source, _: checked.recv(source)),
        "Channel, reused": Method(channel.send, lambda s, out: channel.recv(s, out=out), True),
        "Send, reused": Method(comm.Send, raw_recv, True),
    }


def fingerprint(array: Any) -> tuple[int, int, bytes]:
    words = array.view(np.uint64)
    return array.nbytes, int(words.sum()), words[:: 1 + len(words) // 999].tobytes()


def one_way(
    comm: Any, method: Method, array: Any, nbytes: int, check: Any = fingerprint
) -> tuple[float, float, Any]:
    """Seconds until the receiver has it, the extra MiB on this rank, and what this rank holds."""
    count = max(1, min(200, 32 * MIB // nbytes))
    # A virtual machine's host takes back idle memory, and whichever method next touched it would
    # pay for that. So every method gets memory that was in use a moment ago.
    out = np.ones(nbytes if comm.rank else 0, np.uint8)
    if not method.reuses:
        out = nbytes
    Path("/proc/self/clear_refs").write_text("5")  # restarts the peak
    before = peak_megabytes()
    comm.Barrier()
    start = time.perf_counter()
    for _ in range(count):
        if comm.rank == 0:
            method.send(array, 1)
        else:
            array = None
            array = method.recv(0, out)
        comm.Barrier()
    seconds = (time.perf_counter() - start) / count
    kept = nbytes if comm.rank and not method.reuses else 0
    return seconds, max((peak_megabytes() - before) * 1e6 - kept, 0) / MIB, check(array)


def throughput(options: argparse.Namespace) -> Iterator[Record]:
    from mpi4py import MPI

    comm, ways = options.comm, options.ways
    for nbytes in (size for size in SIZES if size <= options.most_gib * GIB):
        array = None if comm.rank else np.arange(nbytes // 8, dtype=np.uint64).view(np.uint8)
        names = [name for name in ways if name != "send" or nbytes <= MOST_FOR_PICKLE]
        if nbytes >= 2 * GIB and MPI.Get_version() < (4, 0):  # it raises
            names = [name for name in names if not name.startswith("Send")]
        seconds, extra = defaultdict(list), defaultdict(list)
        for repeat in range(6):  # the first warms up
            for name in np.random.default_rng(repeat).permutation(names).tolist():
                if repeat > 2 and nbytes >= GIB and name in ("send", "Channel, checksum"):
                    continue
                taken, memory, held = one_way(comm, ways[name], array, nbytes)
                assert len(set(comm.allgather(held))) == 1, f"{name} changed the message"
                seconds[name].append(taken)
                extra[name].append(comm.allgather(memory))
        speed = {name: nbytes / GIB / median(seconds[name][1:]) for name in names}
        record = {
            "bytes": nbytes,
            "gib_per_s": speed,
            "extra_mib": {name: np.max(extra[name], axis=0).tolist() for name in names},
            "to_pkl5": speed["Channel"] / speed["pkl5"],
            "to_raw_send": speed["Channel"] / speed["Send"] if "Send" in speed else None,
        }
        if nbytes >= LARGE:
            record["met"] = (
                record["to_pkl5"] >= 3
                and (record["to_raw_send"] or 1) >= 0.9
                and max(record["extra_mib"]["Channel"]) <= 64
            )
        yield record


def state_dicts(options: argparse.Namespace) -> Iterator[Record]:
    """A transformer's 200 MB, beside a raw Send of one array or one tensor of as many bytes."""
    import torch

    comm, channel = options.comm, options.channel
    torch.set_num_threads(1)
    torch.manual_seed(comm.rank)
    layers = (torch.nn.TransformerEncoderLayer(512, 8) for _ in range(16))
    state = (model := torch.nn.Sequential(*layers)).state_dict()
    nbytes = sum(tensor.nbytes for tensor in state.values())
    array = None if comm.rank else np.ones(nbytes, np.uint8)
    ways = {name: options.ways[name] for name in ("Send", "Send, reused", "Channel", "pkl5")}
    ways["Channel, into a model"] = Method(
        channel.send, lambda s, _: channel.recv(s, out=model), True
    )

    one = torch.ones(nbytes, dtype=torch.uint8).numpy()  # in PyTorch's memory, with its small pages
    ways["Send, a tensor"] = Method(
        lambda _, to: comm.Send(one, to), lambda s, _: (comm.Recv(one, s), one)[1], True
    )

    def checksums(held: Any) -> Any:
        tensors = held.state_dict() if isinstance(held, torch.nn.Module) else held
        return tuple(zlib.crc32(tensor.numpy()) for tensor in tensors.values())

    seconds, extra = defaultdict(list), defaultdict(list)
    for repeat in range(12):  # the first warms up
        for name in np.random.default_rng(repeat).permutation(list(ways)).tolist():
            if name == "pkl5" and repeat > 3:
                continue
            message, check = (array, fingerprint) if "Send" in name else (state, checksums)
            taken, memory, held = one_way(comm, ways[name], message, nbytes, check)
            assert len(set(comm.allgather(held))) == 1, f"{name} changed the message"
            seconds[name].append(taken)
            extra[name].append(comm.allgather(memory * MIB / 1e6))
    speed = {name: nbytes / GIB / median(seconds[name][1:]) for name in ways}
    memory = {name: np.max(extra[name][1:], axis=0).tolist() for name in ways}
    for ours, raw in ("Channel, into a model", "Send, reused"), ("Channel", "Send"):
        ratio = speed[ours] / speed[raw]
        yield {
            "method": ours,
            "bytes": nbytes,
            "tensors": len(state),
            "gib_per_s": {name: speed[name] for name in (ours, raw, "Send, a tensor", "pkl5")},
            "extra_mb": {name: memory[name] for name in (ours, "pkl5")},
            "to_raw_send": ratio,
            "met": ratio >= 0.9 and sum(memory[ours]) <= 10,
        }


def round_trips(options: argparse.Namespace) -> Iterator[Record]:
    comm, ways = options.comm, options.ways
    messages = {
        "small dict": {"game": 17, "move": "7g7f", "score": 0.25},
        "1 kB bytes": bytes(1000),
        "1 kB array": np.arange(125.0),
        "dict of 1 kB array": {"weights": np.arange(125.0)},
        "32 kB array": np.arange(4000.0),
    }
    settled = time.perf_counter() + 2  # new ranks may share a core until the scheduler parts them
    while comm.bcast(time.perf_counter() < settled):
        comm.Barrier()
    for what, message in messages.items():
        seconds = defaultdict(list)
        for name in ["Channel", "pkl5", "send"] * 15:
            send, recv, _ = ways[name]
            comm.Barrier()
            start = time.perf_counter()
            for _ in range(300):
                if comm.rank == 0:
                    send(message, 1)
                    echo = recv(1, None)
                else:
                    send(echo := recv(0, None), 0)
            seconds[name].append((time.perf_counter() - start) / 300)
            np.testing.assert_equal(echo, message)
        taken = {name: median(each) * 1e6 for name, each in seconds.items()}
        ratio = taken["Channel"] / taken["pkl5"]
        yield {"message": what, "microseconds": taken, "to_pkl5": ratio, "met": ratio <= 2}


def waiting(options: argparse.Namespace) -> Iterator[Record]:
    """The CPU time of a receiver whose sender is late."""
    comm, ways, percent = options.comm, options.ways, {}
    for name in "Channel", "pkl5":
        comm.Barrier()
        wall, cpu = time.perf_counter(), time.process_time()
        if comm.rank == 1:
            time.sleep(3)
            ways[name].send(None, 0)
        else:
            ways[name].recv(1, None)
        percent[name] = 100 * (time.process_time() - cpu) / (time.perf_counter() - wall)
    yield {"percent_of_a_core": percent, "met": percent["Channel"] < 5}


PARTS = {part.__name__: part for part in (round_trips, waiting, throughput, state_dicts)}


def measure(comm: Any, options: argparse.Namespace) -> int:
    """Return 1 on rank 0 if a goal was missed."""
    from mpi4py import MPI

    library, version = MPI.get_vendor()
    about = {
        "library": f"{library} {'.'.join(map(str, version))}",
        "mpi4py": mpi4py.__version__,
        "cores": psutil.cpu_count(),
    }
    with Channel(comm) as channel, Channel(comm, checksum=True) as checked:
        options.comm, options.ways = comm, methods(comm, channel, checked)
        options.channel = channel
        if comm.rank == 0:
            return report.run(PARTS, options, about, section=library)
        for part in options.parts or PARTS:
            list(PARTS[part](options))
        return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--most-gib", type=float, default=2.5, help="the largest message")
    options = report.parse(parser, PARTS, has_device=False)
    if not {"PMI_RANK", "PMIX_RANK"} & set(os.environ):
        return subprocess.call(["mpiexec", "-n", "2", sys.executable, "-m", "mpi4py", *sys.argv])
    from mpi4py import MPI

    if MPI.COMM_WORLD.size != 2:
        parser.error(f"it needs two ranks in one world, not {MPI.COMM_WORLD.size}")
    status = measure(MPI.COMM_WORLD, options)
    MPI.Finalize()  # or mpi4py would turn a status of 1 into an abort
    return status


if __name__ == "__main__":
    sys.exit(main())
