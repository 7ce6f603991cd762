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

import onnxsmith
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


def assert_matches(path, model, images, monkeypatch):
    """Rounding may swap two proposals, so PyTorch takes the file's order, if that is as good."""
    graph = onnxsmith.load(path)
    count = len(graph.outputs)
    graph.outputs += [node.outputs[1] for node in graph.find("TopK")]
    results = reference.load(bytes(graph)).run(None, {"input": images.numpy()})
    orders, topk = map(torch.from_numpy, results[count:]), torch.topk

    def follow(scores, k, dim):
        best, order = topk(scores, k, dim)[0], next(orders)
        assert_allclose(scores.gather(dim, order), best, atol=1e-5 * best.abs().max().item())
        assert all(len(set(row)) == k for row in order.tolist())
        return best, order

    with torch.no_grad(), monkeypatch.context() as patch:
        patch.setattr(torch, "topk", follow)
        for actual, expected in zip(results[:count], model(images), strict=True):
            assert_allclose(actual, expected, atol=1e-4 * expected.abs().max().item())


@pytest.mark.parametrize("backbone_only", [False, True], ids=["whole", "backbone"])
def test_nano(nano, backbone_only, onnx_path, monkeypatch):
    from rfdetr.export._backend import _BackboneExport

    model, names, outputs = copy.deepcopy(nano.model.model).eval(), ["input"], ("dets", "labels")
    axes = {name: {0: "batch"} for name in (*names, *outputs)}
    if backbone_only:
        model.export()
        model, outputs, axes = _BackboneExport(model.backbone[0]), ("features",), None
    images = torch.randn(4, 3, 384, 384, generator=torch.Generator().manual_seed(0))
    folder = onnx_path.parent
    path = ours.export_onnx(folder, model, names, images[:1], outputs, axes, backbone_only)
    for file in (path, ours.onnx_simplify(path, names, images[:1])):
        assert tuple(onnxsmith.load(file, mmap=True).output_names) == outputs
        assert_matches(file, model, images[1:2] if backbone_only else images[1:], monkeypatch)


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
        ("insert_fmhca_plugin", HEADS, 80),
        ("insert_fmha_plugin", HEADS),
        ("insert_layernorm_plugin",),
    ]
    theirs, mine = original.OnnxOptimizer(copy.deepcopy(model)), ours.OnnxOptimizer(model)
    assert [n.name for n in mine.graph.nodes] == [n.name for n in theirs.graph.nodes]
    assert set(mine.graph.tensors()) == set(theirs.graph.tensors())
    for name, *arguments in steps:
        assert getattr(mine, name)(*arguments) == getattr(theirs, name)(*arguments), name
    # The original drops the node before a LayerNorm, unless that is an Add.
    counts = [Counter(node.op for node in side.graph.nodes) for side in (mine, theirs)]
    assert counts[0] == counts[1] + Counter(Relu=1)
    for node in theirs.graph.nodes:
        if node.name.startswith(("MatMul_", "Reshape_", "fMH", "GroupNormN", "LayerNormN")):
            assert mine.graph.find(node.op, name=node.name)
        if node.name.startswith("MatMul_"):
            assert_array_equal(mine.graph.node(node.name).inputs[1].values, node.inputs[1].values)
    expected = reference.load(model).run(None, feeds())
    assert_allclose(evaluate(mine.graph, feeds()), expected, rtol=1e-4, atol=1e-4)
