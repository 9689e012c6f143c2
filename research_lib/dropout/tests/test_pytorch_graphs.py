"""TorchDropout under PyTorch's tracers and compilers, which must all keep the eager masks."""

import copy
import io
import pickle

import pytest

from research_lib import dropout

from .helpers import seeded

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")  # deprecated, but still in use


@pytest.fixture
def compiled(torch):
    torch.compiler.reset()
    return lambda function, backend="aot_eager", **options: torch.compile(
        function, backend=backend, fullgraph=True, **options
    )


@pytest.fixture
def model(torch):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.in_place = dropout.TorchDropout(0.5), dropout.TorchDropout(0.2, True)

        def forward(self, x):
            first, second = self.layer(x), self.layer(x)  # these must not be merged or swapped
            return self.in_place(second * 4 + first * x)

    return Model()


def two_steps(torch, function, shape=(6, 50), **options):
    """Outputs and gradients. They are small whole numbers, so no compiler rounds them its way."""
    torch.manual_seed(1)
    results = []
    for _ in range(2):
        x = torch.ones(shape, requires_grad=True, **options)
        y = function(x)
        y.sum().backward()
        results.append([y.tolist(), x.grad.tolist()])
    return results


def assert_like_eager(torch, function, eager, *shape, **options):
    first, second = two_steps(torch, function, *shape, **options)
    assert first != second
    assert [first, second] == two_steps(torch, eager, *shape, **options)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("alone", [False, True])
def test_fx_obeys_the_mode_that_is_set_after_tracing(torch, model, training, alone):
    eager = model.layer if alone else model
    traced = torch.fx.symbolic_trace(copy.deepcopy(eager).train(training))
    assert {module.training for module in traced.modules()} == {training}
    for module in traced, copy.deepcopy(traced), pickle.loads(pickle.dumps(traced)):
        assert_like_eager(torch, module.train(), eager.train())
        assert two_steps(torch, module.eval()) == two_steps(torch, eager.eval())


def test_fx_runs_a_subclass_and_a_hook_once(torch):
    class Shifted(dropout.TorchDropout):
        def forward(self, input):
            return super().forward(input + 1)

    eager = torch.nn.Sequential(Shifted())
    eager[0].register_forward_hook(lambda module, inputs, y: y * 3)
    assert_like_eager(torch, torch.fx.symbolic_trace(eager.eval()).train(), eager.train())


def test_a_layer_pickled_by_the_first_release_can_be_traced(torch):
    layer = dropout.TorchDropout()
    del vars(layer)["__module__"]
    loaded = torch.nn.Sequential(pickle.loads(pickle.dumps(layer)))
    assert_like_eager(torch, torch.fx.symbolic_trace(loaded.eval()).train(), layer)


def test_tracers_that_look_inside_every_module(torch, model):
    from torch.fx.experimental.proxy_tensor import make_fx

    tracer = torch.fx.Tracer()
    tracer.is_leaf_module = lambda *_: False
    assert_like_eager(torch, torch.fx.GraphModule(model, tracer.trace(model)), model)
    assert_like_eager(torch, make_fx(model)(torch.ones(6, 50)), model)


@pytest.mark.parametrize(
    "backend", ["eager", "aot_eager", pytest.param("inductor", marks=pytest.mark.slow)]
)
def test_one_compiled_graph_serves_every_step_and_shape(torch, compiled, model, backend):
    function = compiled(model, backend, dynamic=True)
    assert_like_eager(torch, function, model)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for shape in (7, 41), (30, 9):
            assert_like_eager(torch, function, model, shape)


def test_a_compiled_model_obeys_its_mode_and_p(torch, compiled, model):
    function = compiled(model)
    for p in 0.5, 0.75, 0.875:
        model.layer.p = p
        assert_like_eager(torch, function, model)
    assert function.eval()(torch.ones(9)).tolist() == [5] * 9


def test_compiled_half_precision_and_other_layouts(torch, compiled, model):
    def eager(x):
        return model(x.T)

    assert_like_eager(torch, compiled(eager), eager, dtype=torch.bfloat16)


