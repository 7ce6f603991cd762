"""ONNX Runtime with its own optimizations off, as the judge of what a model computes."""

import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as state

RUNTIME_ERRORS = (
    state.Fail,
    state.InvalidArgument,
    state.InvalidGraph,
    state.NotImplemented,
    state.RuntimeException,
    RuntimeError,
)


def load(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    # It would reuse memory by the shapes that it infers itself, which are not always true.
    options.enable_mem_reuse = False
    options.enable_cpu_mem_arena = False
    serialized = model if isinstance(model, bytes) else model.SerializeToString()
    return onnxruntime.InferenceSession(serialized, options, ["CPUExecutionProvider"])
