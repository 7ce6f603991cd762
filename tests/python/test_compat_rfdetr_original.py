"""`compat.rfdetr` on the real detector, and beside the `rfdetr` package's own exporter."""

import copy
import inspect
from collections import Counter

import numpy as np
import onnx
import pytest
import reference
import torch
from numpy.testing import assert_allclose, assert_array_equal
from rfdetr_models import HEADS, evaluate, feeds, traced

from onnxsmith.compat import rfdetr as ours

pytestmark = [pytest.mark.sweep, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module")
def original():
    from rfdetr.export._onnx import exporter

    return exporter


@pytest.fixture(scope="module")
def nano():
    """Its patch size differs from DINOv2's, so it downloads no backbone."""
    from rfdetr import RFDETRNano

    torch.manual_seed(0)
    detector = RFDETRNano(pretrain_weights=None, device="cpu")
    # Layers that start at zero would hide a fault in all that feeds them.
    for parameter in detector.model.model.parameters():
        if parameter.dim() > 1 and not parameter.any():
            torch.nn.init.normal_(parameter, std=0.02)
    return detector


def agreeing_share(session, model, images):
    """Of the images. In the others, rounding has swapped two proposals of equal score."""
    agrees = []
    with torch.no_grad():
        expected = model(images)
    actual = session.run(None, {"input": images.numpy()})
    assert [output.shape for output in actual] == [output.shape for output in expected]
    for index in range(len(images)):
        errors = [
            abs(a[index] - e[index].numpy()).max() / e.abs().max()
            for a, e in zip(actual, expected, strict=True)
        ]
        agrees.append(max(errors) < 1e-4)
    return np.mean(agrees)


@pytest.mark.parametrize("backbone_only", [False, True], ids=["whole", "backbone"])
def test_nano(nano, backbone_only, onnx_path):
    from rfdetr.export.prepare import prepare_export_graph

    prepared = prepare_export_graph(
        copy.deepcopy(nano.model.model),
        nano.model_config,
        shape=(384, 384),
        device="cpu",
        dynamic_batch=not backbone_only,
        backbone_only=backbone_only,
    )
    model, names = prepared.model, prepared.input_names
    images = torch.randn(4, 3, 384, 384, generator=torch.Generator().manual_seed(0))
    arguments = (names, images[:1], prepared.output_names, prepared.dynamic_axes, backbone_only)
    path = ours.export_onnx(onnx_path.parent, model, *arguments)
    for file in (path, ours.onnx_simplify(path, names, images[:1])):
        session = reference.load(onnx.load(file))
        assert tuple(output.name for output in session.get_outputs()) == prepared.output_names
        if backbone_only:
            assert agreeing_share(session, model, images[1:2]) == 1
        else:
            assert agreeing_share(session, model, images[1:]) > 0.5


def test_signatures(original):
    def parameters(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    assert parameters(ours.onnx_simplify) == parameters(original.onnx_simplify)
    for name, method in inspect.getmembers(original.OnnxOptimizer, inspect.isfunction):
        assert parameters(getattr(ours.OnnxOptimizer, name)) == parameters(method)


@pytest.mark.parametrize("backbone_only", [False, True])
@pytest.mark.parametrize("variant", [None, "a/nano.v2.pth"])
def test_files(original, backbone_only, variant, tmp_path):
    from rfdetr.export.prepare import ExportGraph

    model, x, axes = torch.nn.Linear(4, 2).eval(), torch.ones(3, 4), {"x": {0: "batch"}}
    options = {"variant_name": variant, "notes": {"é": [1.5, None]}, "verbose": False}
    config = original.OnnxConfig(output_dir=tmp_path / "theirs", **options)
    graph = ExportGraph(model, x, ("x",), ("y",), axes, (3, 4), backbone_only)
    theirs = str(original.OnnxExporter(config)(graph))
    mine = ours.export_onnx(
        tmp_path / "ours", model, ["x"], x, ["y"], axes, backbone_only, **options
    )
    simplified = original.onnx_simplify(theirs, ["x"], x), ours.onnx_simplify(mine, ["x"], x)
    for their_path, my_path in ((theirs, mine), simplified):
        assert my_path == their_path.replace("theirs", "ours")
        a, b = onnx.load(their_path), onnx.load(my_path)
        assert a.graph.input == b.graph.input and a.graph.output[0].name == b.graph.output[0].name
        results = [reference.load(m).run(None, {"x": np.ones((5, 4), np.float32)}) for m in (a, b)]
        assert_allclose(*results, atol=1e-6)
    assert onnx.load(theirs).metadata_props == onnx.load(mine).metadata_props


def test_rewrites(original):
    """On the form that the original needs: 1 / sqrt(D) as the scale, and its own epsilon."""
    model = onnx.load_model_from_string(traced(usual=True))
    steps = [
        ("resize_fix",),
        ("decompose_instancenorms",),
        ("common_opt",),
        ("adjustAddNode",),
        ("insert_groupnorm_plugin",),
        ("insert_layernorm_plugin",),
        ("insert_fmhca_plugin", HEADS, 80),
        ("insert_fmha_plugin", HEADS),
    ]
    theirs, mine = original.OnnxOptimizer(copy.deepcopy(model)), ours.OnnxOptimizer(model)
    assert [n.name for n in mine.graph.nodes] == [n.name for n in theirs.graph.nodes]
    assert set(mine.graph.tensors()) == set(theirs.graph.tensors())
    for name, *arguments in steps:
        assert getattr(mine, name)(*arguments) == getattr(theirs, name)(*arguments), name
    assert Counter(n.op for n in mine.graph.nodes) == Counter(n.op for n in theirs.graph.nodes)
    for node in theirs.graph.nodes:
        if node.name.startswith(("MatMul_", "Reshape_", "fMH", "GroupNormN", "LayerNormN")):
            assert mine.graph.find(node.op, name=node.name)
        if node.name.startswith("MatMul_"):
            assert_array_equal(mine.graph.node(node.name).inputs[1].values, node.inputs[1].values)
    expected = reference.load(model).run(None, feeds())
    assert_allclose(evaluate(mine.graph, feeds()), expected, rtol=1e-4, atol=1e-4)
