"""Measures dropout. docs/performance.md explains the method and holds the figures.

python benchmarks/dropout.py [PART ...] [--device D] [--out FILE]
"""

import argparse
import importlib.util
import multiprocessing
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from statistics import median
from time import perf_counter, sleep
from typing import Any

import numpy as np
import report
from report import Record

from research_lib import compute, dropout

Call = Callable[[], Any]

P, COLUMNS, LARGE = 0.3, 1024, 2**24
SCALE = np.float32(1 / (1 - P))
SAMPLE_SECONDS, FEWEST_ROUNDS, MOST_ROUNDS = 0.003, 3, 21
CPU_POWERS, GPU_POWERS = [*range(10, 17), 18, 20, 22, 24, 26], [10, 14, 16, 18, 20, 22, 24, 26]
# The limit is whichever of these is quickest: a work-item copies one value, four, or a long run,
# with or without the prefetching and the streaming stores that the tuned kernel has.
COPY = """
typedef struct __attribute__((aligned(16))) { float values[4]; } Four;
KERNEL one(GLOBAL const float *x, GLOBAL float *y, i64 count) { y[GLOBAL_ID] = x[GLOBAL_ID]; }
KERNEL four(GLOBAL const Four *x, GLOBAL Four *y, i64 count) { y[GLOBAL_ID] = x[GLOBAL_ID]; }
KERNEL run(GLOBAL const float *x, GLOBAL float *y, i64 count) {
    const i64 start = GLOBAL_ID * 32768, end = min(start + 32768, count);
    for (i64 k = start; k < end; k++) y[k] = x[k];
}
#if defined(__OPENCL_VERSION__) && (defined(__x86_64__) || defined(__aarch64__))
#define PREFETCH(pointer) __builtin_prefetch((const void *)(size_t)(pointer))
#else
#define PREFETCH(pointer)
#endif
KERNEL prefetched(GLOBAL const Four *x, GLOBAL Four *y, i64 count) {
    const i64 start = GLOBAL_ID * 8192, end = min(start + 8192, count / 4);
    for (i64 k = start; k < end; k += 4) {
        PREFETCH(x + k + 128);
        PREFETCH(y + k + 128);
        for (int j = 0; j < 4; j++) y[k + j] = x[k + j];
    }
}
#ifdef __OPENCL_VERSION__
#if defined(__x86_64__) && defined(__clang__)
#define STREAM(values, pointer) __builtin_nontemporal_store(values, pointer)
#define END_STREAM() __builtin_ia32_sfence()
#else
#define STREAM(values, pointer) (*(pointer) = (values))
#define END_STREAM()
#endif
KERNEL streamed(GLOBAL const float16 *x, GLOBAL float16 *y, i64 count) {
    const i64 start = GLOBAL_ID * 2048, end = min(start + 2048, count / 16);
    for (i64 k = start; k < end; k++) {
        PREFETCH(x + k + 32);
        STREAM(x[k], y + k);
    }
    END_STREAM();
}
#endif
"""


