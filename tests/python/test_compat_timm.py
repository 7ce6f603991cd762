import inspect

import numpy as np
import onnx
import pytest
import timm
import torch
from commands import outputs_of, shape_of
from timm.utils import onnx as original
from torch import nn

from onnxsmith.compat import timm as ours

pytestmark = pytest.mark.filterwarnings("ignore")


def small():
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    )
    model.default_cfg = {"input_size": (3, 8, 8)}
    return model


class Pair(nn.Module):
    def forward(self, x):
        return x.mean((2, 3)), {"scaled": x * 2}


def ends(path):
    graph = onnx.load(path).graph
    weights = {tensor.name for tensor in graph.initializer}
    values = [value for value in (*graph.input, *graph.output) if value.name not in weights]
    return [(value.name, shape_of(value)) for value in values]


def test_the_signatures_are_timms():
    for name in ("onnx_export", "onnx_forward"):
        theirs, mine = (inspect.signature(getattr(module, name)) for module in (original, ours))
        assert [(p.name, p.default) for p in mine.parameters.values()] == [
            (p.name, p.default) for p in theirs.parameters.values()
        ]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"input_size": (3, 9, 10), "batch_size": 1, "opset": 13, "check_forward": True},
        {"dynamic_size": True, "input_names": ["image"], "output_names": ["scores"]},
        {"keep_initializers": True, "aten_fallback": True, "check": False},
        {"example_input": torch.randn(2, 3, 7, 7)},
    ],
)
def test_writes_what_timm_writes(options, tmp_path):
    folders = [tmp_path / "theirs", tmp_path / "nôtres"]
    for module, folder in zip((original, ours), folders, strict=True):
        folder.mkdir()
        model = small()
        assert module.onnx_export(model, str(folder / "m.onnx"), **options) is None
        assert [file.name for file in folder.iterdir()] == ["m.onnx"]
        assert not model.training
    theirs, mine = (str(folder / "m.onnx") for folder in folders)
    assert ends(mine) == ends(theirs)
    written = onnx.load(mine)
    assert written.opset_import[0].version == options.get("opset", 18)
    assert (len(written.graph.input) > 1) == ("keep_initializers" in options)

    x = torch.randn([size if isinstance(size, int) else 5 for size in ends(mine)[0][1]])
    actual = ours.onnx_forward(mine, x)
    assert isinstance(actual, np.ndarray)
    np.testing.assert_allclose(actual, original.onnx_forward(theirs, x), atol=1e-5)


def test_training_mode_reaches_the_model_and_the_file(onnx_path):
    model = small().eval()
    ours.onnx_export(model, onnx_path, training=True, check_forward=True, batch_size=2)
    assert model.training
    assert "Dropout" in [node.op_type for node in onnx.load(onnx_path).graph.node]


def test_dynamo_keeps_every_option(onnx_path, capsys):
    names = {"input_names": ["a"], "output_names": ["b"]}
    ours.onnx_export(
        small(),
        onnx_path,
        use_dynamo=True,
        dynamic_size=True,
        opset=11,
        batch_size=1,
        verbose=True,
        **names,
    )
    assert ends(onnx_path) == [("a", ["batch", 3, "height", "width"]), ("b", ["batch", 4])]
    assert onnx.load(onnx_path).opset_import[0].version == 11
    assert "nodes, verified" in capsys.readouterr().out


def test_names_in_the_places_of_older_versions(onnx_path):
    older = (None, False, False, True, False, 2, None, None, False, False, None, ["a"], ["b"])
    ours.onnx_export(small(), onnx_path, *older)
    assert ends(onnx_path) == [("a", ["batch", 3, 8, 8]), ("b", ["batch", 4])]


def test_no_input_size_is_an_assertion_error(onnx_path):
    for module in (original, ours):
        with pytest.raises(AssertionError):
            module.onnx_export(Pair(), str(onnx_path))


@pytest.mark.parametrize("drift", [1.0, 0.01])
def test_the_check_covers_every_output(drift, onnx_path):
    class Drifting(nn.Module):
        def forward(self, x):
            # The smaller drift is within the relative tolerance of export, but not within 1.5e-3.
            return x + 1, x + 1000 + (drift if torch.jit.is_tracing() else 0)

    options = {"input_size": (3, 4, 4), "check_forward": True}
    original.onnx_export(Drifting(), str(onnx_path), input_size=(3, 4, 4))
    with pytest.raises(AssertionError):
        ours.onnx_export(Drifting(), onnx_path, **options)
    ours.onnx_export(Pair(), onnx_path, **options)
    assert len(onnx.load(onnx_path).graph.output) == 2


def test_inputs_may_require_gradients(onnx_path):
    model, x = small(), torch.randn(2, 3, 8, 8, requires_grad=True)
    ours.onnx_export(model, onnx_path, x, check_forward=True)
    np.testing.assert_allclose(ours.onnx_forward(onnx_path, x), model(x).detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("tf_mobilenetv3_small_minimal_100", {"input_size": (3, 64, 64)}),
        pytest.param("resnet10t", {"dynamic_size": True}, marks=pytest.mark.sweep),
        pytest.param("test_vit", {}, marks=pytest.mark.sweep),
        pytest.param("test_convnext", {"use_dynamo": True}, marks=pytest.mark.sweep),
        pytest.param("levit_128s", {}, marks=pytest.mark.sweep),
        pytest.param("swin_tiny_patch4_window7_224", {}, marks=pytest.mark.sweep),
    ],
)
def test_timm_models(name, options, onnx_path):
    model = timm.create_model(name, exportable=True)
    ours.onnx_export(model, onnx_path, batch_size=2, check_forward=True, **options)
    x = torch.randn(3, *options.get("input_size", model.default_cfg["input_size"]))
    (actual,) = outputs_of(onnx_path, input0=x.numpy())
    np.testing.assert_allclose(actual, model(x).detach(), atol=1e-4)


@pytest.mark.sweep
def test_a_size_that_the_tracer_froze_is_found(onnx_path):
    """The model resamples its positions only at other sizes than its own."""
    model = timm.create_model("test_vit", exportable=True)
    options = {"batch_size": 2, "dynamic_size": True, "check_forward": True}
    original.onnx_export(model, str(onnx_path), **options)
    with pytest.raises(Exception, match="broadcast"):
        original.onnx_forward(str(onnx_path), torch.randn(1, 3, 192, 208))
    with pytest.raises(AssertionError, match="a branch that capture froze"):
        ours.onnx_export(model, onnx_path, **options)
