"""Neural network operators against eager PyTorch: at dynamic sizes, in each type, at each opset."""

from collections import Counter
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
import torchvision.ops
from commands import operator_counts
from nn_cases import FAMILIES, SIZES
from torch import nn
from torch.utils._pytree import tree_leaves

import onnxsmith

# Relative to the largest element of a result.
TOLERANCES = {torch.float16: 4e-3, torch.float32: 2e-5, torch.float64: 1e-9}


class Calls(nn.Module):
    def __init__(self, calls):
        super().__init__()
        self.calls = calls

    def forward(self, inputs):
        return [call(*inputs) for call in self.calls]


def draw(shapes, dtype, run):
    torch.manual_seed(run)
    sizes = ([SIZES[size][run] if size in SIZES else size for size in shape] for shape in shapes)
    return [torch.randn(shape).to(dtype) for shape in sizes]


@cache
def capture(name, dtype, dynamic):
    """The program, and for each run its inputs and the results of each call."""
    torch.manual_seed(0)
    shapes, calls = FAMILIES[name](dtype)
    module = Calls(calls)
    runs = [draw(shapes, dtype, run) for run in range(3 if dynamic else 1)]
    axes = [
        {axis: torch.export.Dim.DYNAMIC for axis, size in enumerate(shape) if size in SIZES}
        for shape in shapes
    ]
    program = torch.export.export(module, (runs[0],), dynamic_shapes=[axes] if dynamic else None)
    return program, [(inputs, module(inputs)) for inputs in runs]


def load(path):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    names = [port.name for port in session.get_inputs()]
    return lambda *inputs: session.run(
        None, {name: x.numpy() for name, x in zip(names, inputs, strict=True)}
    )


def fault(actual, expected, tolerance):
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape} instead of {expected.dtype}{expected.shape}"
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    bound = tolerance * np.abs(expected).max(initial=0)
    error = np.abs(actual - expected).max(initial=0)
    return None if error <= bound else f"off by {error:.3g}, above {bound:.3g}"


def check(name, opset, path, dtype=torch.float32, dynamic=True):
    program, runs = capture(name, dtype, dynamic)
    onnxsmith.export(program, None, path, opset_version=opset, verify=False)
    run = load(path)
    faults = []
    for number, (inputs, results) in enumerate(runs):
        outputs = iter(run(*inputs))
        for index, result in enumerate(results):
            for position, expected in enumerate(tree_leaves(result)):
                tolerance = max(TOLERANCES[dtype], TOLERANCES.get(expected.dtype, 0))
                if not expected.is_floating_point():
                    tolerance = 0
                if found := fault(next(outputs), expected.numpy(), tolerance):
                    faults.append(f"run {number}, call {index}, result {position}: {found}")
    assert not faults, "\n".join(faults)


def export(module, inputs, path, **options):
    """The file's operators, counted."""
    onnxsmith.export(module, inputs, path, **options)
    return operator_counts(path)


@pytest.mark.parametrize("opset", [10, 18, 23])
@pytest.mark.parametrize("name", FAMILIES)
def test_dynamic_sizes(name, opset, onnx_path):
    check(name, opset, onnx_path)


@pytest.mark.sweep
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("opset", range(10, 29))
@pytest.mark.parametrize("name", FAMILIES)
def test_every_opset(name, opset, dynamic, onnx_path):
    check(name, opset, onnx_path, dynamic=dynamic)


@pytest.mark.sweep
@pytest.mark.parametrize("opset", [10, 18, 23])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float64], ids=str)
@pytest.mark.parametrize("name", FAMILIES)
def test_other_types(name, dtype, opset, onnx_path):
    check(name, opset, onnx_path, dtype, dynamic=False)


def test_tied_weight_is_stored_once(onnx_path):
    model = nn.Sequential(nn.Embedding(4096, 32), nn.Linear(32, 32), nn.Linear(32, 4096, False))
    model[2].weight = model[0].weight
    operators = export(model, (torch.randint(0, 4096, (2, 3)),), onnx_path)
    assert operators["Transpose"] == 1
    assert onnx_path.stat().st_size < 1.1 * model[0].weight.nbytes


def test_attention_guards_only_rows_that_can_be_empty(onnx_path):
    def attend(make_mask):
        return Calls([lambda x, m: F.scaled_dot_product_attention(x, x, x, make_mask(m))])

    inputs = ([torch.randn(2, 2, 3, 4), torch.rand(2, 1, 3, 3) > 0.5],)
    assert "ReduceMax" not in export(attend(lambda m: torch.where(m, 0, -1e9)), inputs, onnx_path)
    assert "ReduceMax" in export(attend(lambda m: torch.where(m, 0, -torch.inf)), inputs, onnx_path)


def test_native_operators_where_the_opset_has_them(onnx_path):
    calls = [
        lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
        lambda x: F.gelu(F.rms_norm(F.layer_norm(F.group_norm(x, 2), [5]), [5])),
        lambda x: F.interpolate(F.hardswish(F.mish(x)), scale_factor=2),
    ]
    operators = export(Calls(calls), ([torch.randn(2, 4, 3, 5)],), onnx_path, opset_version=23)
    norms = ["GroupNormalization", "LayerNormalization", "RMSNormalization"]
    assert operators == Counter([*norms, "Attention", "Gelu", "Mish", "HardSwish", "Resize"])


@pytest.mark.parametrize("opset", [10, 18])
def test_dropout_in_training_form(opset, onnx_path):
    calls = [F.dropout, F.dropout, F.dropout2d, lambda x, p: F.alpha_dropout(x, p, True)]
    x = torch.ones(64, 64, 2, 2)
    module = Calls([lambda x, call=call: call(x, 0.25) for call in calls])
    onnxsmith.export(module, ([x],), onnx_path, opset_version=opset, verify=False)
    results = load(onnx_path)(x)
    for actual, expected in zip(results, module([x]), strict=True):
        values, counts = np.unique(actual, return_counts=True)
        np.testing.assert_allclose(values, expected.unique(), rtol=1e-5)
        assert counts[0] / actual.size == pytest.approx(0.25, abs=0.05)
    assert (results[0] != results[1]).any()
    assert (results[2] == results[2][..., :1, :1]).all()


def test_roi_pool(onnx_path):
    regions = torch.tensor([[0, 1.2, 3, 17, 15.5], [1, -4, -2, 5, 40], [1, 30, 30, 35, 35]])
    module = Calls([lambda x, r: torchvision.ops.roi_pool(x, r, (3, 2), 0.5)])
    assert onnxsmith.export(module, ([torch.randn(2, 3, 9, 11), regions],), onnx_path).verified


def test_refusal_names_its_cause(onnx_path):
    module = Calls([lambda x: F.interpolate(x, size=3, mode="bilinear")])
    with pytest.raises(onnxsmith.Error, match="interpolates uint8 in fixed point"):
        onnxsmith.export(module, ([torch.zeros(1, 1, 4, 4, dtype=torch.uint8)],), onnx_path)
    assert not onnx_path.exists()
