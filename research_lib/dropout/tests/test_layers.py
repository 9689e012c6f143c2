"""Both layers, which must behave alike, and what crosses between host and device."""

import json
import pickle
from collections import Counter

import numpy as np
import pytest

from research_lib import dropout

from .helpers import DTYPES, assert_same_bits, awkward, expected, to_host

X = awkward((9, 31))
VERSION_1 = '{"version": 1, "p": 0.25, "seed": 7, "stream": 3, "step": 12, "training": true}'


@pytest.fixture(params=[dropout.Dropout, dropout.StoredMaskDropout])
def make(request, kernel_device):
    def make_layer(p=0.3, seed=5, rank=0, **options):
        return request.param(p, seed, kernel_device, rank=rank, **options)

    return make_layer


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_call_has_a_new_mask_and_backward_has_the_same(make, dtype):
    layer = make(stream=2)
    for step, count in enumerate([1000, 1000, 0, 1, 2, 3, 5, 1023, 1025, 1026]):
        x, dy = awkward(count, dtype), awkward(count, dtype, seed=1)
        assert_same_bits(layer(x), expected(x, 0.3, seed=5, step=step, stream=2))
        for _ in range(2):
            assert_same_bits(layer.backward(dy), expected(dy, 0.3, seed=5, step=step, stream=2))


@pytest.mark.parametrize("p", [0, 1])
def test_p_of_0_and_1_are_exact(make, p):
    assert_same_bits(make(p)(X), np.zeros_like(X) if p else X)


def test_inference_changes_nothing_and_takes_no_step(make):
    layer = make().eval()
    assert_same_bits(layer(X), X)
    assert_same_bits(layer(X.T, out=np.empty_like(X.T)), X.T)
    assert_same_bits(layer.train().backward(X.T), X.T)  # in the mode of its forward pass
    assert_same_bits(layer(X), expected(X, 0.3, seed=5))
    layer.eval().p = 0.9
    assert_same_bits(layer.backward(X), expected(X, 0.3, seed=5))


def test_layers_differ_unless_told_not_to(make):
    layers = [make(), make(stream=1), make(rank=1), make(seed=None), make(seed=None)]
    assert len({layer(X).tobytes() for layer in [*layers, make()]}) == len(layers)


def test_state_is_saved_and_restored(make):
    layer, other = make(seed=None, stream=4), make(0.9).eval()
    layer(X)
    other.load_state_dict(json.loads(json.dumps(layer.state_dict())))
    copy = pickle.loads(pickle.dumps(layer))
    assert_same_bits(copy.backward(X), layer.backward(X))
    wanted = layer(X)
    assert_same_bits(other(X), wanted)
    assert_same_bits(copy(X), wanted)


def test_a_state_of_version_1_on_another_rank(make):
    layer = make(rank=2)
    layer.load_state_dict(json.loads(VERSION_1))
    assert_same_bits(layer(X), expected(X, 0.25, seed=7, step=12, stream=2 * 65536 + 3))


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        (VERSION_1, "not str"),
        ({"p": 0.5}, "lacks version, seed"),
        (json.loads(VERSION_1) | {"version": 2}, "version 2"),
        (json.loads(VERSION_1) | {"step": -1}, "step must be"),
        (json.loads(VERSION_1) | {"training": "no"}, "True or False"),
    ],
)
def test_a_bad_state_changes_nothing(state, cause):
    layer = dropout.Dropout()
    before = layer.state_dict()
    with pytest.raises(ValueError, match=cause):
        layer.load_state_dict(state)
    assert layer.state_dict() == before


def test_mistakes(make):
    layer = make()
    with pytest.raises(ValueError, match="float32 or float64"):
        layer(np.arange(3))
    with pytest.raises(ValueError, match="before forward"):
        layer.backward(X)
    assert layer.step == 0
    layer(X)
    for dy in X.T, X.astype(float):
        with pytest.raises(ValueError, match=r"forward pass had float32 of shape \(9, 31\)"):
            layer.backward(dy)
    layer.load_state_dict(layer.state_dict())
    with pytest.raises(ValueError, match="before forward"):
        layer.backward(X)
    for name, value in ("p", 1.5), ("seed", -1), ("stream", 2**16), ("rank", 2**16):
        with pytest.raises(ValueError, match=f"^{name}"):
            make(**{name: value})


