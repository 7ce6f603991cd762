"""What must hold for every random graph, and the search for a small one for which it does not."""

import contextlib
import copy
import multiprocessing
from collections import Counter
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from dataclasses import dataclass, replace

import facts
import numpy as np
import onnx
from reference import RUNTIME_ERRORS, load

import onnxsmith

from .graph import Sample, describe_rank

CHECKER_ERRORS = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError)

FIRED = Counter()  # rules, in this process


class Invalid(Exception):
    """The generator made a graph that ONNX's checker or ONNX Runtime does not take."""


@dataclass
class Finding:
    kind: str
    detail: str


def reference_runs(model, runs):
    """Sizes, feeds and outputs of the runs in which the model works."""
    try:
        onnx.checker.check_model(model, full_check=True)
        session = load(model)
    except (*CHECKER_ERRORS, *RUNTIME_ERRORS) as error:
        raise Invalid from error
    done = []
    for sizes, feeds in runs:
        given = {value.name: feeds[value.name] for value in model.graph.input}
        with contextlib.suppress(*RUNTIME_ERRORS):
            done.append((sizes, given, session.run(None, given)))
    if not done:
        raise Invalid
    return done


def check_original(sample):
    reference_runs(sample.model, sample.runs)


def check_inference(sample):
    model = copy.deepcopy(sample.model)
    declared = {value.name for value in model.graph.output}
    names = [name for node in model.graph.node for name in node.output if name not in declared]
    runs = reference_runs(model, sample.runs)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = load(model)
    names = [value.name for value in model.graph.output]
    inferred = facts.infer(model)
    for sizes, feeds, _ in runs:
        tensors = dict(zip(names, session.run(None, feeds), strict=True)) | feeds
        for contradiction in facts.contradictions(inferred, tensors):
            return Finding("false fact", f"{contradiction} at {sizes}")
    return None


def difference(expected, actual, exact):
    if (expected.dtype, expected.shape) != (actual.dtype, actual.shape):
        return f"is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
    if exact or expected.dtype.kind != "f":
        same = np.array_equal(expected, actual, equal_nan=expected.dtype.kind == "f")
    else:
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        same = np.allclose(actual, expected, rtol=0, atol=1e-4 * scale, equal_nan=True)
    return None if same else f"holds {actual.ravel()[:6]}, not {expected.ravel()[:6]}"


def is_defined_for(model, feeds):
    """ONNX Runtime concatenates empty tensors of shapes that do not fit, and may return garbage."""
    joins = [node for node in model.graph.node if node.op_type == "Concat"]
    probed = copy.deepcopy(model)
    del probed.graph.output[:]
    names = sorted({name for node in joins for name in node.input})
    probed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    parts = dict(zip(names, load(probed).run(None, feeds), strict=True)) if joins else {}

    def fits(join):
        axis = join.attribute[0].i
        return len({tuple(np.delete(parts[name].shape, axis)) for name in join.input}) == 1

    return all(map(fits, joins))


def may_be_an_idle_scan(model, expected, actual):
    """Of a Loop that never runs, ONNX Runtime takes the scan outputs' sizes from its inference."""
    has_loop = any(node.op_type == "Loop" for node in model.graph.node)
    alike = (expected.dtype, expected.ndim) == (actual.dtype, actual.ndim)
    return has_loop and alike and expected.shape[:1] == actual.shape[:1] == (0,)


def without_annotations(serialized):
    """The shapes noted for inner values may rest on nodes that the first pass removes."""
    model = onnx.load_from_string(serialized)
    graphs = [model.graph]
    for graph in graphs:
        del graph.value_info[:]
        graph.initializer.sort(key=lambda tensor: tensor.name)  # Their order means nothing.
        graphs += [a.g for node in graph.node for a in node.attribute if a.HasField("g")]
    return model


