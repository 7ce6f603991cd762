"""PyTorch's OpInfo samples: no file is wrong, and what docs/operators.md lists is not refused."""

import numpy as np
import pytest
from opinfo import cache, survey
from opinfo.check import RIGHT, WRONG, check, difference
from opinfo.table import REPORTED_OPSETS, lowest_opsets

LOWEST_OPSETS = lowest_opsets()
# Every so-manieth supported operator runs by default.
STRIDE = 40


def faults(name, limit, work):
    for dtype, capture in survey.captures(name, limit=limit).items():
        for opset in REPORTED_OPSETS:
            outcome = check(capture, opset, work)
            is_promised = opset >= LOWEST_OPSETS.get(name, opset + 1) and limit is None
            if outcome.verdict == WRONG or (is_promised and outcome.verdict != RIGHT):
                yield f"{name} in {dtype} at opset {opset} is {outcome.verdict}: {outcome.detail}"


@pytest.mark.parametrize("name", list(LOWEST_OPSETS)[::STRIDE])
def test_some_operators(name, tmp_path):
    assert survey.captures(name)
    assert list(faults(name, None, tmp_path)) == []


@pytest.mark.sweep
@pytest.mark.parametrize("limit", [None, 0], ids=["the page's samples", "all samples"])
def test_all_operators(limit, tmp_path):
    assert [fault for name in cache.operators() for fault in faults(name, limit, tmp_path)] == []


def test_a_wrong_result_is_noticed(tmp_path):
    capture = survey.captures("add")["float32"]
    capture.samples[1].outputs[0] = capture.samples[1].outputs[0] + np.float32(0.01)
    assert check(capture, 18, tmp_path).verdict == WRONG


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (np.array([np.nan]), np.array([1.0])),
        (np.array([1.0]), np.array([np.nan])),
        (np.array([1e308]), np.array([np.inf])),
        (np.array([2**60]), np.array([2**60 + 1])),
        (np.array([1.0]), np.array(1.0)),
        (np.array([1.0]), np.array([1])),
    ],
)
def test_what_counts_as_a_difference(actual, expected):
    assert difference(actual, expected)
    assert not difference(expected, expected)
