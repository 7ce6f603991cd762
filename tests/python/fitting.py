"""Small graphs for targets, with ONNX Runtime's results on the source as the oracle."""

import json
import re

import numpy as np
import onnx
from commands import normal, parse
from reference import load

import onnxsmith

SIZES = {"n": 3, "h": 9}


def graph(inputs, body, opset=18):
    """`w[2,3]` in the body is a random weight, `[1,2]` a vector and `#3` a scalar."""
    weights = {}

    def lift(found):
        text = found[0]
        if text[0] == "w":
            array = normal(*json.loads(text[1:]), seed=len(weights))
        else:
            array = np.array(json.loads(text.lstrip("#")))
        name = f"c{len(weights)}"
        weights[name] = array.astype(np.float32) if array.dtype.kind == "f" else array
        return name

    pattern = r"w?\[[-\d.,]*\]|#[-\d.e]+"
    body = re.sub(r"\([^()]*\)", lambda call: re.sub(pattern, lift, call[0]), body)
    model = parse(f"({inputs}) => (y) {{ {body} }}", opset, **weights)
    del model.graph.output[:]
    model.graph.output.append(onnx.ValueInfoProto(name="y"))
    (result,) = load(model).run(None, feeds_for(model))
    kind = onnx.helper.np_dtype_to_tensor_dtype(result.dtype)
    model.graph.output[0].type.CopyFrom(
        onnx.helper.make_tensor_type_proto(kind, [None] * result.ndim)
    )
    return model


def feeds_for(model):
    feeds = {}
    for seed, value in enumerate(model.graph.input, 100):
        tensor = value.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        numbers = normal(
            *[SIZES.get(d.dim_param, d.dim_value) for d in tensor.shape.dim], seed=seed
        )
        if dtype.kind != "f":
            numbers = np.round(numbers * 1.5).clip(-3, 2).astype(np.int64)
        feeds[value.name] = np.asarray(numbers > 0 if dtype.kind == "b" else numbers.astype(dtype))
    return feeds


def table(folder, **keys):
    path = folder / "table.json"
    path.write_text(json.dumps({"format": 1, **keys}))
    return path


def fit(model, target, folder, **options):
    """The result and the file. Verification is off, so that it cannot hide a faulty rewrite."""
    result = onnxsmith.optimize(model, folder / "fit.onnx", target=target, verify=False, **options)
    return result, onnx.load(folder / "fit.onnx")


def assert_same(actual, source):
    (expected,) = load(source).run(None, feeds_for(source))
    assert actual.shape == expected.shape
    scale = np.abs(expected[np.isfinite(expected)].astype(np.float64)).max()
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=0, atol=1e-5 * scale)


def assert_computes(fitted, source):
    onnx.checker.check_model(fitted, full_check=True)
    assert_same(load(fitted).run(None, feeds_for(fitted))[0], source)


def attributes(node):
    return {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
