"""Exports a capture, runs the file in ONNX Runtime, and compares it with PyTorch's results."""

import json
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import onnxsmith

from .cache import Capture, Sample

RIGHT, REFUSED, WRONG = "right", "refused", "wrong"
# Relative to each element, and to the typical element or 1, whichever is larger.
TOLERANCES = {"float16": (4e-3, 4e-3), "float32": (1e-4, 1e-5), "float64": (1e-7, 1e-7)}


@dataclass
class Outcome:
    """`WRONG` includes a file that is not valid or does not run."""

    verdict: str
    detail: str = ""


def worst(outcomes: list[Outcome]) -> Outcome:
    return max(outcomes, key=lambda outcome: (RIGHT, REFUSED, WRONG).index(outcome.verdict))


def difference(actual, expected, rounding=0.0, coarsest="float64", typical=None) -> str | None:
    """Results are held to the precision of their own type, or of `coarsest` if that is less."""
    if actual.dtype != expected.dtype or actual.shape != expected.shape:
        return f"{actual.dtype}{actual.shape} instead of {expected.dtype}{expected.shape}"
    close = actual == expected
    if expected.dtype.kind == "f":
        relative, floor = max(TOLERANCES[expected.dtype.name], TOLERANCES[coarsest])
        size = np.abs(expected.astype(np.float64))
        finite = np.isfinite(size)
        if typical is None:
            typical = max(np.median(size[finite]), 1) if finite.any() else 1
        with np.errstate(invalid="ignore"):
            error = np.abs(actual.astype(np.float64) - expected)
        close |= finite & (error <= relative * size + floor * typical + 2 * rounding)
        close |= np.isnan(actual) & np.isnan(expected)
    if close.all():
        return None
    where = tuple(int(i) for i in np.argwhere(~close)[0])
    wrong = f"{np.sum(~close)} of {close.size} differ"
    return f"{actual[where]} instead of {expected[where]} at {where}; {wrong}"


def run_file(path: Path, inputs: list[np.ndarray]) -> list[np.ndarray]:
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(path, options)
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def judge(path: Path, inputs: list[np.ndarray], samples: list[Sample]) -> Outcome:
    try:
        results = run_file(path, inputs)
    except Exception as error:
        return Outcome(WRONG, f"does not run: {error}\n    {samples[0].summary}")
    # New values of changed inputs may follow the results.
    if len(results) < sum(len(sample.outputs) for sample in samples):
        return Outcome(WRONG, f"has only {len(results)} outputs")
    remaining = iter(results)
    for sample in samples:
        floats = [x.dtype.name for x in sample.inputs if x.dtype.kind == "f"]
        coarsest = min(floats, default="float32")
        for i, expected in enumerate(sample.outputs):
            if fault := difference(next(remaining), expected, sample.rounding[i], coarsest):
                return Outcome(WRONG, f"output {i}: {fault}\n    {sample.summary}")
    return Outcome(RIGHT)


def _isolate(capture: Capture, index: int, path: Path) -> Path:
    """The program with only the calls and results of one sample."""
    first = sum(len(sample.outputs) for sample in capture.samples[:index])
    kept = slice(first, first + len(capture.samples[index].outputs))
    with zipfile.ZipFile(capture.program) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            data = source.read(name)
            if name.endswith("models/model.json"):
                model = json.loads(data)
                graph, signature = (model["graph_module"][key] for key in ("graph", "signature"))
                graph["nodes"] = [n for n in graph["nodes"] if _sample_of(n) in (index, None)]
                graph["outputs"] = graph["outputs"][kept]
                signature["output_specs"] = signature["output_specs"][kept]
                data = json.dumps(model)
            target.writestr(name, data)
    return path


def _sample_of(node) -> int | None:
    found = re.search(r"calls\.(\d+)", node["metadata"].get("nn_module_stack", ""))
    return int(found[1]) if found else None


def check(capture: Capture, opset: int, work: Path, optimize: bool = True) -> Outcome:
    """The worst outcome of any sample. The last file that was tried stays in `work`."""
    inputs = [x for sample in capture.samples for x in sample.inputs]
    path = work / "model.onnx"

    def attempt(program, samples):
        try:
            onnxsmith.export(
                program,
                None,
                path,
                opset_version=opset,
                optimize=optimize,
                verify=False,
                quiet=True,
            )
        except onnxsmith.Error as error:
            return Outcome(REFUSED, f"{error}\n    {samples[0].summary}")
        return judge(path, inputs, samples)

    together = attempt(capture.program, capture.samples)
    if together.verdict == RIGHT or len(capture.samples) == 1:
        return together
    # A refusal of one sample must not hide a wrong result of another.
    outcomes = []
    for index, sample in enumerate(capture.samples):
        outcomes.append(attempt(_isolate(capture, index, work / "sample.pt2"), [sample]))
        if outcomes[-1].verdict == WRONG:
            break
    return worst([*outcomes, together])