@cache
def inputs(largest: int) -> tuple[Any, Any]:
    x = np.random.default_rng(0).random((largest // COLUMNS, COLUMNS), np.float32)
    x -= 0.5
    return x, dropout.mask(x.shape, P)


def cases(options: argparse.Namespace) -> Iterator[tuple[Any, Any]]:
    """Each input, with NumPy's mask. A mask goes by index, so smaller ones are prefixes."""
    x, kept = inputs(2 ** max(options.powers))
    for power in sorted(options.powers):
        yield x[: 2**power // COLUMNS], kept[: 2**power // COLUMNS]


def require(right: Any, what: str) -> None:
    if not right:
        raise SystemExit(f"{what} gave a wrong answer")


def is_some_dropout(y: Any, x: Any) -> bool:
    """For those that draw other masks than ours. It looks at up to 1,024 rows, evenly spread."""
    rows = slice(None, None, -(-len(x) // 1024))
    x, y = x[rows], y[rows]
    kept = y != 0
    rate_is_right = abs(kept.mean() - (1 - P)) < 3 / np.sqrt(x.size)
    return bool(rate_is_right and (np.abs(y - x * SCALE * kept) < 1e-6).all())


def time_in_turn(calls: dict[str, Call], wait: Call, seconds: float) -> dict[str, float]:
    """Median seconds a call, of calls that have run before. They take turns for about `seconds`,
    so that a slow moment hits them all."""

    def sample(call: Call, repeats: int) -> float:
        start = perf_counter()
        for _ in range(repeats):
            call()
        wait()
        return (perf_counter() - start) / repeats

    end = perf_counter() + seconds
    samples = [{name: sample(call, 1) for name, call in calls.items()}]
    while len(samples) < FEWEST_ROUNDS or (len(samples) < MOST_ROUNDS and perf_counter() < end):
        repeats = {name: max(1, int(SAMPLE_SECONDS / last)) for name, last in samples[-1].items()}
        samples.append({name: sample(call, repeats[name]) for name, call in calls.items()})
    return {name: median(each[name] for each in samples) for name in calls}


def record(size: int, seconds: dict[str, float], passes: int = 1) -> Record:
    """A rate counts one read and one write of the array a pass, whatever else a method moves."""
    rates = {name: 8 * passes * size / value / 1e9 for name, value in seconds.items()}
    return {"power": size.bit_length() - 1, "GB/s": rates}


def copy_kernels(device: compute.KernelDevice, source: Path, x: Any, y: Any) -> dict[str, Call]:
    group = min(256, device.max_group_size)
    shapes = {"one": (group, x.size // group), "four": (group, x.size // group // 4)}
    if not device.is_gpu:
        shapes["run"] = shapes["prefetched"] = shapes["streamed"] = (1, -(-x.size // 32768))
    return {
        f"copy, {name}": partial(
            device.build(source, size).kernel(name), groups, x, y, np.int64(x.size)
        )
        for name, (size, groups) in shapes.items()
    }


def ladder_at(
    device: compute.KernelDevice, source: Path, host: Any, kept: Any, budget: float
) -> Record:
    dropped = host * SCALE * kept
    x, y, gate, scratch = (device.upload(host) for _ in range(4))
    bias = device.upload(host[0])
    copies = copy_kernels(device, source, x, y)
    quick = copies | {
        "plain Philox": partial(dropout.forward, x, P, out=y, tuned=False),
        "tuned": partial(dropout.forward, x, P, out=y),
        "fused": partial(dropout.bias_relu_forward, x, bias, P, out=y),
        "fused backward": partial(dropout.bias_relu_backward, x, gate, P, out=y),
    }
    answers = {
        "fused": np.maximum(host + host[0], 0) * SCALE * kept,
        "fused backward": np.maximum(host, 0) * SCALE,
    }
    result = np.empty_like(host)
    for name, call in quick.items():
        y.fill(np.nan)
        call()
        device.read(y, result)
        wanted = host if name in copies else answers.get(name, dropped)
        require(np.array_equal(result, wanted), name)
    quick["in place"] = partial(dropout.forward, scratch, P, out=scratch)
    device.read(quick["in place"](), result)
    require(np.array_equal(result, dropped), "in place")
    stored = partial(dropout.StoredMaskDropout(P, 0, generator="pcg64"), x, out=y)
    device.read(stored(), result)
    require(is_some_dropout(result, host), "stored mask")

    slow = {"stored mask": stored}
    if not device.is_gpu:
        slow["plain Philox"] = quick.pop("plain Philox")
    seconds = time_in_turn(slow, device.synchronize, 2 * budget)
    seconds |= time_in_turn(quick, device.synchronize, 4 * budget)
    seconds["copy"] = min(seconds[name] for name in copies)
    over_copy, gain = seconds["tuned"] / seconds["copy"], seconds["stored mask"] / seconds["tuned"]
    ratios = {"tuned / copy": over_copy, "stored mask / tuned": gain}
    goal = {"met": over_copy <= 1.3 and gain >= 10} if host.size >= LARGE else {}
    return record(host.size, seconds) | ratios | goal


def ladder(options: argparse.Namespace) -> Iterator[Record]:
    """Arrays stay on the device, and the output exists already."""
    device = compute.get_device(options.device)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "copy.cl")
        source.write_text(COPY, encoding="utf-8")
        for x, kept in cases(options):
            yield ladder_at(device, source, x, kept, options.seconds)


def let_threads_rest() -> None:
    sleep(0.25)  # PyTorch's keep spinning for a while, on the cores that the next method needs


def pytorch() -> Any:
    return importlib.import_module("torch") if importlib.util.find_spec("torch") else None


def about_pytorch() -> Record:
    if torch := pytorch():
        return {"PyTorch": str(torch.__version__), "threads": torch.get_num_threads()}
    return {"PyTorch": "not installed, so not measured"}


def launch_pays_from(seconds: dict[int, dict[str, float]], peer: str) -> int | None:
    """The smallest size from which we are always the quicker."""
    smallest = None
    for size in sorted(seconds, reverse=True):
        if seconds[size]["ours"] >= seconds[size][peer]:
            break
        smallest = size
    return smallest


def host(options: argparse.Namespace) -> Iterator[Record]:
    """From a NumPy array to a new NumPy array: allocation, launch and any transfer all count."""
    device, rng = compute.get_device(options.device), np.random.default_rng(0)
    peers = {"NumPy": lambda x: x * (rng.random(x.shape, np.float32) >= P) * SCALE}
    if torch := pytorch():
        peers["PyTorch"] = lambda x: torch.nn.functional.dropout(torch.from_numpy(x), P).numpy()
    seconds: dict[int, dict[str, float]] = {}
    for name, method in {"ours": partial(dropout.forward, p=P, device=device), **peers}.items():
        for x, kept in cases(options):
            y = method(x)
            right = np.array_equal(y, x * SCALE * kept) if name == "ours" else is_some_dropout(y, x)
            require(right, name)
            del y
            times = time_in_turn({name: partial(method, x)}, lambda: None, options.seconds)
            seconds.setdefault(x.size, {}).update(times)
    let_threads_rest()
    for size, times in seconds.items():
        gains = {f"{name} / ours": times[name] / times["ours"] for name in peers}
        # On a GPU this times the bus, so the goal is for CPUs.
        has_goal = torch and size >= LARGE and not device.is_gpu
        goal = {"met": gains["PyTorch / ours"] >= 5} if has_goal else {}
        yield record(size, times) | gains | goal
    pays = {name: launch_pays_from(seconds, name) for name in peers}
    yield {"values from which a launch pays": pays} | about_pytorch()


def module(options: argparse.Namespace) -> Iterator[Record]:
    """TorchDropout against nn.Dropout, forward and backward, on the device's own tensors."""
    torch, device = pytorch(), compute.get_device(options.device)
    on_cuda = device.name.startswith("cuda")
    if not torch or (on_cuda and not torch.cuda.is_available()):
        yield {"not measured": f"it needs PyTorch{' with CUDA' * on_cuda}"}
        return
    wait = partial(torch.cuda.synchronize, device.name) if on_cuda else lambda: None

    def both_passes(layer: Any, x: Any) -> tuple[Any, Any]:
        y = layer(x)
        return y.detach(), torch.autograd.grad(y, x, x.detach())[0]

    layers = {
        "ours": dropout.TorchDropout(P, device=options.device),
        "PyTorch": torch.nn.Dropout(P),
    }
    seconds: dict[int, dict[str, float]] = {}
    for name, layer in layers.items():
        for values, _ in cases(options):
            x = torch.from_numpy(values).to(device.name if on_cuda else "cpu").requires_grad_()
            y, dx = both_passes(layer, x)
            require(torch.equal(y, dx) and is_some_dropout(y.cpu().numpy(), values), name)
            del y, dx
            if name == "ours" and not on_cuda:
                let_threads_rest()
            times = time_in_turn({name: partial(both_passes, layer, x)}, wait, options.seconds)
            seconds.setdefault(values.size, {}).update(times)
    for size, times in seconds.items():
        yield record(size, times, passes=2) | {"PyTorch / ours": times["PyTorch"] / times["ours"]}


def small(options: argparse.Namespace) -> Iterator[Record]:
    """Like `module`, on small CPU tensors. The layers take turns, as both run in this thread."""
    if not (torch := pytorch()):
        return

    def both_passes(layer: Any, x: Any, dy: Any) -> Any:
        x.grad = None
        (y := layer(x)).backward(dy)
        return y

    layers = {"ours": dropout.TorchDropout(P), "PyTorch": torch.nn.Dropout(P)}
    for size in 64, 256, 1000, 4096, 30_000, 2**18, 2**18 + 1:
        x = torch.rand(1, size).add_(1).requires_grad_()
        calls = {name: partial(both_passes, layer, x, x.detach()) for name, layer in layers.items()}
        for name, call in calls.items():
            y = call().detach()
            require(torch.equal(y, x.grad) and is_some_dropout(y.numpy(), x.detach().numpy()), name)
        rounds = [time_in_turn(calls, lambda: None, options.seconds / 5) for _ in range(5)]
        ratio = median(each["ours"] / each["PyTorch"] for each in rounds)
        times = {name: 1e6 * median(each[name] for each in rounds) for name in calls}
        yield {"values": size, "microseconds": times, "ours / PyTorch": ratio, "met": ratio <= 1.1}


def _training_steps(kind: str, shape: tuple[int, int, int], pipe: Any) -> None:
    """Takes a step whenever asked, and answers with its seconds, the memory so far and the loss."""
    import torch

    torch.manual_seed(0)
    blocks = [torch.nn.TransformerEncoderLayer(shape[2], 4, 4 * shape[2], 0.1) for _ in range(4)]
    for block in blocks:
        block.self_attn.dropout = 0  # it is no module, so it cannot be replaced
        for name in "dropout", "dropout1", "dropout2":
            layer = dropout.TorchDropout if kind == "ours" else torch.nn.Dropout
            setattr(block, name, layer(0 if kind == "none" else 0.1))
    model, x = torch.nn.Sequential(*blocks), torch.randn(shape)
    optimizer = torch.optim.AdamW(model.parameters())
    while pipe.recv():
        start = perf_counter()
        optimizer.zero_grad()
        (loss := (model(x) - x.roll(1, 2)).square().mean()).backward()
        optimizer.step()
        pipe.send((perf_counter() - start, report.peak_megabytes(), loss.item()))


def transformer(options: argparse.Namespace) -> Iterator[Record]:
    """A whole step of four encoder layers on the CPU. The kinds take turns, a process each."""
    spawn = multiprocessing.get_context("spawn")
    for shape in [(32, 8, 64), (128, 32, 128)] if pytorch() else []:  # length, batch, width
        pipes, steps = {}, {"ours": [], "PyTorch": [], "none": []}
        for kind in steps:
            pipes[kind], there = spawn.Pipe()
            spawn.Process(target=_training_steps, args=(kind, shape, there), daemon=True).start()
        for _ in range(7):
            for kind, pipe in pipes.items():
                let_threads_rest()
                for _ in range(3):
                    pipe.send(True)
                    steps[kind].append(pipe.recv())
        for kind, pipe in pipes.items():
            pipe.send(False)
            require(steps[kind][-1][2] < steps[kind][0][2], kind)
        yield {
            "length, batch, width": list(shape),
            "milliseconds": {kind: 1000 * median(s[0] for s in steps[kind][3:]) for kind in steps},
            "peak MB": {kind: steps[kind][-1][1] for kind in steps},
        }


def main() -> int:
    parts = {part.__name__: part for part in (ladder, host, module, small, transformer)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--powers", type=int, nargs="+", choices=range(10, 29), metavar="N", help="sizes, as 2^N"
    )
    options = report.parse(parser, parts)
    try:
        device = compute.get_device(options.device)
    except ValueError as error:
        parser.error(str(error))
    if not isinstance(device, compute.KernelDevice):
        parser.error("this measures kernels, so it needs OpenCL or CUDA")
    options.powers = options.powers or (GPU_POWERS if device.is_gpu else CPU_POWERS)
    options.seconds = 0.08 if device.is_gpu else 0.6  # for the samples of one method at one size
    return report.run(parts, options, report.about_device(options.device) | {"p": P})


if __name__ == "__main__":
    sys.exit(main())