def check_optimizer(sample, path):
    """Leaves the optimized model at `path`."""
    model = sample.model
    runs = reference_runs(model, sample.runs)
    try:
        result = onnxsmith.optimize(model, path, verify=False, quiet=True)
    except onnxsmith.Error as error:
        return Finding("refused", str(error))
    FIRED.update(result.rules)
    optimized = path.read_bytes()
    try:
        onnx.checker.check_model(optimized, full_check=True)
        session = load(optimized)
    except (*CHECKER_ERRORS, *RUNTIME_ERRORS) as error:
        return Finding("does not load", str(error))

    for sizes, feeds, expected in runs:
        try:
            actual = session.run([value.name for value in model.graph.output], feeds)
        except RUNTIME_ERRORS as error:
            # As docs/fusion.md says, ONNX Runtime's Attention rejects an empty input.
            if "fuse_attention" in result.rules and any(x.size == 0 for x in feeds.values()):
                continue
            return Finding("does not run", f"at {sizes}: {error}")
        for output, a, b in zip(model.graph.output, expected, actual, strict=True):
            text = difference(a, b, sample.values[output.name].exact)
            if text and is_defined_for(model, feeds) and not may_be_an_idle_scan(model, a, b):
                return Finding(
                    "wrong result", f"{output.name} {text} at {sizes} {dict(result.rules)}"
                )

    again = path.with_suffix(".again.onnx")
    result = onnxsmith.optimize(optimized, again, verify=False, quiet=True)
    if without_annotations(again.read_bytes()) != without_annotations(optimized):
        return Finding("changes again", str(dict(result.rules)))
    return None


def counting_rules(check, *arguments):
    FIRED.clear()
    return check(*arguments), FIRED


class Isolated:
    """A check that runs in another process: ONNX Runtime crashes on some empty tensors."""

    def __init__(self, check, *arguments):
        self.check, self.arguments = check, arguments
        self.fired = Counter()
        self.worker = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.worker:
            self.worker.shutdown()

    def run(self, *call):
        if self.worker is None:
            self.worker = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            finding, fired = self.worker.submit(counting_rules, *call).result()
        except BrokenProcessPool:
            self.worker = None
            return Finding("crash", "the process died")
        self.fired.update(fired)
        return finding

    def __call__(self, sample):
        finding = self.run(self.check, sample, *self.arguments)
        if finding and finding.kind == "crash" and self.run(check_original, sample):
            raise Invalid
        return finding


def reads(node):
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from reads(inner)


def keep(repeated, predicate):
    for index in reversed(range(len(repeated))):
        if not predicate(repeated[index]):
            del repeated[index]


def pruned(model):
    graph = model.graph
    needed = {value.name for value in graph.output}
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(reads(node))
    keep(graph.node, lambda node: needed.intersection(node.output))
    keep(graph.initializer, lambda tensor: tensor.name in needed)
    if not any(node.domain or any(a.g.node for a in node.attribute) for node in graph.node):
        del model.functions[:]
    keep(graph.input, lambda value: value.name in needed)
    return model


def rename_reads(nodes, old, new):
    for node in nodes:
        node.input[:] = [new if name == old else name for name in node.input]
        for attribute in node.attribute:
            rename_reads(attribute.g.node, old, new)


def smaller(sample):
    """Models with one value as their only output, or with a node bypassed."""
    model = sample.model
    yield pruned(copy.deepcopy(model))
    for node in model.graph.node:
        if node.output[0] in sample.values:
            candidate = copy.deepcopy(model)
            del candidate.graph.output[:]
            candidate.graph.output.append(describe_rank(sample.values[node.output[0]]))
            yield pruned(candidate)
    for index in range(len(model.graph.output)):
        candidate = copy.deepcopy(model)
        del candidate.graph.output[index]
        if candidate.graph.output:
            yield pruned(candidate)
    for node in model.graph.node:
        for source in node.input[:2]:
            candidate = copy.deepcopy(model)
            rename_reads(candidate.graph.node, node.output[0], source)
            yield pruned(candidate)


def shrink(sample, check):
    """The smallest sample found that fails `check` in the same way, and its finding."""
    finding = check(sample)
    # Once a node is bypassed, what was exact need not be.
    rounded = {name: replace(value, exact=False) for name, value in sample.values.items()}
    while True:
        for model in smaller(sample):
            if len(model.graph.node) >= len(sample.model.graph.node):
                continue
            candidate = Sample(model, sample.runs, rounded)
            with contextlib.suppress(Invalid):
                found = check(candidate)
                if found and found.kind == finding.kind:
                    sample, finding = candidate, found
                    break
        else:
            return sample, finding
