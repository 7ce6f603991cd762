"""Runs OpInfo samples in eager PyTorch, and captures those of one operator in one program."""

import contextlib
import io
import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch.testing._internal import common_methods_invocations as database
from torch.utils import _pytree as pytree

from . import cache

LARGEST_SAMPLE = 200_000
WIDER = {torch.float16: torch.float32, torch.float32: torch.float64}
# Which of several equal elements these point to is not specified, unless a sort is stable. Each
# has the position of its argument `dim`.
BREAKS_TIES_FREELY = {"topk": 2, "kthvalue": 2, "mode": 1, "sort": 1, "argsort": 1}

# The database hides random draws behind a fixed seed. Without it, they show in the generator.
database.wrapper_set_seed = lambda function, *args, **kwargs: function(*args, **kwargs)
OPERATORS = {operator.full_name: operator for operator in database.op_db}


def operators() -> dict[str, list[str]]:
    return {
        name: [d for d in cache.DTYPES if getattr(torch, d) in operator.supported_dtypes("cpu")]
        for name, operator in OPERATORS.items()
        if not operator.has_nondeterministic_output and "empty" not in name
    }


class Call(torch.nn.Module):
    """One sample, as a function of its tensors that gives a list of real tensors."""

    def __init__(self, operator, sample):
        super().__init__()
        leaves, layout = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
        places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
        self.name, self.is_complex = operator.name, False
        self.options = sample.kwargs
        self.summary = " ".join(sample.summary().split())
        self.examples = lambda: [leaves[i].detach().contiguous().clone() for i in places]

        def call(tensors):
            given = dict(zip(places, tensors, strict=True))
            filled = [given.get(i, leaf) for i, leaf in enumerate(leaves)]
            args, kwargs = pytree.tree_unflatten(filled, layout)
            return operator.op(*args, **kwargs), args

        self.call = call

    def forward(self, *tensors):
        result, args = self.call(tensors)
        if self.name in BREAKS_TIES_FREELY and args[0].ndim > 0 and not self.options.get("stable"):
            source, place = args[0], BREAKS_TIES_FREELY[self.name]
            axis = args[place] if len(args) > place else self.options.get("dim", -1)
            *values, indices = result if isinstance(result, tuple) else [result]
            indices = indices if indices.ndim == source.ndim else indices.unsqueeze(axis)
            result = *values, source.gather(axis, indices)
        if isinstance(result, torch.Size):
            result = tuple(result)
        return [self.as_real(leaf) for leaf in pytree.tree_leaves(result) if leaf is not None]

    def as_real(self, value):
        if not isinstance(value, torch.Tensor):
            return torch.full((), value)
        if value.is_complex():
            self.is_complex = True
            return torch.view_as_real(value.resolve_conj())
        return value.float() if value.dtype == torch.bfloat16 else value


class Calls(torch.nn.Module):
    def __init__(self, calls):
        super().__init__()
        self.calls = torch.nn.ModuleList(calls)

    def forward(self, groups):
        return [call(*tensors) for call, tensors in zip(self.calls, groups, strict=True)]

    def examples(self):
        return ([call.examples() for call in self.calls],)


def _rounding(call, outputs):
    try:
        wide = call(*(x.to(WIDER.get(x.dtype, x.dtype)) for x in call.examples()))
        distances = [(w.double() - o.double()).abs() for w, o in zip(wide, outputs, strict=True)]
        return [distance.nan_to_num(0, 0, 0).numpy() for distance in distances]
    except Exception:
        return [np.zeros(()) for _ in outputs]


def _run(call) -> cache.Sample | None:
    """Nothing if the sample is random, is not made of dense real tensors, or fails in PyTorch."""
    try:
        inputs = call.examples()
        if any(x.is_complex() for x in inputs) or sum(x.numel() for x in inputs) > LARGEST_SAMPLE:
            return None
        state = torch.get_rng_state()
        outputs = [output.detach() for output in call(*call.examples())]
        if not outputs or not torch.equal(state, torch.get_rng_state()):
            return None
        arrays = [[x.numpy() for x in tensors] for tensors in (inputs, outputs)]
    except Exception:
        return None
    return cache.Sample(call.summary, *arrays, _rounding(call, outputs))


def _export(calls):
    module = Calls(calls)
    try:
        program = torch.export.export(module, module.examples())
        program.example_inputs = None
        archive = io.BytesIO()
        torch.export.save(program, archive)
    except Exception:
        return None
    return archive.getvalue()


def runnable_samples(name: str, dtype: str, limit: int) -> list[tuple[Call, cache.Sample]]:
    operator = OPERATORS[name]
    try:
        samples = list(operator.sample_inputs("cpu", getattr(torch, dtype)))
    except Exception:  # Some generators need a GPU.
        return []
    if 0 < limit < len(samples):
        # At random, as a fixed stride would keep meeting the same value of an inner loop.
        chosen = np.random.default_rng(0).choice(len(samples), limit, replace=False)
        samples = [samples[i] for i in sorted(chosen)]
    calls = [Call(operator, sample) for sample in samples]
    return [(call, result) for call in calls if (result := _run(call))]


@contextlib.contextmanager
def quiet():
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)


def capture(name: str, dtype: str, limit: int, program: Path) -> cache.Capture:
    """Keeps the samples that `torch.export` captures."""
    with quiet():
        pairs = runnable_samples(name, dtype, limit)
        archive = _export([call for call, _ in pairs]) if pairs else None
        if archive is None:
            pairs = [pair for pair in pairs if _export([pair[0]])]
            archive = _export([call for call, _ in pairs]) if pairs else None
    if archive is None:
        return cache.Capture(program, [], False)
    cache.write_whole(program, lambda partial: partial.write_bytes(archive))
    is_complex = any(call.is_complex for call, _ in pairs)
    return cache.Capture(program, [sample for _, sample in pairs], is_complex)
