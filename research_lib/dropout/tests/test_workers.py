"""Worker processes, whose parent has used OpenCL. Each test has an interpreter of its own."""

START = """
        import multiprocessing, warnings
        import numpy as np
        from research_lib import compute, dropout
        x = np.ones(10_000, np.float32)
"""


def test_a_forked_child_gets_the_parents_bits_or_a_refusal(opencl, run_python):
    run_python(
        START
        + """
        def work(_):
            y = dropout.bias_relu_forward(x, x, 0.5, seed=1)
            gradients = dropout.bias_relu_backward(x, y, 0.5)
            arrays = dropout.forward(x, 0.5, seed=1), y, *gradients, layer(x), layer.backward(x)
            return [array.tobytes() for array in arrays]

        def refusal(k):
            try:
                on_opencl[k](x)
            except ValueError as error:
                return str(error)

        device, layer = compute.get_device("opencl"), dropout.Dropout(seed=2)
        on_opencl = [
            dropout.Dropout(device=device),
            dropout.StoredMaskDropout(device="opencl"),
            lambda x: dropout.forward(x, 0.5, device=device),
        ]
        for function in layer, *on_opencl:
            function(x)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.map_async(work, [0]).get(120) == [work(0)]
            assert all("fork" in error for error in pool.map_async(refusal, range(3)).get(120))
        """
    )


def test_a_drawn_seed_is_drawn_again_in_each_worker_and_a_given_one_stays(run_python):
    run_python(
        START
        + """
        drawn, loaded, assigned = (dropout.Dropout(device="numpy") for _ in range(3))
        loaded.load_state_dict(loaded.state_dict())
        assigned.seed = 5
        for method in "fork", "forkserver", "spawn":
            with multiprocessing.get_context(method).Pool(1) as pool:
                first, second = (pool.apply(drawn, [x]) for _ in range(2))
                assert abs((first == second).mean() - 0.5) < 0.05
                for layer in loaded, assigned, dropout.Dropout(seed=1, device="numpy"):
                    assert np.array_equal(pool.apply(layer, [x]), layer(x))
        """
    )


def test_loader_workers_differ_from_each_other_and_from_epoch_to_epoch(torch, opencl, run_python):
    done = run_python(
        START
        + """
        import torch

        def two_epochs(function, **options):
            function(x)
            torch.manual_seed(0)
            loader = torch.utils.data.DataLoader(
                [x] * 4, None, num_workers=2, collate_fn=lambda x: np.asarray(function(x)),
                multiprocessing_context="fork", timeout=120, **options,
            )
            return [y.tobytes() for _ in range(2) for y in loader]

        def reseed(worker):
            given.seed = torch.initial_seed()

        layer, on_numpy = dropout.TorchDropout(), dropout.TorchDropout(device="numpy")
        masks = two_epochs(lambda x: layer(torch.tensor(x)))
        assert len(set(masks)) == 8
        assert masks == two_epochs(lambda x: on_numpy(torch.tensor(x)))
        assert len(set(two_epochs(dropout.Dropout()))) == 8
        given = dropout.Dropout(seed=1)
        assert len(set(two_epochs(given, worker_init_fn=reseed))) == 8
        print("unseeded workers", file=sys.stderr, flush=True)
        assert len(set(two_epochs(given))) == 2
        """
    )
    before, after = done.stderr.split("unseeded workers")
    assert "will repeat its masks" not in before
    assert "will repeat its masks" in after


def test_a_drawn_seed_differs_in_workers_however_the_layer_came(torch, run_python, tmp_path):
    start = START + f"        import os, pickle\n        saved = {str(tmp_path / 'layer')!r}\n"
    run_python(
        start
        + """
        layer = dropout.Dropout(device="numpy")
        with open(saved, "wb") as file:
            pickle.dump((pickle.dumps(layer), layer(x)), file)
        """
    )
    run_python(
        start
        + """
        import torch

        def in_a_loader(function):
            loader = torch.utils.data.DataLoader(
                [x] * 4, None, num_workers=2, collate_fn=lambda _: function(),
                multiprocessing_context="fork", timeout=120,
            )
            return [result for _ in range(2) for result in loader]

        def check(layer):
            assert len(set(in_a_loader(lambda: layer(x).tobytes()))) == 8
            with multiprocessing.get_context("fork").Pool(1) as pool:
                assert len({pool.apply(layer, [x]).tobytes() for _ in range(2)}) == 2

        def warns(layer):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                layer(x)
            return any("will repeat its masks" in str(each.message) for each in caught)

        with open(saved, "rb") as file:
            pickled, next_output = pickle.load(file)
        assert np.array_equal(pickle.loads(pickled)(x), next_output)
        check(pickle.loads(pickled))
        assert len(set(in_a_loader(lambda: pickle.loads(pickled)(x).tobytes()))) == 8
        fresh = dropout.Dropout(device="numpy")
        child = multiprocessing.get_context("fork").Process(target=check, args=[fresh])
        child.start()
        child.join()
        assert child.exitcode == 0

        assigned, old = dropout.Dropout(device="numpy"), dropout.Dropout(device="numpy")
        assigned.seed = 3
        del old._origin  # as release 0c9a6c4 pickled it
        old = pickle.loads(pickle.dumps(old))
        for layer, expected in (assigned, 4), (old, 4), (fresh, 0):
            assert sum(in_a_loader(lambda: warns(layer))) == expected
        """
    )
