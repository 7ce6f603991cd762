"""Compares compiled functions with eager ones, and sees what PyTorch still computes."""

import warnings

import torch
from matching import assert_close, copies
from torch.utils import _pytree as pytree

# What the backend itself does around a session, and views.
_BOOKKEEPING = {
    *("_assert_scalar", "cat", "clone", "contiguous", "copy_", "empty_permuted", "equal", "item"),
    *("detach", "permute", "resolve_neg", "select", "slice", "split", "transpose", "view"),
    *("_local_scalar_dense", "empty", "lift_fresh", "to"),
}


def compiled(function, dynamic=None, **options):
    return torch.compile(function, backend="onnxsmith", dynamic=dynamic, options=options)


def computed_in_pytorch(function, *inputs):
    """The names of the operators, and the results."""
    with torch.autograd.profiler.profile(use_kineto=False) as profile:
        results = function(*inputs)
    calls = [event for event in profile.function_events if "::" in event.name]
    names = {call.name for call in calls if call.cpu_parent not in calls}
    return {name.removeprefix("aten::") for name in names} - _BOOKKEEPING, results


def assert_same(actual, expected):
    def tensors(tree):
        return [torch.as_tensor(x).detach() for x in pytree.tree_leaves(tree) if x is not None]

    assert_close(tensors(actual), tensors(expected))


def check(function, *input_sets, left=(), **options):
    """Results and inputs end as in eager mode, and only `left` ran in PyTorch. Gives warnings."""
    ours = compiled(function, **options)
    with torch.no_grad(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for inputs in input_sets:
            wanted, given = copies(inputs), copies(inputs)
            expected = function(*wanted)
            assert_same(ours(*copies(inputs)), expected)
            operators, actual = computed_in_pytorch(ours, *given)
            assert_same((actual, given), (expected, wanted))
            assert operators == set(left), (operators, [str(w.message) for w in caught])
    texts = [str(w.message) for w in caught if str(w.message).startswith("onnxsmith")]
    assert len(texts) == bool(left), texts
    return texts
