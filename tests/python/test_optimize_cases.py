"""The graphs in tests/cases, which are of the kinds that optimizers get wrong.

Optimized without verification, each keeps its inputs and outputs, computes the same, and obeys its
header: `max-nodes`, `min-nodes`, `keeps` (an operator), `max-bytes` and `unrunnable`.
"""

import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import onnxsmith

CASES = sorted((Path(__file__).parents[1] / "cases").glob("*.onnxtxt"))


def signed_inputs(graph, size):
    random = np.random.default_rng(size)
    inputs = {}
    for value in graph.input:
        tensor = value.type.tensor_type
        shape = [dim.dim_value if dim.HasField("dim_value") else size for dim in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        inputs[value.name] = np.asarray(random.normal(0, 3, shape), dtype)
    return inputs


def run(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case(path, tmp_path):
    text = path.read_text()
    header = dict(re.findall(r"^# ([a-z-]+): (\S+)$", text, re.MULTILINE))
    assert set(header) <= {"max-nodes", "min-nodes", "keeps", "max-bytes", "unrunnable"}
    original = onnx.parser.parse_model(text)
    target = tmp_path / "optimized.onnx"
    onnxsmith.optimize(original, target, verify=False)
    optimized = onnx.load(target)

    assert optimized.graph.input == original.graph.input
    assert optimized.graph.output == original.graph.output
    operators = [node.op_type for node in optimized.graph.node if node.op_type != "Constant"]
    assert len(operators) >= int(header.get("min-nodes", 0))
    assert len(operators) <= int(header.get("max-nodes", len(original.graph.node)))
    if "keeps" in header:
        assert header["keeps"] in operators
    if "max-bytes" in header:
        assert target.stat().st_size <= int(header["max-bytes"])
    if "unrunnable" in header:
        return

    onnx.checker.check_model(optimized, full_check=True)
    for size in (1, 2, 7):
        inputs = signed_inputs(original.graph, size)
        for actual, expected in zip(run(optimized, inputs), run(original, inputs), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, strict=True)
