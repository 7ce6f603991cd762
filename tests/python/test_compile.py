"""The `torch.compile` backend, against eager PyTorch."""

import copy
import gc
import warnings
import weakref

import pytest
import torch
from commands import operators
from compiling import assert_same, check, compiled, computed_in_pytorch
from matching import needs_cuda, run_file, signature
from torch import nn
from torch.nn import functional as F

import onnxsmith
from onnxsmith import backend
from onnxsmith._compile import builds

randn = torch.randn
pytestmark = pytest.mark.filterwarnings("error:onnxsmith")


@pytest.fixture(autouse=True)
def fresh_start():
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.fixture
def sessions(monkeypatch):
    """The names of the inputs of each session that is made."""
    made, compile_program = [], builds.native.compile

    def record(*arguments):
        session, updated = compile_program(*arguments)
        made.append([port[0] for port in session.inputs()])
        return session, updated

    monkeypatch.setattr(builds.native, "compile", record)
    return made


@torch.library.custom_op("compile_test::triple", mutates_args=())
def triple(x: torch.Tensor) -> torch.Tensor:
    return x.multiply(3)


triple.register_fake(torch.empty_like)
triple.register_autograd(lambda ctx, seed: seed * 3)


@torch.library.custom_op("compile_test::bump", mutates_args=("x",))
def bump(x: torch.Tensor) -> None:
    x.add_(1)


def small_model():
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(True), nn.Flatten(), nn.Linear(16, 2)
    return nn.Sequential(*layers).eval()


def images(batch=2):
    return randn(batch, 3, 4, 4)


# Shapes and arguments


def test_one_more_graph_serves_all_other_sizes(sessions):
    check(small_model(), *([images(n)] for n in (2, 3, 5, 9)))
    assert sessions == [["i0"], ["i0"]]


