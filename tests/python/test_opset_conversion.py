"""`optimize` moves a model to another opset exactly, or says what stands in the way."""

import numpy as np
import onnx
import pytest
from commands import parse
from node_tests import wrong_outputs
from onnx.reference import ReferenceEvaluator
from random_graphs import generate
from random_graphs.check import Finding, Invalid, Isolated, difference, reference_runs
from reference import RUNTIME_ERRORS, load

import onnxsmith

NEWEST = 28


def convert(model, opset, **options):
    source = model.SerializeToString()
    result = onnxsmith.optimize(source, opset_version=opset, quiet=True, **options)
    converted = onnx.ModelProto.FromString(result.model)
    onnx.checker.check_model(converted, full_check=True)
    assert [entry.version for entry in converted.opset_import if not entry.domain] == [opset]
    return converted


def with_constant_arguments(case):
    """Short lists after the first input become constants, as they are in real models."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    model.ir_version = max(model.ir_version, 4)
    feeds = dict(case.inputs)
    for value in list(model.graph.input)[1:]:
        data = feeds[value.name]
        if value.type.HasField("tensor_type") and data.ndim < 2:
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(feeds.pop(value.name), value.name)
            )
            model.graph.input.remove(value)
    return model, feeds


def move_node_tests(node_cases, route):
    """Converts each case along a route of opsets. Gives the share that got through."""
    failures, moved, count = [], 0, 0
    for case in node_cases:
        model, feeds = with_constant_arguments(case)
        try:
            is_old = any(not entry.domain and entry.version < 7 for entry in model.opset_import)
            if is_old or "_expanded" in case.name or wrong_outputs(model, feeds, case):
                continue
        except RUNTIME_ERRORS:
            continue
        count += 1
        try:
            for opset in route:
                model = convert(model, opset, verify=False)
                if wrong := wrong_outputs(model, feeds, case):
                    failures.append(f"{case.name} at {opset}: {wrong} changed")
            moved += 1
        except onnxsmith.UnsupportedError as error:
            assert "opset that works" in str(error), case.name
        except Exception as error:
            failures.append(f"{case.name} at {opset}: {error}")
    assert not failures, "\n".join(failures)
    return moved / count


@pytest.mark.parametrize(
    ("route", "share"),
    [
        ((10, NEWEST), 0.8),
        pytest.param((NEWEST,), 0.99, marks=pytest.mark.sweep),
        pytest.param((18,), 0.9, marks=pytest.mark.sweep),
        pytest.param((13, 21), 0.9, marks=pytest.mark.sweep),
        pytest.param((11, 17), 0.9, marks=pytest.mark.sweep),
        pytest.param((9, 12), 0.75, marks=pytest.mark.sweep),
        pytest.param((7, 10, 14), 0.55, marks=pytest.mark.sweep),
    ],
    ids=str,
)
def test_node_tests_keep_their_outputs(node_cases, route, share):
    assert move_node_tests(node_cases, route) > share


def check_conversion(sample):
    runs = reference_runs(sample.model, sample.runs)
    opset = (7, 9, 10, 11, 12, 13, 17, 18, 21, 25)[sample.model.ByteSize() % 10]
    try:
        session = load(convert(sample.model, opset, verify=False))
    except onnxsmith.UnsupportedError:
        return Finding("refused", "")
    except Exception as error:
        return Finding("does not load", f"at opset {opset}: {error}")
    outputs = [value.name for value in sample.model.graph.output]
    for sizes, feeds, expected in runs:
        if 0 in sizes.values():
            continue
        try:
            actual = session.run(outputs, feeds)
        except RUNTIME_ERRORS as error:
            return Finding("does not run", f"at opset {opset}, {sizes}: {error}")
        for name, a, b in zip(outputs, expected, actual, strict=True):
            if text := difference(a, b, sample.values[name].exact):
                return Finding("wrong result", f"at opset {opset}, {sizes}: {name} {text}")
    return None


@pytest.mark.parametrize("count", [200, pytest.param(1500, marks=pytest.mark.sweep)])
def test_random_graphs_keep_their_outputs(count):
    failures, converted = [], 0
    with Isolated(check_conversion) as check:
        for seed in range(count):
            try:
                finding = check(generate(seed))
            except Invalid:
                continue
            converted += finding is None
            if finding and finding.kind != "refused":
                failures.append(f"seed {seed}: {finding.kind} {finding.detail}")
    assert not failures, "\n".join(failures)
    assert converted > count / 2


IMAGE = "(float[N, 2, 4, 6] x) => (float[?, ?, ?, ?] y)"
CHANGED_MEANINGS = {
    "softmax over all later axes": (11, 13, IMAGE + "{ y = Softmax(x) }"),
    "softmax over one axis": (13, 11, IMAGE + "{ y = Softmax<axis = 1>(x) }"),
    "nearest rounds both ways": (
        10,
        13,
        IMAGE + "<float[4] s = {1, 1, 0.6, 1.7}> { y = Resize(x, s) }",
    ),
    "upsample": (
        7,
        18,
        IMAGE + '{ y = Upsample<mode = "linear", scales = [1.0, 1.0, 2.0, 1.5]>(x) }',
    ),
    "half pixels by gathering": (
        18,
        10,
        IMAGE + '<float[4] s = {1, 1, 2, 1.5}> { y = Resize<mode = "linear">(x, , s) }',
    ),
    "einsum": (
        18,
        11,
        IMAGE + '{ y = Einsum<equation = "bhqd,bhkd->bhqk">(x, x) }',
    ),
    "axes out of order": (
        18,
        9,
        IMAGE
        + """<int64 axis = {2}, int64[2] added = {0, 5}, int64[2] removed = {-1, 0}> {
          u = Unsqueeze(x, added)  c = CumSum(u, axis)  y = Squeeze(c, removed)
        }""",
    ),
    "fourier transforms": (
        20,
        11,
        IMAGE
        + """<int64[4] pairs = {0, 4, 6, 2}, int64 n = {8}, int64 axis = {1}> {
          z = Reshape(x, pairs)  f = DFT(z, n)  y = DFT<inverse = 1>(f, , axis)
        }""",
    ),
    "short-time transform": (
        17,
        11,
        IMAGE
        + """<int64[3] flat = {0, 48, 1}, int64 step = {5}, float[8] w = {0, 1, 2, 3, 3, 2, 1, 1}> {
          signal = Reshape(x, flat)  y = STFT(signal, step, w)
        }""",
    ),
    "inside a branch": (
        18,
        11,
        IMAGE
        + """<int64[1] axes = {-1}, float zero = {0}> {
          total = ReduceSum<keepdims = 0>(x)
          c = Greater(total, zero)
          y = If(c) <then_branch = t () => (float[N, 2, 4, 1] p) { p = ReduceMean(x, axes) },
                     else_branch = e () => (float[N, 2, 4, 1] q) {
                       m = ReduceMax(x, axes)  q = Mish(m) }>
        }""",
    ),
}


@pytest.mark.parametrize("name", CHANGED_MEANINGS)
def test_operators_whose_meaning_changed(name):
    source, target, graph = CHANGED_MEANINGS[name]
    model = parse(graph, source)
    converted = convert(model, target, require_verified=True)
    for batch in (1, 3):
        feeds = {"x": np.random.default_rng(batch).normal(size=(batch, 2, 4, 6)).astype(np.float32)}
        (expected,), (actual,) = (load(each).run(None, feeds) for each in (model, converted))
        np.testing.assert_allclose(actual, expected, atol=1e-5)


CUBE = """(float[2, 2, 2] x) => (float[2, 2, 2] y)
    <float[2, 2] w = {1, 2, 3, 4}, float[2, 1] c = {2, 5}, float[2] r = {3, 7}>"""
WINDOW = "(int64 x) => (float[?] y)"
BEYOND_THE_RUNTIME = {
    "Gemm of any rank": (29, 17, CUBE + "{ y = Gemm<transA = 1, alpha = 2.0>(x, w, c) }"),
    "a scale after it": (29, 29, CUBE + "{ p = Gemm(x, w)  y = Mul(p, c) }"),
    "a shift after it": (29, 29, CUBE + "{ p = Gemm(x, w)  y = Add(p, c) }"),
    "a scale before it": (29, 29, CUBE + "{ p = Mul(x, c)  y = Gemm(p, w) }"),
    "a norm after it": (29, 29, CUBE + "{ p = Gemm(x, w)  y = BatchNormalization(p, r, r, r, r) }"),
    "the old Hamming window": (17, 29, WINDOW + "{ y = HammingWindow(x) }"),
    "the new Hamming window": (29, 17, WINDOW + "{ y = HammingWindow(x) }"),
}


@pytest.mark.parametrize("name", BEYOND_THE_RUNTIME)
def test_meanings_that_changed_in_an_opset_that_only_onnx_can_run(name):
    source, target, graph = BEYOND_THE_RUNTIME[name]
    model = parse(graph, source)
    converted = convert(model, target, verify=False)
    cube = np.random.default_rng(0).normal(size=(2, 2, 2)).astype(np.float32)
    feeds = {"x": np.array(8) if graph.startswith(WINDOW) else cube}
    expected, actual = (ReferenceEvaluator(each).run(None, feeds) for each in (model, converted))
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(("opset", "ir_version"), [(9, 4), (11, 6), (13, 7), (21, 10)])
def test_the_ir_version_is_the_lowest_that_fits(opset, ir_version):
    assert convert(parse(IMAGE + "{ y = Relu(x) }", 18), opset).ir_version == ir_version


def test_a_refusal_names_the_node_and_the_lowest_opset():
    model = parse(
        IMAGE + "{ [pool] y = AveragePool<kernel_shape = [2, 2], dilations = [2, 2]>(x) }", 21
    )
    with pytest.raises(onnxsmith.UnsupportedError, match=r"(?s)'pool'.*dilations.*lowest.* is 19"):
        convert(model, 13)


def test_a_reshape_that_takes_empty_inputs_only_in_newer_opsets_is_reported():
    model = parse(
        """(float[N, M] x) => (float[M, N] y) <int64[2] order = {1, 0}>
        { s = Shape(x)  t = Gather(s, order)  y = Reshape<allowzero = 1>(x, t) }""",
        18,
    )
    result = onnxsmith.optimize(model, opset_version=13, quiet=True)
    assert result.verified
    assert any("size 0" in warning for warning in result.warnings)


@pytest.mark.parametrize("node", ["Mul(x)", "Relu()", "Gemm(x)", 'Div(x, "")', "Neg(x, x)"])
def test_a_node_with_the_wrong_number_of_inputs_is_refused(node):
    with pytest.raises(onnxsmith.Error, match="is not valid in opset 18"):
        onnxsmith.optimize(parse(f"{IMAGE} {{ y = {node} }}", 18))


def test_a_model_before_opset_7_is_left_as_it_is():
    model = parse(IMAGE + "{ n = Neg(x)  y = Neg(n) }", 6)
    result = onnxsmith.optimize(model, verify=False, quiet=True)
    assert result.nodes == 2
    assert "left as it is" in result.warnings[0]
    with pytest.raises(onnxsmith.UnsupportedError, match="version_converter"):
        convert(model, 13)
