"""Writes docs/operators.md: `python -m opinfo.table`. The tests hold us to what it lists."""

import re
import sys
import tempfile
from collections import Counter
from importlib.metadata import version
from pathlib import Path

from . import cache, scope, survey
from .check import REFUSED, RIGHT, WRONG, Outcome, worst

PAGE = Path(__file__).parents[3] / "docs" / "operators.md"
REPORTED_OPSETS = (18, 11)
OPSETS = range(10, 24)
_COMPARISON_TITLE = "## Compared with torch.onnx.export"
_COMPARISON = re.compile(rf"{_COMPARISON_TITLE}\n.*?(?=^## )", re.DOTALL | re.MULTILINE)
_ROW = re.compile(r"\| `(?P<name>[^`]+)` \| (?P<opset>\d+) \|")

_HEAD = """\
# PyTorch operators

These results come from the samples of PyTorch's OpInfo database, in float32, int64, bool and
float16: up to {many} of each operator in float32, and {few} in each other type. Each sample is
captured with `torch.export`, exported, checked with ONNX's checker, run in ONNX Runtime, and
compared with eager PyTorch. An operator is *right* if all its samples are, and *refused* if
`export` raises an error for any. A file that gives another result or does not run is *wrong*.

The shares count the {total} deterministic, real-valued operators that `torch.export` captures,
without matrix factorizations, solvers and special functions (Bessel, gamma, orthogonal
polynomials). The captures are read from `.pt2` files, so PyTorch decomposes nothing.

| Opset | Right | Refused | Wrong |
|---|---|---|---|
{shares}

`PYTHONPATH=tests/python python -m opinfo.table` writes this page; it ran with torch {torch} and
onnxruntime {onnxruntime}. `python -m opinfo NAME ...` checks single operators.

{comparison}## Refused

Operators that count and have a sample that no opset takes, with the first cause.

| Operator | Cause |
|---|---|
{refused}

## Supported

Names are OpInfo's. Complex results are compared as pairs of reals.

| Operator | Lowest opset |
|---|---|
{supported}
"""


def lowest_opsets() -> dict[str, int]:
    """The supported operators that the page lists."""
    return {row["name"]: int(row["opset"]) for row in _ROW.finditer(PAGE.read_text())}


def write_comparison(text: str) -> None:
    """Replaces the section that `bench/operators.py` measures."""
    section = f"{_COMPARISON_TITLE}\n\n{text}\n\n"
    PAGE.write_text(_COMPARISON.sub(lambda _: section, PAGE.read_text()))


def _comparison() -> str:
    found = _COMPARISON.search(PAGE.read_text()) if PAGE.exists() else None
    return found[0] if found else f"{_COMPARISON_TITLE}\n\n"


def _cause(outcome: Outcome) -> str:
    """Without the source line and the sample."""
    if "no ONNX form:" in outcome.detail:
        return "it has no lowering"
    return outcome.detail.splitlines()[0].rpartition("): ")[2].replace("|", "\\|")


def _measure(worker, captures) -> tuple[dict[int, Outcome], int | None]:
    """The outcomes at the opsets that were tried, and the lowest one that is right."""
    outcomes = {}

    def is_right(opset):
        if opset not in outcomes:
            outcomes[opset] = worst([worker.check(c, opset) for c in captures.values()])
        return outcomes[opset].verdict == RIGHT

    reported = [is_right(opset) for opset in REPORTED_OPSETS]
    if not any(reported) and not is_right(OPSETS[-1]):
        return outcomes, None
    return outcomes, next(opset for opset in OPSETS if is_right(opset))


def write(worker: survey.Worker) -> int:
    tallies = {opset: Counter() for opset in REPORTED_OPSETS}
    supported, refused, wrong = [], [], 0
    for name in sorted(cache.operators(), key=str.lower):
        captures = survey.captures(name)
        if not captures:
            continue
        outcomes, lowest = _measure(worker, captures)
        for opset, outcome in outcomes.items():
            if outcome.verdict == WRONG:
                wrong += 1
                print(f"WRONG {name} at opset {opset}\n    {outcome.detail}", flush=True)
        if lowest:
            supported.append(f"| `{name}` | {lowest} |")
        if survey.counts(name, captures):
            for opset, tally in tallies.items():
                tally[outcomes[opset].verdict] += 1
            if not lowest:
                refused.append(f"| `{name}` | {_cause(outcomes[OPSETS[-1]])} |")

    def shares(opset, tally):
        cells = (f"{tally[v]} ({tally[v] / tally.total():.1%})" for v in (RIGHT, REFUSED, WRONG))
        return f"| {opset} | {' | '.join(cells)} |"

    PAGE.parent.mkdir(exist_ok=True)
    PAGE.write_text(
        _HEAD.format(
            many=scope.default_limit("float32"),
            few=scope.default_limit("int64"),
            total=tallies[REPORTED_OPSETS[0]].total(),
            shares="\n".join(shares(*item) for item in tallies.items()),
            torch=version("torch"),
            onnxruntime=version("onnxruntime"),
            comparison=_comparison(),
            refused="\n".join(refused),
            supported="\n".join(supported),
        )
    )
    return int(wrong > 0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        sys.exit(write(survey.Worker(Path(work))))
