"""The arguments of `onnxsmith.export`, and what it leaves behind."""

import copy
import io
import subprocess
import sys

import onnx
import pytest
import torch
from commands import operators
from exporting import Function
from matching import assert_close, assert_matches, run_file, signature
from torch import nn
from torch.export import Dim

import onnxsmith

BOTH_CAPTURES = pytest.mark.parametrize("dynamo", [True, False])


class Scaled(nn.Module):
    def forward(self, x, y=None, *, gain=1.0):
        return (x if y is None else x + y) * gain


def test_importing_imports_neither_torch_nor_onnx():
    code = "import sys, onnxsmith; sys.exit('torch' in sys.modules or 'onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@BOTH_CAPTURES
def test_names_and_axes_from_a_batch_of_one(dynamo, onnx_path):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(2))
    result = onnxsmith.export(
        model,
        torch.randn(1, 3, 8, 8),
        onnx_path,
        input_names=["image"],
        output_names=["tokens"],
        dynamic_axes={"image": {0: "batch", -1: "width"}, "tokens": {0: "batch", 2: "count"}},
        dynamo=dynamo,
    )
    assert (result.verified, result.nodes, result.path) == (True, 2, str(onnx_path))
    assert result.max_error < 1e-5
    assert signature(onnx_path) == (
        {"image": ["batch", 3, 8, "width"]},
        {"tokens": ["batch", 4, "count"]},
    )
    assert_matches(onnx_path, model.eval(), (torch.randn(5, 3, 8, 11),), (torch.randn(1, 3, 8, 3),))


@pytest.mark.parametrize(
    ("shapes", "axis"),
    [
        ({"x": {0: Dim("n")}, "y": {0: Dim("n")}}, "n"),
        (({0: "n"}, ("n", None)), "n"),
        ([{0: Dim.DYNAMIC}, {0: Dim.AUTO}], "x_dim0"),
        ({"x": {0: 2 * (half := Dim("half"))}, "y": {0: 2 * half}}, "2*half"),
    ],
)
def test_forms_of_dynamic_shapes(shapes, axis, onnx_path):
    inputs = torch.randn(4, 3), torch.randn(4, 3)
    assert onnxsmith.export(Scaled(), inputs, onnx_path, dynamic_shapes=shapes).verified
    assert signature(onnx_path)[0] == {"x": [axis, 3], "y": [axis, 3]}
    assert_matches(onnx_path, Scaled(), (torch.randn(6, 3), torch.randn(6, 3)))


@BOTH_CAPTURES
def test_keywords_and_absent_inputs(dynamo, onnx_path):
    x, y = torch.randn(2, 3), torch.randn(2, 3)
    onnxsmith.export(Scaled(), (x, None), onnx_path, kwargs={"gain": 3.0}, dynamo=dynamo)
    assert_close(run_file(onnx_path, [x]), x * 3)
    axes = {"x": [0], "y": [0]}
    onnxsmith.export(Scaled(), (x, {"y": y}), onnx_path, dynamic_axes=axes, dynamo=dynamo)
    assert list(signature(onnx_path)[0]) == ["x", "y"]
    assert_close(run_file(onnx_path, [x[:1], y[:1]]), x[:1] + y[:1])


@BOTH_CAPTURES
def test_nested_inputs_and_outputs(dynamo, onnx_path):
    class Model(nn.Module):
        def forward(self, batch, pair):
            total = batch["a"] + pair[1]
            return {"sum": total, "nothing": None, "parts": [batch["b"], total]}

    a, b, c, d = torch.randn(4, 2, 3)
    shapes = {"batch": {"a": {0: "n"}, "b": None}, "pair": [None, {0: "n"}]}
    inputs = {"a": a, "b": b}, [c, d]
    assert onnxsmith.export(
        Model(), inputs, onnx_path, dynamic_shapes=shapes, dynamo=dynamo
    ).verified
    assert signature(onnx_path) == (
        {"batch_a": ["n", 3], "batch_b": [2, 3], "pair_0": [2, 3], "pair_1": ["n", 3]},
        {"output_0": ["n", 3], "output_1": [2, 3], "output_2": ["n", 3]},
    )
    assert_close(run_file(onnx_path, [a, b, c, d]), [a + d, b, a + d])


@BOTH_CAPTURES
def test_one_tensor_given_twice_makes_two_inputs(dynamo, onnx_path):
    x = torch.randn(3)
    model = Function(lambda a, b: a - 2 * b)
    onnxsmith.export(model, (x, x), onnx_path, dynamo=dynamo)
    assert_matches(onnx_path, model, (torch.randn(3), torch.randn(3)))


def test_a_dynamic_integer_becomes_an_input(onnx_path):
    model = Function(lambda x, count: x.repeat(count))
    x = torch.randn(3)
    assert onnxsmith.export(model, (x, 4), onnx_path, dynamic_shapes=(None, Dim.DYNAMIC)).verified
    assert_close(run_file(onnx_path, [x, 7]), x.repeat(7))


@BOTH_CAPTURES
def test_tied_weights_are_stored_once(dynamo, onnx_path):
    model = nn.Sequential(nn.Embedding(1000, 64), nn.Linear(64, 1000, bias=False))
    model[1].weight = model[0].weight
    assert onnxsmith.export(
        model, (torch.randint(1000, (2, 5)),), onnx_path, dynamo=dynamo
    ).verified
    assert onnx_path.stat().st_size < 1.05 * model[0].weight.nbytes


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(3))
        self.norm, self.frozen, self.drop = (
            nn.BatchNorm1d(3),
            nn.BatchNorm1d(3).eval(),
            nn.Dropout(),
        )
        self.calls, self.history = 0, []

    def forward(self, x):
        self.calls += 1
        self.history.append(1)
        self.total.add_(x.sum(0))
        return self.drop(self.frozen(self.norm(x.mul_(2)))) + self.total


