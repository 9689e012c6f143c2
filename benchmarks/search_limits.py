"""How near the CPU kernels come to a loop that only reads the same bytes, in the same places."""

import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
from annealing_models import lattice, random_cut

from research_lib import anneal, compute

READER = """
typedef char Bytes __attribute__((ext_vector_type(32)));
KERNEL read_rows(GLOBAL const Bytes *data, GLOBAL const int *rows, int count, int repeats,
                 GLOBAL Bytes *sums) {
    Bytes sum = 0;
    for (int repeat = 0; repeat < repeats; repeat++)
#pragma unroll 4
        for (int k = 0; k < count; k++)
#pragma unroll 4
            for (int v = 0; v < WIDTH; v++) sum += data[(i64)rows[k] * WIDTH + v];
    sums[GROUP_ID] = sum;
}
"""


def reading_seconds(rows, row_bytes):
    """For each core to add up these rows of a table once."""
    device, width = compute.get_device("opencl"), row_bytes // 32
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "read.cl")).write_text(READER)
        kernel = device.build(path, WIDTH=width).kernel("read_rows")
    data = device.upload(np.ones((rows.max() + 1, row_bytes), np.int8))
    sums, repeats = (
        device.empty((device.compute_units, 32), np.int8),
        1 + 10**7 // (len(rows) * width),
    )
    arguments = data, device.upload(rows.astype(np.int32)), np.int32(len(rows)), np.int32(repeats)
    seconds = []
    for _ in range(7):
        began = perf_counter()
        kernel(device.compute_units, *arguments, sums)
        if (device.download(sums).view(np.uint8) != repeats * len(rows) * width % 256).any():
            raise AssertionError("the reading loop gave a wrong sum")
        seconds.append((perf_counter() - began) / repeats)
    return min(seconds)


def sweep_seconds(problem, **options):
    results = [anneal.solve(problem, 0.3, progress=False, **options) for _ in range(4)]
    return min(result.timings["anneal"] / result.sweeps for result in results)


def limits(options):
    random, n = np.random.default_rng(0), 2048
    graph, plane = random_cut(random, n, 10 * n), lattice(random, 100)
    dense = anneal.maxcut(np.triu(random.choice([-1.0, 1.0], (n, n)), 1))
    ends = {p: (p.couplings + p.couplings.T).indices for p in (graph, plane)}
    every_row = random.permutation(n), n
    cases = {
        "annealing, degree 20": (graph, {"algorithm": "annealing"}, ends[graph], 32),
        "annealing, degree 4": (plane, {"algorithm": "annealing"}, ends[plane], 32),
        # So hot that every proposal flips, and reads a row.
        "annealing, dense": (dense, {"schedule": 1e9}, *every_row),
        "phases, degree 4": (plane, {"algorithm": "phases"}, ends[plane], 64),
        "tabu, dense": (dense, {"algorithm": "tabu"}, *every_row),
    }
    for kernel, (problem, how, rows, row_bytes) in cases.items():
        ours, reading = sweep_seconds(problem, **how), reading_seconds(rows, row_bytes)
        yield {
            "kernel": kernel,
            "sweep_us": 1e6 * ours,
            "reading_us": 1e6 * reading,
            "share": reading / ours,
        }
