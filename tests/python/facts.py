"""Holds what inference states against the tensors of a real run."""

import math
import re

import numpy as np
import onnx

from onnxsmith import _native

FUNCTIONS = {"floor": math.floor, "broadcast": lambda a, b: b if a == 1 else a}


def infer(model):
    return _native.inferred_facts(model.SerializeToString())


def contradictions(facts, tensors):
    """A symbol takes its value from the first place where it stands alone."""
    symbols = dict(FUNCTIONS)
    for name, (dtype, shape, contents) in facts.items():
        actual = tensors.get(name)
        if actual is None:
            continue
        for tensor in actual if isinstance(actual, list) else [actual]:
            # A symbol that is new in a sequence stands for any size of an element.
            scope = dict(symbols) if isinstance(actual, list) else symbols
            if dtype not in (0, onnx.helper.np_dtype_to_tensor_dtype(tensor.dtype)):
                yield f"{name} is {tensor.dtype}, not type {dtype}"
            if not agree(shape, tensor.shape, scope):
                yield f"{name} has the shape {tensor.shape}, not {shape}"
            elif contents and not agree(contents, np.ravel(tensor).tolist(), scope):
                yield f"{name} holds {tensor}, not {contents}"


def agree(claims, numbers, symbols):
    if claims is None:
        return True
    if len(claims) != len(numbers):
        return False
    for (formula, lowest, highest), number in zip(claims, numbers, strict=True):
        if formula.isidentifier():
            symbols.setdefault(formula, int(number))
        known = all(symbol in symbols for symbol in re.findall(r"s\d+", formula))
        if not lowest <= number <= highest or (known and eval(formula, {}, symbols) != number):
            return False
    return True
