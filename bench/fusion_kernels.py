"""Times the forms in which ONNX Runtime can compute one thing, for `bench/fusion.py --kernels`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime
from measure import clock_for, interleaved_seconds, markdown_table

Arrays = dict[str, Any]
# What is computed, the inputs, the constants, and the nodes of each form in ONNX's text syntax.
Race = tuple[str, Arrays, Arrays, dict[str, str]]


def normal(*shape: int) -> Any:
    return np.random.default_rng(shape).normal(0, 0.05, shape).astype(np.float32)


def attention(batch: int, length: int, width: int, heads: int, masked: bool) -> Race:
    inputs = {"x": 20 * normal(batch, length, width)}
    if masked:
        inputs["mask"] = normal(1, 1, length, length)
    constants = {f"w{part}": normal(width, width) * (1 + i / 8) for i, part in enumerate("qkv")}
    constants |= {"w": normal(width, 3 * width), "bias": normal(3 * width)}
    mask = "mask" if masked else '""'
    multi_head = (
        f'y = com.microsoft.MultiHeadAttention<num_heads={heads}>(q, k, v, bias, "", {mask})'
    )
    forms = {
        "MultiHeadAttention": f"q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv) {multi_head}",
        "the same, packed": "all = MatMul(x, w) q, k, v = Split<axis=2, num_outputs=3>(all) "
        + multi_head,
        "Attention": f'y = com.microsoft.Attention<num_heads={heads}>(x, w, bias, "", "", {mask})',
    }
    return (
        f"{'Masked a' if masked else 'A'}ttention, {batch} x {length} x {width}",
        inputs,
        constants,
        forms,
    )


def races() -> Iterator[Race]:
    yield attention(128, 49, 96, 3, masked=True)
    yield attention(2, 128, 768, 12, masked=True)
    yield attention(1, 1024, 320, 8, masked=False)
    pair = {"x": normal(2, 128, 768), "skip": -(normal(2, 128, 768) ** 2)}
    gain = {"g": normal(768)}
    yield (
        "Skip and layer norm",
        pair,
        gain,
        {
            "Sum, LayerNormalization": "s = Sum(x, skip) y = LayerNormalization(s, g, g)",
            "SkipLayerNormalization": "y = com.microsoft.SkipLayerNormalization(x, skip, g, g)",
        },
    )
    yield (
        "Skip and RMS norm",
        pair,
        gain,
        {
            "Add, the norm": "s = Add(x, skip) y = SimplifiedLayerNormalization(s, g)",
            "SkipSimplifiedLayerNormalization": "y = com.microsoft."
            "SkipSimplifiedLayerNormalization(x, skip, g)",
        },
    )
    groups = {"g": normal(320), "column": normal(320, 1, 1), "each": normal(32)}
    groups |= {"grouped": np.array([2, 32, -1]), "shape": np.array([2, 320, 32, 32])}
    yield (
        "Group norm",
        {"x": normal(2, 320, 32, 32)},
        groups,
        {
            "InstanceNormalization": "r = Reshape(x, grouped) "
            "n = InstanceNormalization(r, each, each) "
            "s = Reshape(n, shape) t = Mul(s, column) y = Add(t, column)",
            "GroupNormalization": "y = GroupNormalization<num_groups=32>(x, g, g)",
        },
    )


def compiled(nodes: str, inputs: Arrays, constants: Arrays, threads: int) -> Callable[[], object]:
    signature = ", ".join(f"float{list(x.shape)} {name}" for name, x in inputs.items())
    header = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} g ({signature}) => (float[] y) {{ {nodes} }}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in constants.items())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return partial(session.run, None, inputs)


def table(threads: int) -> str:
    rows = []
    for name, inputs, constants, forms in races():
        calls = {form: compiled(nodes, inputs, constants, threads) for form, nodes in forms.items()}
        for form, seconds in interleaved_seconds(
            calls, 1, clock=clock_for(threads), typical=min
        ).items():
            rows.append([name, form, f"{seconds * 1e3:.2f}"])
    return markdown_table(["What", "Form", "ms"], rows, labels=2)
