"""The node tests of the onnx package, as the oracle of inference and of `optimize`."""

import copy

import facts
import numpy as np
import onnx
import pytest
from node_tests import wrong_outputs
from onnx import numpy_helper
from reference import RUNTIME_ERRORS, load

import onnxsmith


def with_constant_inputs(case):
    """The model with every input that is a tensor as an initializer, and the other inputs."""
    model = copy.deepcopy(case.model)
    model.ir_version = max(model.ir_version, 4)
    del model.graph.input[:]
    for value in case.model.graph.input:
        if value.type.HasField("tensor_type"):
            tensor = numpy_helper.from_array(case.inputs[value.name], value.name)
            model.graph.initializer.append(tensor)
        else:
            model.graph.input.append(value)
    return model, {value.name: case.inputs[value.name] for value in model.graph.input}


def with_symbolic_inputs(case):
    """Lists of integers, which often are shapes or axes, become constants."""
    model = copy.deepcopy(case.model)
    for index in reversed(range(len(model.graph.input))):
        value = model.graph.input[index]
        data = case.inputs[value.name]
        if (
            index > 0
            and value.type.tensor_type.elem_type == onnx.TensorProto.INT64
            and data.ndim < 2
        ):
            model.graph.initializer.append(numpy_helper.from_array(data, value.name))
            del model.graph.input[index]
            continue
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            dim.dim_param = f"size_{index}_{axis}"
    return model


def as_given(case):
    return case.model


def constant_inputs(case):
    return with_constant_inputs(case)[0]


@pytest.mark.parametrize("variant", [as_given, with_symbolic_inputs, constant_inputs])
def test_inference_is_true(node_cases, variant):
    false = []
    for case in node_cases:
        found = facts.contradictions(facts.infer(variant(case)), case.inputs | case.outputs)
        false += [f"{case.name}: {contradiction}" for contradiction in found]
    assert not false, "\n".join(false)


def test_inference_finds_what_onnx_finds(node_cases):
    """With constant inputs, every type and size that ONNX's own inference finds is known."""
    blunt = []
    for case in node_cases:
        if case.name.startswith("test_averagepool_1d_dilations_same"):
            continue  # ONNX Runtime gives another size than ONNX, so neither is a fact.
        model = constant_inputs(case)
        ours = facts.infer(model)
        for output in model.graph.output:
            output.ClearField("type")
        for output in onnx.shape_inference.infer_shapes(model).graph.output:
            if output.name not in ours or not output.type.HasField("tensor_type"):
                continue
            dtype, shape, _ = ours[output.name]
            theirs = output.type.tensor_type
            is_static = theirs.HasField("shape") and all(
                dim.HasField("dim_value") for dim in theirs.shape.dim
            )
            knows = shape is not None and all(low == high for _, low, high in shape)
            if dtype != theirs.elem_type or (is_static and not knows):
                blunt.append(f"{case.name}: {output.name} is {dtype} {shape}")
    assert not blunt, "\n".join(blunt)


def check_optimize(node_cases, constant, path):
    """Gives the number of cases that ONNX Runtime itself gets right."""
    failures, count = [], 0
    for case in node_cases:
        model, feeds = with_constant_inputs(case) if constant else (case.model, case.inputs)
        try:
            if wrong_outputs(model, feeds, case):
                continue
        except RUNTIME_ERRORS:
            continue
        count += 1
        try:
            onnxsmith.optimize(model, path, verify=False, quiet=True)
            if wrong := wrong_outputs(path.read_bytes(), feeds, case):
                failures.append(f"{case.name}: {wrong} changed")
        except (onnxsmith.Error, *RUNTIME_ERRORS) as error:
            failures.append(f"{case.name}: {error}")
    assert not failures, "\n".join(failures)
    return count


@pytest.mark.sweep
@pytest.mark.parametrize("constant", [False, True], ids=["as_given", "constant_inputs"])
def test_optimize_keeps_expected_outputs(node_cases, constant, tmp_path):
    assert check_optimize(node_cases, constant, tmp_path / "optimized.onnx") > len(node_cases) / 2


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_operator_loads_after_fp16(node_cases, tmp_path):
    path, failures, converted = tmp_path / "half.onnx", [], 0
    for case in node_cases:
        if case.name.endswith("expanded") or not any(
            getattr(x, "dtype", None) == np.float32 for x in case.inputs.values()
        ):
            continue
        try:
            load(case.model).run(None, case.inputs)
        except RUNTIME_ERRORS:
            continue
        try:
            result = onnxsmith.optimize(case.model, path, fp16=True, verify=False, quiet=True)
            onnx.checker.check_model(path, full_check=True)
            load(path.read_bytes()).run(None, case.inputs)
            converted += result.float16["converted"] > 0
        except (onnxsmith.Error, onnx.shape_inference.InferenceError, *RUNTIME_ERRORS) as error:
            failures.append(f"{case.name}: {error}")
    assert not failures, "\n".join(failures)
    assert converted > 400