def test_integer_arguments_may_vary_and_be_negative(sessions):
    def f(x, n):
        return x * (n // 2) + n % 3 + max(n, -4), x.shape[0] * n

    check(f, *([randn(4), n] for n in (5, 7, -3, -9)))
    assert len(sessions) == 2


def test_an_integer_argument_may_decide_a_shape():
    def f(x, n):
        return x[:n].exp() + torch.arange(n)[:, None], x.new_ones(2 * n + 1)

    check(f, [randn(9, 2), 3], [randn(8, 2), 5], dynamic=True)


def test_float_arguments_may_vary(sessions):
    def f(x, scale, slope):
        return F.leaky_relu(x * (scale / 2), slope)

    x = randn(5)
    check(f, [x, 0.5, 0.1], [x, 1.5, 0.1], [x, -2.5, 0.1], [x, 0.5, 0.3], dynamic=True)
    assert len(sessions) == 2


def test_graph_breaks_and_data_dependent_sizes():
    def f(x):
        y = x.sin()
        torch._dynamo.graph_break()
        return y[y > 0].cos()

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        check(f, [randn(9)], [randn(20)])


@pytest.mark.parametrize(
    "dtype", ["float16", "bfloat16", "float64", "uint8", "int8", "int16", "int32", "int64", "bool"]
)
def test_data_types(dtype):
    x = (torch.rand(2, 3) * 4).int().to(getattr(torch, dtype))
    check(lambda a, b: (a * b + a, torch.where(a > b, a, b)), [x, x.flip(0)])


def test_inference_mode_and_autocast():
    model, x = small_model(), images()
    with torch.inference_mode():
        check(model, [x])
        check(small_model(), [x])
    with torch.no_grad(), torch.autocast("cpu"):
        torch.testing.assert_close(compiled(model)(x), model(x), atol=0.02, rtol=0.02)


def test_control_flow_and_transforms():
    def f(x):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        return y + torch.tensor([1.0, 2.0, 3.0]), torch.vmap(torch.dot)(x, x)

    check(f, [torch.ones(2, 3)], [-torch.ones(2, 3)])


def test_assertions_and_bad_indices_raise_as_in_pytorch():
    def f(x, i):
        torch._assert_async((x > 0).all(), "not positive")
        return x[i] + 1

    ours = compiled(f)
    assert ours(torch.ones(3), torch.tensor([1])).tolist() == [2]
    with pytest.raises(RuntimeError, match="not positive"):
        ours(-torch.ones(3), torch.tensor([1]))
    with pytest.raises(IndexError):
        ours(torch.ones(3), torch.tensor([7]))


# Mutation and aliasing


def test_inputs_are_written_to():
    def f(x, y):
        x[1:].mul_(2)
        y += x.sum()
        return x + 1

    check(f, [randn(3, 2), randn(2, 4).T], [randn(5, 2), randn(2, 4).T])


def test_outputs_alias_as_in_pytorch():
    def f(x):
        y = x.T.exp()
        return x.relu_(), x[0], y, y[1], y.split(1)[2]

    for function in (f, compiled(f)):
        x = torch.ones(2, 3)
        same, row, y, line, last = function(x)
        row += 1
        y *= 0
        assert same is x
        assert (x.sum(), line.sum(), last.sum(), y.stride()) == (9, 0, 0, (1, 3))


def test_inputs_that_share_memory_only_later():
    def f(a, b):
        a.add_(1)
        return b * 2

    ours, x = compiled(f), torch.zeros(4)
    assert ours(torch.zeros(3), torch.zeros(3)).tolist() == [0, 0, 0]
    with pytest.warns(UserWarning, match="shares memory"):
        assert ours(x[:3], x[1:]).tolist() == [2, 2, 0]


def test_buffers_are_updated(sessions):
    theirs = small_model().train()
    ours = copy.deepcopy(theirs)
    function = compiled(ours)
    with torch.no_grad():
        for x in (images(), images(), images()):
            assert_same(function(x), theirs(x))
    assert_same(ours.state_dict(), theirs.state_dict())
    assert len(sessions[-1]) == 4


# Weights


def step_of(optimizer, **settings):
    def step(model):
        model(images()).sum().backward()
        optimizer(model.parameters(), lr=0.1, **settings).step()

    return step


class OldStyleDescent(torch.optim.SGD):
    def step(self):
        for parameter in self.param_groups[0]["params"]:
            parameter.data -= parameter.grad.data


def recalibrate(model):
    model.train()(images() + 3)
    model.eval()


CHANGES = {
    "load_state_dict": lambda model: model.load_state_dict(small_model().state_dict()),
    "assign": lambda model: model.load_state_dict(small_model().state_dict(), assign=True),
    "sgd": step_of(torch.optim.SGD),
    "fused_adam": step_of(torch.optim.Adam, fused=True),
    "optimizer_on_data": step_of(OldStyleDescent),
    "new_data": lambda model: setattr(model[0].bias, "data", randn(4)),
    "running_statistics": recalibrate,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_of_weights_rebuilds_once(change, sessions):
    model, x = small_model(), images()
    ours = torch.no_grad()(compiled(model))
    before = ours(x)
    CHANGES[change](model)
    assert not torch.allclose(model(x), before, atol=1e-3)
    for _ in range(2):
        assert_same(ours(x), model(x))
    assert sessions == [["i0"], ["i0"]]


@torch.no_grad()
def test_writes_through_data_need_freeze_off(sessions):
    model, x = small_model(), images()
    ours = compiled(model, freeze=False)
    ours(x)
    model[0].weight.data.mul_(2)
    assert_same(ours(x), model(x))
    assert [len(inputs) for inputs in sessions] == [9]


@torch.no_grad()
def test_weights_that_change_at_every_call_become_inputs(sessions):
    model, x = nn.Linear(3, 2), randn(2, 3)
    ours = compiled(model)
    for _ in range(8):
        assert_same(ours(x), model(x))
        model.weight.add_(1)
    assert [len(inputs) for inputs in sessions] == [1, 1, 1, 3]


@torch.no_grad()
def test_modules_of_one_class_keep_their_own_weights(sessions):
    run, x = compiled(lambda model, x: model(x)), randn(2, 3)
    models = [nn.Linear(3, 2) for _ in range(3)]
    for model in models * 2:
        assert_same(run(model, x), model(x))
    assert len(sessions) == 3
    storage = weakref.ref(model.weight.untyped_storage())
    del model, models
    gc.collect()
    assert storage() is None


# What is left to PyTorch


def test_an_operator_without_a_form_runs_in_pytorch_with_one_warning():
    def f(x):
        y = triple(x.sin().flatten()).cos()
        return triple(y).exp().reshape(x.shape[0], -1)

    (warning,) = check(f, [randn(2, 3)], [randn(4, 5)], [randn(3, 7)], left=["multiply"])
    assert "compile_test.triple.default: no ONNX form" in warning
    assert "test_compile.py" in warning


def test_a_write_in_pytorch_reaches_the_views():
    def f(x):
        y = x.exp()
        row = y[0]
        bump(y)
        return row * 2

    check(f, [randn(2, 3)], left=["add_"])


def test_a_call_that_its_lowering_refuses_is_found():
    (warning,) = check(lambda x: torch.fft.rfft(x.sin() + 1), [randn(8)], left=["fft_rfft"])
    assert "complex" in warning


def test_random_numbers_follow_the_seed():
    def f(x):
        return F.dropout(x.exp(), 0.5) + F.dropout(x, 0.5, training=False) + torch.rand_like(x)

    ours, x = compiled(f), randn(32)
    with pytest.warns(UserWarning, match="random"):
        ours(x)
    results = []
    for function in (f, ours):
        torch.manual_seed(1)
        results.append(function(x))
    assert_same(*results)


def test_a_result_that_differs_is_not_used(monkeypatch):
    """Every graph gets the session of the first."""
    first, compile_program, x = [], builds.native.compile, randn(3)

    def reuse(*arguments):
        first.append(compile_program(*arguments))
        return first[0]

    monkeypatch.setattr(builds.native, "compile", reuse)
    compiled(lambda x: x.sin())(x)
    ours = compiled(lambda x: x.cos())
    with pytest.warns(UserWarning, match="differed"):
        assert_same([ours(x), ours(x)], [x.cos()] * 2)
    assert_same(compiled(lambda x: x.tan(), verify=False)(x), x.sin())


# Gradients


def gradients(function, model, x):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(function(x).square().sum(), [x, *model.parameters()])


def test_the_forward_pass_runs_in_the_runtime_and_gradients_are_right():
    model, x = small_model(), images()
    ours = compiled(model)
    ours(x)
    left, result = computed_in_pytorch(ours, x)
    assert result.requires_grad
    assert not left
    assert_same(gradients(ours, model, x), gradients(model, model, x))
    with pytest.warns(UserWarning, match="being trained"):
        assert_same(gradients(ours, model, x), gradients(model, model, x))


def test_gradients_of_related_inputs_across_a_break_and_of_second_order():
    def f(a):
        b = a.sin()
        torch._dynamo.graph_break()
        c = triple(a * b) + a.detach()
        torch._dynamo.graph_break()
        b = b + 1
        return c.add_(b).square().sum()

    def second(function):
        a = torch.linspace(-1, 1, 5, requires_grad=True)
        (first,) = torch.autograd.grad(function(a), a, create_graph=True)
        return first, torch.autograd.grad(first.square().sum(), a)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert_same(second(compiled(f)), second(f))


def test_training_with_dropout_and_statistics_is_pytorchs():
    theirs = nn.Sequential(small_model(), nn.Dropout()).train()
    ours, x = copy.deepcopy(theirs), images()
    torch.manual_seed(1)
    with pytest.warns(UserWarning, match="needs gradients"):
        actual = gradients(compiled(ours), ours, x)
    torch.manual_seed(1)
    assert_same((actual, ours.state_dict()), (gradients(theirs, theirs, x), theirs.state_dict()))


def test_custom_functions_and_checkpoints_keep_their_gradients():
    class Through(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.round())
        backward = staticmethod(lambda ctx, seed: seed * 7)

    def f(x):
        return Through.apply(torch.utils.checkpoint.checkpoint(torch.exp, x, use_reentrant=False))

    x = randn(3, requires_grad=True)
    assert_same(torch.autograd.grad(compiled(f)(x).sum(), x), x.exp() * 7)


def test_no_grad_inside_the_graph():
    def f(x):
        with torch.no_grad():
            scale = x.abs()
        return scale, x * scale

    x = randn(3, requires_grad=True)
    scale, y = compiled(f)(x)
    assert not scale.requires_grad
    assert_same(torch.autograd.grad(y.sum(), x), x.abs())


# The interface


@torch.no_grad()
def test_the_file_is_kept_with_its_weights_folded(tmp_path):
    model, x, path = small_model(), images(), tmp_path / "kept.onnx"
    ours = torch.compile(model, backend="onnxrt", options={"filename": path})
    ours(x)
    ours(images(3))
    assert signature(path) == ({"i0": [2, 3, 4, 4]}, {"o0": [2, 2]})
    assert "BatchNormalization" not in operators(path)
    for file in (path, tmp_path / "kept.1.onnx"):
        assert_same(run_file(file, [x]), model(x))


def test_it_can_be_called_as_the_old_backend_was(tmp_path):
    class Pair(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(3, 2)

        def forward(self, x, unused, n):
            y = self.linear(x)
            return y * n, y.relu()

    model, x, path = Pair(), randn(2, 3), tmp_path / "m.onnx"
    gm = torch.fx.symbolic_trace(model)
    ours = backend.onnxrt(gm, [x, x + 1, 2], filename=str(path), provider="CPUExecutionProvider")
    assert [list(ports) for ports in signature(path)] == [["i0"], ["o0", "o1"]]
    for inputs in ([x, x, 2], [randn(5, 3), x, 3]):
        results = ours(*inputs)
        assert isinstance(results, list)
        assert_same(results, model(*inputs))
    assert_same(*(gradients(lambda x, f=f: f(x, None, 2)[0], model, x) for f in (ours, model)))


def test_providers(monkeypatch):
    gm, x = torch.fx.symbolic_trace(nn.ReLU()), randn(2)
    assert backend.has_onnxruntime()
    assert backend.default_provider("cuda") == "CUDAExecutionProvider"
    with pytest.raises(AssertionError, match="no provider 'Warp'"):
        backend.onnxrt(gm, [x], provider="Warp")
    monkeypatch.setenv("ONNXRT_PROVIDER", "Drive")
    assert backend.default_provider("cpu") == "Drive"
    with pytest.raises(AssertionError, match="no provider 'Drive'"):
        backend.onnxrt(gm, [x])
    assert_same(compiled(nn.ReLU(), provider="cpu")(x), x.relu())
    with pytest.raises(onnxsmith.Error, match="no option 'frozen'"):
        backend.onnxrt(gm, [x], options={"frozen": True})


@needs_cuda
def test_cuda(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    check(small_model().cuda(), [images().cuda()], [images(3).cuda()])