@BOTH_CAPTURES
def test_changes_become_outputs_and_nothing_is_changed(dynamo, onnx_path):
    model, x = Stateful(), torch.randn(4, 3)
    before, x_before, random_state = copy.deepcopy(model), x.clone(), torch.get_rng_state()
    assert onnxsmith.export(model, (x,), onnx_path, dynamic_axes={"x": [0]}, dynamo=dynamo).verified

    assert [m.training for m in model.modules()] == [m.training for m in before.modules()]
    assert (model.calls, model.history) == (0, [])
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert torch.equal(x, x_before) and torch.equal(random_state, torch.get_rng_state())

    outputs = dict(zip(signature(onnx_path)[1], run_file(onnx_path, [x]), strict=True))
    assert next(iter(outputs)) == "output"
    expected = {
        "output": before.eval()(x_before),
        "total_updated": before.total,
        "x_updated": 2 * x,
    }
    torch.testing.assert_close(outputs, expected)


def test_hooks_that_a_model_installs_as_it_runs_do_not_pile_up(onnx_path):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.hooked = nn.Tanh(), False

        def forward(self, x):
            if not self.hooked:
                self.layer.register_forward_hook(lambda _module, _inputs, y: y * 2)
                self.hooked = True
            return self.layer(x)

    model, x = Model(), torch.randn(3)
    assert onnxsmith.export(model, x, onnx_path).verified
    torch.testing.assert_close(model(x), x.tanh() * 2)


def test_training_form(onnx_path):
    model, x = nn.Sequential(nn.BatchNorm1d(3)).eval(), torch.randn(8, 3)
    assert onnxsmith.export(model, (x,), onnx_path, training=True).verified
    assert not model.training
    outputs = dict(zip(signature(onnx_path)[1], run_file(onnx_path, [x]), strict=True))
    torch.testing.assert_close(outputs["output"], model.train()(x))
    torch.testing.assert_close(outputs["0.running_var_updated"], model[0].running_var)

    mode = torch.onnx.TrainingMode.TRAINING
    result = onnxsmith.export(nn.Dropout(), (x,), onnx_path, training=mode, quiet=True)
    assert result.verified is None and "random" in result.warnings[0]
    kept = run_file(onnx_path, [x])[0] / x
    assert set(kept.round().unique().tolist()) == {0, 2}


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU, nn.RNN])
def test_recurrent_layers_keep_their_length(layer, onnx_path):
    model = layer(3, 4, num_layers=2, batch_first=True, bidirectional=True)
    axes = {"input": {0: "batch", 1: "time"}}
    result = onnxsmith.export(model, (torch.randn(2, 5, 3),), onnx_path, dynamic_axes=axes)
    assert (result.verified, result.warnings) == (True, [])
    assert operators(onnx_path).count(layer.__name__) == 2
    assert_matches(onnx_path, model, (torch.randn(3, 9, 3),))


def test_a_program_needs_no_inputs(onnx_path):
    model, x = nn.Linear(3, 2), torch.randn(4, 3)
    program = torch.export.export(model, (x,), dynamic_shapes=({0: Dim("n")},))
    assert onnxsmith.export(program, f=onnx_path, dynamic_axes={"input": {0: "rows"}}).verified
    assert signature(onnx_path)[0] == {"input": ["rows", 3]}
    program.example_inputs = None
    with pytest.warns(UserWarning, match="no example inputs"):
        assert onnxsmith.export(program, f=onnx_path).verified is None
    assert_matches(onnx_path, model, (torch.randn(7, 3),))


def test_arguments_of_torch_onnx_export(onnx_path):
    model, x = nn.Linear(3, 2), torch.randn(4, 3)
    options = {"export_params": True, "do_constant_folding": True, "verbose": False}
    onnxsmith.export(model, x, onnx_path, keep_initializers_as_inputs=True, **options)
    assert sorted(signature(onnx_path)[0]) == ["bias", "input", "weight"]
    assert_matches(onnx_path, model, (x,))

    buffer = io.BytesIO()
    onnxsmith.export(torch.compile(model), x, buffer)
    assert_close(run_file(buffer.getvalue(), [x]), model(x))


def test_external_data_on_request(onnx_path):
    model, x = nn.Linear(64, 64), torch.randn(4, 64)
    onnxsmith.export(model, x, onnx_path, external_data=True)
    assert onnx_path.stat().st_size < 2000 < onnx_path.with_name("model.onnx.data").stat().st_size
    assert_matches(onnx_path, model, (x,))


def test_files_are_reproducible_and_hold_no_local_paths(onnx_path):
    model = nn.Sequential(nn.Linear(3, 3), nn.Sequential(nn.ReLU()))
    onnxsmith.export(model, torch.randn(2, 3), onnx_path)
    first = onnx_path.read_bytes()
    onnxsmith.export(model, torch.randn(2, 3), onnx_path, verify=False)
    assert onnx_path.read_bytes() == first
    assert b".py" not in first
    assert [node.name for node in onnx.load(onnx_path).graph.node] == ["/0/Gemm", "/1/0/Relu"]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_float_types(dtype, onnx_path):
    model = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.ReLU()).to(dtype)
    assert onnxsmith.export(model, torch.randn(2, 5, 8, dtype=dtype), onnx_path).verified
    assert "Cast" not in operators(onnx_path)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_model_on_a_gpu_stays_there(onnx_path):
    model, x = nn.Conv2d(16, 16, 3).cuda(), torch.randn(2, 16, 8, 8)
    assert onnxsmith.export(model, x.cuda(), onnx_path).verified
    assert model.weight.is_cuda
    assert_matches(onnx_path, model.cpu(), (x,))