def test_compiled_activation_checkpointing(torch, compiled, model):
    from torch.utils.checkpoint import checkpoint

    def eager(x):
        return checkpoint(model, x, use_reentrant=False) * x

    assert_like_eager(torch, compiled(eager), eager)


def test_a_memory_budget_does_not_draw_the_seed_again(torch, model):
    from torch._functorch import config

    def eager(x):
        return model(model(x) @ torch.ones(50, 50)) ** 2

    torch.compiler.reset()
    with config.patch(activation_memory_budget=0.3):
        assert_like_eager(torch, torch.compile(eager, backend="aot_eager"), eager)


@pytest.mark.parametrize(("randomness", "distinct"), [("same", 1), ("different", 4)])
def test_compiled_per_sample_gradients(torch, compiled, randomness, distinct):
    layer = dropout.TorchDropout()
    eager = torch.vmap(torch.func.grad(lambda x: layer(x).sum()), randomness=randomness)
    gradients = seeded(torch, compiled(lambda x: eager(x)))(torch.ones(4, 99))
    assert len(set(map(tuple, gradients.tolist()))) == distinct
    assert torch.equal(gradients, seeded(torch, eager)(torch.ones(4, 99)))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_is_saved_and_runs_on_another_rank(torch, model, strict, monkeypatch):
    shapes, file = [{0: torch.export.Dim("batch")}], io.BytesIO()
    program = torch.export.export(model, (torch.ones(3, 50),), dynamic_shapes=shapes, strict=strict)
    torch.export.save(program, file)
    file.seek(0)
    monkeypatch.setenv("RANK", "3")
    assert_like_eager(torch, torch.export.load(file).module(), model)
    lowered, x = program.run_decompositions().module(), torch.ones(9, 50)
    assert torch.equal(seeded(torch, lowered)(x), seeded(torch, model)(x))


@pytest.mark.parametrize("how", ["script", "trace"])
def test_torchscript(torch, model, how):
    if how == "script":
        module = torch.jit.script(copy.deepcopy(model).eval())
        assert module(torch.ones(9)).tolist() == [5] * 9
    else:
        module = torch.jit.trace(model, torch.ones(3), check_trace=False)
    loaded = torch.jit.load(io.BytesIO(module.train().save_to_buffer()))
    for _ in range(2):  # the graph is optimised after its first runs
        assert_like_eager(torch, loaded, model)


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("kind", ["meta", "fake"])
def test_tensors_without_values_give_shapes_and_draw_nothing(torch, kind, inplace):
    from torch._subclasses import FakeTensorMode

    state = torch.get_rng_state()
    with torch.device("meta") if kind == "meta" else FakeTensorMode():
        layer = dropout.TorchDropout(0.5, inplace)
        x = torch.empty(2, 3, 4, 5, dtype=torch.half, memory_format=torch.channels_last)
        y = layer(x.requires_grad_() * 2)
        y.sum().backward()
    for result in y, x.grad:
        assert (type(result), result.device, result.dtype) == (type(x), x.device, x.dtype)
        assert (result.shape, result.stride()) == (x.shape, x.stride())
    assert torch.equal(torch.get_rng_state(), state)
    assert_like_eager(torch, lambda x: layer.to_empty(device="cpu")(x * 1), dropout.TorchDropout())


def test_opcheck(torch):
    dropout.TorchDropout()
    operators, x = torch.ops.research_lib, torch.randn(5, 1, 7)
    for values in x, x.double().permute(2, 0, 1), x[::2], x[:0], x[0, 0, 0]:
        arguments = values.detach().requires_grad_(), torch.tensor(5), 0.3, None, "auto"
        torch.library.opcheck(operators.dropout.default, arguments)
    checks = "test_schema", "test_faketensor"  # the others compare the values of two calls
    torch.library.opcheck(operators.dropout_seed.default, (torch.empty(1), 0), test_utils=checks)


def test_an_eager_call_needs_neither_the_compiler_nor_the_operators(torch, run_python):
    run_python("""
        import torch
        from research_lib import dropout
        layer = dropout.TorchDropout(device="numpy")
        torch.ops.research_lib = None
        layer(torch.ones(9, requires_grad=True)).sum().backward()
        assert "torch._dynamo" not in sys.modules
    """)
