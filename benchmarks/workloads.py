"""Short workloads for against_release.py, which runs this file once for each version.

They use only names that the release has. A workload sets up, checks an answer, and returns a
function that takes a seed and measures one sample: seconds, by the name of what was timed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

DATA = Path(__file__).resolve().parent.parent / "data"
MIB = 2**20

Sampler = Callable[[int], dict[str, float]]


class Group(NamedTuple):
    """Workloads that share a process, or an MPI job if there are `ranks`."""

    topic: str
    ranks: int = 0


WORKLOADS: dict[Group, dict[str, Callable[[], Sampler]]] = {}


def workload(topic: str, ranks: int = 0) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        WORKLOADS.setdefault(Group(topic, ranks), {})[function.__name__] = function
        return function

    return register


def seconds_of(call: Callable[[], Any], repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def timing(name: str, call: Callable[[], Any], repeats: int = 1, units: float = 1) -> Sampler:
    """For a call that does the same `units` of work whatever the seed."""
    return lambda seed: {name: seconds_of(call, repeats) / units}


def world() -> Any:
    from mpi4py import MPI

    return MPI.COMM_WORLD


def dense_matrix(n: int) -> Any:
    return np.triu(np.random.default_rng(0).uniform(-1, 1, (n, n))).astype("f4")


def random_graph(n: int, edges: int) -> Any:
    from scipy import sparse

    ends = np.sort(np.random.default_rng(0).integers(n, size=(2, edges)), axis=0)
    return sparse.coo_array(sparse.triu(sparse.coo_array((np.ones(edges), ends), (n, n)), 1))


def value_of(matrix: Any, state: Any) -> float:
    """A NumPy matrix is a QUBO here, and a sparse one a graph to cut."""
    if isinstance(matrix, np.ndarray):
        return state @ matrix.astype(float) @ state
    return matrix.data[state[matrix.row] != state[matrix.col]].sum()


def solve(matrix: Any, **options: Any) -> Any:
    from research_lib import anneal

    build = anneal.qubo if isinstance(matrix, np.ndarray) else anneal.maxcut
    return anneal.solve(build(matrix), progress=False, **options)


def proposals(name: str, matrix: Any, **options: Any) -> Sampler:
    result = solve(matrix, **options)
    assert np.isclose(result.value, value_of(matrix, result.state), rtol=1e-9)
    assert result.sweeps == options["sweeps"]
    units = result.sweeps * result.states.size
    return timing(f"{name}: a proposal", partial(solve, matrix, **options), units=units)


def time_to_target(name: str, matrix: Any, target: float, runs: int) -> Sampler:
    """From the matrix to within 0.1% of the best value known. Each sample has new seeds."""
    search = partial(solve, matrix, target=target, time_limit=20)
    assert value_of(matrix, search().state) / target >= 1

    def sample(seed: int) -> dict[str, float]:
        times = [seconds_of(partial(search, seed=seed * runs + k)) for k in range(runs)]
        return {f"{name}: to a target": float(np.median(times))}

    return sample


@workload("annealing")
def dense_sweeps() -> Sampler:
    return proposals("dense, 4,096", dense_matrix(4096), sweeps=100, replicas=16)


@workload("annealing")
def sparse_sweeps() -> Sampler:
    return proposals("sparse, 2,000", random_graph(2000, 20_000), sweeps=2000, replicas=64)


@workload("annealing")
def large_sparse_sweeps() -> Sampler:
    return proposals("sparse, 100,000", random_graph(100_000, 300_000), sweeps=50, replicas=8)


@workload("annealing")
def tempering() -> Sampler:
    return proposals("tempering", random_graph(2000, 20_000), sweeps=500, tempering=True)


@workload("annealing")
def dense_target() -> Sampler:
    return time_to_target("dense, 1,024", dense_matrix(1024), -5533.4, runs=9)


@workload("annealing")
def sparse_target() -> Sampler:
    return time_to_target("sparse, 5,000", random_graph(5000, 12_500), 10_283, runs=5)


@workload("annealing")
def tiny_solve() -> Sampler:
    matrix = dense_matrix(8)
    least = min(value_of(matrix, np.array(state)) for state in np.ndindex((2,) * 8))
    assert np.isclose(solve(matrix, sweeps=20).value, least)
    return timing("8 variables: a call", partial(solve, matrix, sweeps=20), repeats=20)


def reading(name: str, path: str, matrix: Any) -> Sampler:
    from research_lib import anneal

    state = np.random.default_rng(0).integers(2, size=matrix.shape[0])
    assert np.isclose(anneal.read(path).value(state), value_of(matrix, state))
    return timing(f"reading {name}", partial(anneal.read, path))


@workload("annealing")
def read_edges() -> Sampler:
    graph = random_graph(100_000, 300_000)
    rows = np.column_stack([graph.row + 1, graph.col + 1, graph.data])
    np.savetxt("edges.txt", rows, "%d", header=f"100000 {graph.nnz}", comments="")
    return reading("300,000 edges", "edges.txt", graph)


@workload("annealing")
def read_table() -> Sampler:
    matrix = dense_matrix(1000)
    np.savetxt("table.csv", matrix, "%.9g", ",")
    return reading("a CSV of 1,000²", "table.csv", matrix)


def tiled(name: str, n: int, **options: Any) -> Sampler:
    from research_lib import anneal

    matrix = anneal.random_qubo(n).block(range(n), range(n))
    call = partial(anneal.solve_tiled, anneal.random_qubo(n), world(), progress=False, **options)
    result = call()
    assert np.isclose(result.value, value_of(matrix, result.state), rtol=1e-9)

    def sample(seed: int) -> dict[str, float]:
        start = time.perf_counter()
        search = call().elapsed
        return {f"{name}: the call": time.perf_counter() - start, f"{name}: the search": search}

    return sample


@workload("tiled", ranks=1)
def one_rank() -> Sampler:
    return tiled("1 rank", 6144, sweeps=200)


@workload("tiled", ranks=2)
def two_ranks() -> Sampler:
    return tiled("2 ranks", 6144, sweeps=200)


@workload("tiled", ranks=2)
def article_protocol() -> Sampler:
    return tiled("the article's protocol", 512, sweeps=5, protocol="article")


@workload("tiled", ranks=1)
def mesh() -> Sampler:
    from research_lib import anneal

    matrix = dense_matrix(48)
    call = partial(anneal.simulate, anneal.qubo(matrix), (3, 3), steps=300, progress=False)
    result = call()
    assert np.isclose(result.value, value_of(matrix, result.state), rtol=1e-9)
    return timing("3 × 3 mesh: a step", call, units=300)


@cache
def channel() -> Any:
    from research_lib import transfer

    return transfer.Channel(world())


def round_trip(name: str, message: Any, repeats: int) -> Sampler:
    send, recv, rank = channel().send, channel().recv, world().rank

    def call() -> Any:
        if rank == 0:
            send(message, 1)
            return recv(1)
        send(echo := recv(0), 0)
        return echo

    np.testing.assert_equal(call(), message)
    return timing(f"{name}: there and back", call, repeats)


@workload("transfer", ranks=2)
def small_dict() -> Sampler:
    return round_trip("a small dict", {"game": 17, "move": "7g7f", "score": 0.25}, 2000)


@workload("transfer", ranks=2)
def small_array() -> Sampler:
    return round_trip("1 kB", np.arange(125.0), 2000)


@workload("transfer", ranks=2)
def medium_array() -> Sampler:
    return round_trip("1 MiB", np.arange(MIB // 8), 200)


@workload("transfer", ranks=2)
def large_array() -> Sampler:
    return round_trip("256 MiB", np.arange(256 * MIB // 8), 1)


def look_up(table: Any, task: int) -> int:
    return int(table[task])


@workload("transfer", ranks=2)
def farm() -> Sampler:
    from research_lib import transfer

    table = np.arange(100) ** 2

    def call() -> None:
        with transfer.Farm(world()) as master:
            if master is not None:
                squares = master.map(look_up, range(100), shared=table, progress=False)
                assert squares == [k * k for k in range(100)]

    return timing("farm: a task", call, units=100)


def dropout_case(size: int) -> tuple[Any, Any]:
    """An input, and the factor that dropout with p = 0.3 must apply to each of its values."""
    from research_lib import dropout

    x = np.random.default_rng(0).random((size // 1024, 1024), np.float32) - 0.5
    return x, dropout.mask(x.shape, 0.3) * np.float32(1 / 0.7)


@workload("dropout")
def on_the_device() -> Sampler:
    from research_lib import compute, dropout

    device, (host, factor) = compute.get_device(), dropout_case(2**24)
    x, y, bias = device.upload(host), device.upload(host), device.upload(host[0])
    plain = partial(dropout.forward, x, 0.3, out=y)
    fused = partial(dropout.bias_relu_forward, x, bias, 0.3, out=y)
    assert np.array_equal(device.download(plain()), host * factor)
    assert np.array_equal(device.download(fused()), np.maximum(host + host[0], 0) * factor)
    calls = {"2²⁴ on the device": plain, "2²⁴ on the device, fused": fused}
    return lambda seed: {
        name: seconds_of(lambda call=call: (call(), device.synchronize()), 15)
        for name, call in calls.items()
    }


def from_the_host(name: str, size: int, repeats: int) -> Sampler:
    from research_lib import dropout

    x, factor = dropout_case(size)
    assert np.array_equal(dropout.forward(x, 0.3), x * factor)
    return timing(f"{name} from NumPy", partial(dropout.forward, x, 0.3), repeats)


@workload("dropout")
def small_from_the_host() -> Sampler:
    return from_the_host("2¹⁰", 2**10, 1000)


@workload("dropout")
def large_from_the_host() -> Sampler:
    return from_the_host("2²⁴", 2**24, 8)


@workload("dropout")
def torch_layer() -> Sampler:
    import torch

    from research_lib import dropout

    layer, x = dropout.TorchDropout(0.3), torch.ones(2**16, requires_grad=True)

    def both_passes() -> tuple[Any, Any]:
        y = layer(x)
        return y.detach(), torch.autograd.grad(y, x, x.detach())[0]

    y, dx = both_passes()
    assert torch.equal(y, dx)
    assert abs((y == 0).float().mean() - 0.3) < 0.02
    return timing("2¹⁶ in TorchDropout, both passes", both_passes, 200)


@workload("pause")
def open_gate() -> Sampler:
    from research_lib import pause

    gate = pause.Gate("open")
    gate.wait()
    assert len(pause.status("open")) == 1
    return timing("an open gate", gate.wait, 100_000)


@workload("pause")
def hand_over() -> Sampler:
    from pause import Ours, handover

    def sample(seed: int) -> dict[str, float]:
        found = handover(Ours, scale=0.025)
        assert found["overlap_ms"]["max"] == 0
        names = {"grant_ms": "granting a hold", "resume_ms": "resuming"}
        names["resume_after_kill_ms"] = "resuming after a kill"
        return {name: found[key]["median"] / 1000 for key, name in names.items()}

    return sample


@workload("pause")
def importing() -> Sampler:
    code = "import time; t = time.perf_counter(); import research_lib.pause; "
    command = [sys.executable, "-c", code + "print(time.perf_counter() - t)"]
    return lambda seed: {"importing": float(subprocess.check_output(command))}


@workload("selfplay")
def scripted_games() -> Sampler:
    from research_lib import selfplay

    call = partial(selfplay.evaluate, "hungry_geese", ["greedy"], player="careful", games=400)
    assert call()["greedy"].low > 0.6
    return timing("Hungry Geese, scripts: a game", call, units=400)


@workload("selfplay")
def games_of_a_net() -> Sampler:
    from research_lib import selfplay

    net = str(DATA / "selfplay/geese.pth")
    call = partial(selfplay.evaluate, "hungry_geese", ["greedy"], player=net, games=200)
    assert call()["greedy"].low > 0.9
    return timing("Hungry Geese, a net: a game", call, units=200)


def training(name: str, epochs: int, **settings: Any) -> Sampler:
    from research_lib import selfplay

    def sample(seed: int) -> dict[str, float]:
        config = selfplay.Config(seed=seed, eval_games=0, **settings)
        with tempfile.TemporaryDirectory() as folder:
            run = selfplay.train(config, folder, epochs=epochs, device="cpu", progress=False)
            last = run.metrics[-1]
            assert last["epoch"] == epochs
            assert last["updates"] > 0
            assert all(weights.isfinite().all() for weights in run.weights().values())
        return {f"{name}: a training step": last["seconds"] / last["steps"]}

    return sample


@workload("selfplay")
def geese_training() -> Sampler:
    return training("Hungry Geese", 5, game="hungry_geese", snapshot_every=2)


@workload("selfplay")
def tictactoe_training() -> Sampler:
    return training("tic-tac-toe", 5, game="tictactoe", snapshot_every=2)


@workload("shogi")
def read_games() -> Sampler:
    from research_lib import shogi

    path = DATA / "shogi/selfplay.usi"
    assert len(shogi.read(path)) == 300
    return timing("reading a game", partial(shogi.read, path), units=300)


@workload("shogi")
def agreement() -> Sampler:
    from research_lib import shogi

    call = partial(shogi.Tables().agreement, shogi.read(DATA / "shogi/selfplay.usi")[:20])
    assert 0.1 < call() < 0.3
    return timing("searching a game", call, units=20)


@workload("shogi")
def learning() -> Sampler:
    from research_lib import shogi

    games = shogi.read(DATA / "shogi/selfplay.usi")[:15]

    def sample(seed: int) -> dict[str, float]:
        before, after = shogi.learn(games, epochs=1, progress=False).history
        assert after.train > before.train
        return {"an epoch on 12 games": after.seconds}

    return sample


def wait_until_idle() -> None:
    """PyTorch's and BLAS's threads spin for a while, on the cores that the other version needs."""
    for _ in range(20):
        used = time.process_time()
        time.sleep(0.02)
        if time.process_time() - used < 0.005:
            return


def next_request(ranks: int) -> str:
    if not ranks:
        return sys.stdin.readline()
    line = sys.stdin.readline() if world().rank == 0 else None
    arrived = world().Ibarrier()
    while not arrived.Test():  # MPI's own waiting would keep a core busy
        time.sleep(0.01)
    line = world().bcast(line)
    world().Barrier()
    return line


def serve(group: Group) -> None:
    """Answer each line "WORKLOAD SEED" with a sample, as a line of JSON.

    The version to measure is in the current folder.
    """
    import research_lib

    assert Path(research_lib.__file__).is_relative_to(Path.cwd()), research_lib.__file__
    if group.ranks:  # new ranks may share a core until the scheduler parts them
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[world().rank % len(cores)]})
    set_up = cache(lambda name: WORKLOADS[group][name]())
    while request := next_request(group.ranks).split():
        sample = set_up(request[0])(int(request[1]))
        wait_until_idle()
        if not group.ranks or world().rank == 0:
            print(json.dumps(sample), flush=True)


if __name__ == "__main__":
    serve(Group(sys.argv[1], int(sys.argv[2])))
