"""The node tests of the onnx package, and how a model is held to their outputs."""

import pickle
import warnings

import numpy as np
import onnx
from onnx import numpy_helper
from opinfo.cache import write_whole
from reference import load


def as_arrays(data):
    if isinstance(data, onnx.TensorProto):
        return numpy_helper.to_array(data)
    if isinstance(data, list):
        return [as_arrays(item) for item in data]
    return None if data is None else np.asarray(data)


def collect(cache):
    """The package computes them when asked, which takes seconds, so `cache` keeps them."""
    path = cache / f"{onnx.__version__}.pickle"
    if not path.exists():
        from onnx.backend.test.case.node import collect_testcases

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            pickled = pickle.dumps(collect_testcases(None))
        # Another worker may be looking for it.
        write_whole(path, lambda partial: partial.write_bytes(pickled))
    found = []
    for case in pickle.loads(path.read_bytes()):
        graph = case.model.graph
        case.inputs, case.outputs = (
            {value.name: as_arrays(item) for value, item in zip(values, data, strict=True)}
            for values, data in zip((graph.input, graph.output), case.data_sets[0], strict=True)
        )
        found.append(case)
    assert len(found) > 1500
    return found


def matches(expected, actual, case):
    if isinstance(expected, list):
        return len(expected) == len(actual) and all(
            map(matches, expected, actual, [case] * len(actual))
        )
    if expected is None or actual is None:
        return expected is actual
    if expected.shape != actual.shape:
        return False
    if expected.dtype.kind in "OUS":
        return expected.tolist() == actual.tolist()
    if expected.dtype != actual.dtype:
        return False
    if expected.dtype.kind != "f":
        return np.array_equal(expected, actual)
    return np.allclose(actual, expected, case.rtol, case.atol, equal_nan=True)


def wrong_outputs(model, feeds, case):
    actual = load(model).run(list(case.outputs), feeds)
    pairs = zip(case.outputs.items(), actual, strict=True)
    return [name for (name, expected), output in pairs if not matches(expected, output, case)]
