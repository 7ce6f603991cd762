"""On random graphs, inference states only what is true, and `optimize` changes no result."""

import onnx
import pytest
from random_graphs import arithmetic, generate
from random_graphs.check import Invalid, Isolated, check_inference, check_optimizer, shrink

PIECE = 1000


def assert_holds(check, first_seed, count, favoured=None):
    """For `count` valid graphs."""
    seed = first_seed
    for _ in range(count):
        while True:
            sample = generate(seed, favoured)
            seed += 1
            assert seed - first_seed < 1.2 * count, "too many of the graphs are not valid"
            try:
                finding = check(sample)
                break
            except Invalid:
                continue
        if finding:
            sample, finding = shrink(sample, check)
            text = onnx.printer.to_text(sample.model)
            pytest.fail(f"seed {seed - 1}: {finding.kind}: {finding.detail}\n{text}")


def test_inference():
    with Isolated(check_inference) as check:
        assert_holds(check, 0, 300)


def test_optimize(tmp_path):
    with Isolated(check_optimizer, tmp_path / "optimized.onnx") as check:
        assert_holds(check, 0, 300)


def test_less_arithmetic(tmp_path):
    with Isolated(check_optimizer, tmp_path / "optimized.onnx") as check:
        assert_holds(check, 0, 300, arithmetic.STEPS)
        assert set(check.fired) >= arithmetic.RULES


@pytest.mark.parametrize("seed", [2452, 8303, 12262, 14754, 22646, 30577, 36240, 38220, 40787])
def test_graphs_that_showed_a_fault(seed, tmp_path):
    assert check_optimizer(generate(seed), tmp_path / "optimized.onnx") is None


@pytest.mark.sweep
@pytest.mark.parametrize("piece", range(1, 21))
def test_optimize_sweep(piece, tmp_path):
    with Isolated(check_optimizer, tmp_path / "optimized.onnx") as check:
        assert_holds(check, 2 * PIECE * piece, PIECE)


@pytest.mark.sweep
def test_inference_sweep():
    with Isolated(check_inference) as check:
        assert_holds(check, PIECE, 4 * PIECE)


@pytest.mark.sweep
@pytest.mark.parametrize("piece", range(1, 4))
def test_less_arithmetic_sweep(piece, tmp_path):
    with Isolated(check_optimizer, tmp_path / "optimized.onnx") as check:
        assert_holds(check, 2 * PIECE * piece, PIECE, arithmetic.STEPS)
