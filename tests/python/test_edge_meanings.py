"""Conversions and targets keep what ONNX says of the rare arguments, too."""

import numpy as np
import onnx
import pytest
from fitting import assert_computes, fit, graph, table
from reference import load

import onnxsmith


def parse(opset, text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> g {text}')


def convert(model, opset):
    return onnxsmith.optimize(model, opset_version=opset, verify=False, quiet=True).model


def assert_agree(actual, expected, x):
    (wanted,), (found,) = (load(model).run(None, {"x": x}) for model in (expected, actual))
    assert found.shape == wanted.shape
    np.testing.assert_allclose(found, wanted, rtol=1e-6)


def test_a_range_of_floats_keeps_its_length():
    model = parse(
        11, "(float x) => (float[?] y) <float a = {0}, float d = {0.1}> { y = Range(a, x, d) }"
    )
    assert_agree(convert(model, 10), model, np.array(0.3, np.float32))


def test_an_empty_list_of_axes_resizes_all():
    model = parse(
        18,
        """(float[1, 1, 2, 2] x) => (float[?, ?, ?, ?] y) <float[4] s = {1, 1, 2, 2}>
        { y = Resize(x, , s) }""",
    )
    empty = onnx.helper.make_attribute("axes", [], attr_type=onnx.AttributeProto.INTS)
    model.graph.node[0].attribute.append(empty)
    assert_agree(convert(model, 13), model, np.arange(4, dtype=np.float32).reshape(1, 1, 2, 2))


def test_a_crop_that_keeps_the_size_is_not_dropped():
    model = parse(
        13,
        """(float[1, 4] x) => (float[1, 4] y) <float[4] r = {0, 0.5, 1, 1}, int64[2] s = {1, 4}>
        { y = Resize<coordinate_transformation_mode = "tf_crop_and_resize">(x, r, , s) }""",
    )
    with pytest.raises(onnxsmith.UnsupportedError, match="tf_crop_and_resize"):
        convert(model, 10)


def test_int32_is_dequantized_without_a_zero_point():
    model = parse(
        21,
        """(int16[2, 3] x) => (float[2, 3] y) <float[2] s = {2, 3}, int16[2] z = {-900, 7}>
        { y = DequantizeLinear<axis = 0>(x, s, z) }""",
    )
    converted = convert(model, 13)
    (node,) = (node for node in converted.graph.node if node.op_type == "DequantizeLinear")
    assert len(node.input) == 2
    assert_agree(converted, model, np.arange(6, dtype=np.int16).reshape(2, 3))


def test_a_rank_limit_crops_before_it_wraps(tmp_path):
    source = graph(
        "float[n,240] x",
        """a = Reshape(x,[-1,2,4,3,2,5]) b = Pad<mode="wrap">(a,[0,0,2,0,0,0,0,0,-1,0,0,0])
           y = Flatten<axis=2>(b)""",
        19,
    )
    _, fitted = fit(source, table(tmp_path, extends="onnx", max_rank=4), tmp_path)
    assert_computes(fitted, source)


def test_a_remainder_by_a_large_divisor_does_not_overflow(tmp_path):
    model = parse(18, "(int32[3] x) => (int32[3] y) <int32 m = {2147483647}> { y = Mod(x, m) }")
    _, fitted = fit(model, table(tmp_path, extends="onnx", operators={"Mod": False}), tmp_path)
    assert_agree(fitted, model, np.array([5, -5, 0], np.int32))