def test_the_stored_mask_needs_a_device_and_a_known_generator():
    with pytest.raises(ValueError, match="needs OpenCL or CUDA"):
        dropout.StoredMaskDropout(device="numpy")(X)
    with pytest.raises(ValueError, match="generator must be"):
        dropout.StoredMaskDropout(generator="mt19937")


@pytest.mark.parametrize("p", [0, 0.3, 1])
def test_the_stored_mask_from_numpys_generator(kernel_device, p):
    layer = dropout.StoredMaskDropout(p, 1, kernel_device, generator="pcg64")
    ones = np.ones(200_001, np.float32)
    first, second = layer(ones), layer(ones)
    assert_same_bits(layer.backward(ones), second)
    assert set(np.unique(second)) <= {0, np.float32(1 / (1 - p)) if p < 1 else 0}
    assert (first == 0).mean() == pytest.approx(p, abs=0.004)
    assert ((first == 0) & (second == 0)).mean() == pytest.approx(p * p, abs=0.004)


@pytest.fixture
def transfers(kernel_device, monkeypatch):
    """Counts every way in which the device's data can reach or leave the host."""
    counts = Counter()

    def watch(owner, name, label, applies=lambda *arguments, **options: True):
        real = getattr(owner, name)

        def counted(*arguments, **options):
            counts.update([label] * applies(*arguments, **options))
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, counted)

    if kernel_device.name.startswith("cuda"):  # CuPy's types cannot be patched
        for name in "upload", "write", "download", "read":
            watch(kernel_device, name, "up" if name in ("upload", "write") else "down")
        return counts
    import pyopencl as cl

    watch(cl, "enqueue_copy", "up", lambda _, to, source, **__: isinstance(source, np.ndarray))
    watch(cl, "enqueue_copy", "down", lambda _, to, source, **__: isinstance(to, np.ndarray))
    watch(cl, "enqueue_map_buffer", "down")
    watch(cl, "Buffer", "up", lambda *_, hostbuf=None, **__: hostbuf is not None)
    return counts


def test_only_the_stored_masks_training_pass_makes_a_transfer(make, kernel_device, transfers):
    layer, x = make(), kernel_device.upload(X)
    assert transfers == {"up": 1}
    for step in range(2):
        transfers.clear()
        y = layer.train()(x)
        assert transfers == ({"up": 1} if type(layer) is dropout.StoredMaskDropout else {})
        transfers.clear()
        results = [y, layer.backward(x), layer.eval()(x), layer.backward(x)]
        assert transfers == {}
        wanted = expected(X, 0.3, seed=5, step=step)
        for result, host in zip(results, [wanted, wanted, X, X], strict=True):
            assert type(result) is type(x)
            assert_same_bits(to_host(result), host)
    kernel_device.download(y)
    assert transfers["down"] > 0


@pytest.mark.parametrize("name", ["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"])
def test_the_rank_is_the_launchers_at_the_time_of_the_call(monkeypatch, name):
    layer = dropout.Dropout(0.3, seed=5, device="numpy")
    monkeypatch.setenv(name, "3")
    assert_same_bits(layer(X), expected(X, 0.3, seed=5, stream=3 * 65536))


def test_mpi_ranks_that_share_a_seed_do_not_share_a_mask(run_ranks):
    run_ranks("""
        import os
        import numpy as np
        from research_lib import dropout
        os.environ["RANK"] = "0"  # left over from something else
        kept = dropout.Dropout(0.5, seed=0, device="numpy")(np.ones(100_000)) != 0
        first, second = comm.allgather(kept)
        assert abs((first == second).mean() - 0.5) < 0.01
    """)
