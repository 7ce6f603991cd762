"""Runs the command, writes small models for it, and looks into what it writes."""

import json
import shutil
import subprocess
import tempfile
from collections import Counter

import numpy as np
import onnx
import onnxruntime

COMMAND = shutil.which("onnxsmith")
ENDLESS_LOOP = """(float x) => (float y) { y = Loop(most, yes, x) <
    body = b (int64 i, bool go, float v) => (bool on, float w) {
        on = Identity(go) w = Sin(v) }> }"""


def call(*arguments, **options):
    assert COMMAND, "the onnxsmith command is not on the PATH"
    return subprocess.run(
        [COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=60, **options
    )


def report(*arguments, status=0):
    """The one JSON object that the command prints."""
    done = call(*arguments, "--json")
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout, parse_constant=reject)


def reject(constant):
    raise AssertionError(f"{constant} is not JSON")


def refusal(*arguments, **options):
    done = call(*arguments, **options)
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    assert done.stderr.startswith("error: ")
    return done.stderr


def parse(graph, opset=18, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> g {graph}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()
    )
    return model


def write(path, graph, opset=18, **weights):
    onnx.save(parse(graph, opset, **weights), path)
    return path


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def outputs_of(path, **inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)


def shape_of(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


def operators(model):
    """Those of the main graph of a ModelProto or a file, in order."""
    if not isinstance(model, onnx.ModelProto):
        model = onnx.load(model)
    return [node.op_type for node in model.graph.node]


def operator_counts(model):
    return Counter(operators(model))


def deployed_operators(model):
    """The counts after ONNX Runtime's own optimizations, for a ModelProto or a file."""
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = f"{folder}/deployed.onnx"
        onnxruntime.InferenceSession(source, options)
        return operator_counts(options.optimized_model_filepath)
