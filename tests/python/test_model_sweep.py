"""One small model from each of many families exports, verifies, and matches on other inputs."""

import families
import numpy as np
import pytest
import torch
from commands import outputs_of
from torch.utils._pytree import tree_leaves

import onnxsmith

pytestmark = pytest.mark.sweep

REFUSED = {
    "torchvision.keypointrcnn_resnet50_fpn": "a scripted loop over the detections",
    "torchvision.maskrcnn_resnet50_fpn": "a scripted loop over the detections",
}


UNVERIFIED = {"torchvision.retinanet_resnet50_fpn": "it differs on the negated example"}


def with_marks(name):
    if name in UNVERIFIED:
        return pytest.param(name, marks=pytest.mark.xfail(strict=True, reason=UNVERIFIED[name]))
    refused = pytest.mark.xfail(raises=onnxsmith.Error, strict=True, reason=REFUSED.get(name))
    return pytest.param(name, marks=[refused] if name in REFUSED else [])


@pytest.mark.parametrize("name", [with_marks(name) for name in families.CASES])
def test_family(name, tmp_path):
    case = families.build(name)
    result = onnxsmith.export(
        case.module,
        case.inputs,
        tmp_path / "model.onnx",
        input_names=case.input_names,
        dynamic_axes=case.dynamic_axes,
        quiet=True,
    )
    assert result.verified, result.warnings

    with torch.no_grad():
        expected = [tensor.numpy() for tensor in tree_leaves(case.module(*case.other_inputs))]
    feeds = dict(zip(case.input_names, (x.numpy() for x in case.other_inputs), strict=True))
    for actual, wanted in zip(outputs_of(result.path, **feeds), expected, strict=True):
        scale = np.abs(wanted).max()
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=1e-4 * scale, strict=True)


def test_each_timm_model_is_of_another_family():
    from timm.models._registry import model_entrypoint

    assert len({model_entrypoint(name).__module__ for name in families.TIMM}) == 60
