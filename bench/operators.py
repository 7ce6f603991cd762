"""How many OpInfo operators onnxsmith and both torch.onnx.export modes get right.

All three get the same samples, and are judged by the comparison of tests/python/opinfo.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import multiprocessing
import random
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import onnx
import torch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "python"))

from opinfo import cache, capture, scope, survey, table
from opinfo.check import REFUSED, RIGHT, WRONG, check, judge


def peer_verdict(
    name: str, limit: int, opset: int, dynamo: bool, captured: cache.Capture, work: Path
) -> str:
    path = work / "peer.onnx"
    with capture.quiet(), contextlib.redirect_stdout(io.StringIO()):
        summaries = {sample.summary for sample in captured.samples}
        pairs = capture.runnable_samples(name, "float32", limit)
        pairs = [(call, sample) for call, sample in pairs if sample.summary in summaries]
        module = capture.Calls([call for call, _ in pairs]).eval()
        inputs = {f"x{i}": x for i, x in enumerate(x for _, s in pairs for x in s.inputs)}
        try:
            torch.onnx.export(
                module,
                module.examples(),
                path,
                input_names=list(inputs),
                opset_version=opset,
                dynamo=dynamo,
                external_data=False,
            )
        except Exception:
            return REFUSED
    model = onnx.load(path)
    if next(entry.version for entry in model.opset_import if not entry.domain) != opset:
        return REFUSED
    # Inputs that nothing reads may be left out, and those that change may get a suffix.
    fed = [inputs[port.name.split(".")[0].split("_")[0]] for port in model.graph.input]
    return judge(path, fed, [sample for _, sample in pairs]).verdict


def apart(*arguments: object) -> str:
    """A peer, or its file, may bring down the process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        try:
            return pool.submit(peer_verdict, *arguments).result()
        except BrokenProcessPool:
            return WRONG


def report(tallies: dict[str, Counter[str]], options: argparse.Namespace) -> str:
    which = f"a seeded random choice of {options.operators}" if options.operators else "all"
    lines = [
        f"`python bench/operators.py {' '.join(sys.argv[1:])}`",
        f"gives every exporter the same samples: up to {options.samples} in float32, at opset",
        f"{options.opset}, for {which} of the operators that count.",
        "",
        "| Exporter | Right | Refused | Wrong |",
        "|---|---|---|---|",
    ]
    for tool, tally in tallies.items():
        shares = (f"{tally[v]} ({tally[v] / tally.total():.0%})" for v in (RIGHT, REFUSED, WRONG))
        lines.append(f"| `{tool}` | {' | '.join(shares)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operators", type=int, help="a seeded random choice of so many")
    parser.add_argument("--samples", type=int, default=scope.default_limit("float32"))
    parser.add_argument("--opset", type=int, default=18)
    parser.add_argument("--write", action="store_true", help="update docs/operators.md")
    options = parser.parse_args()

    names = sorted(cache.operators())
    random.Random(0).shuffle(names)
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        # Loads the exporters once, instead of in each process that is forked.
        with capture.quiet():
            torch.onnx.export(torch.nn.ReLU().eval(), (torch.ones(1),), verbose=False)
        for name in names:
            if tallies["onnxsmith"].total() == options.operators:
                break
            captures = survey.captures(name, ["float32"], options.samples)
            if not survey.counts(name, captures):
                continue
            captured = captures["float32"]
            verdicts = {"onnxsmith": check(captured, options.opset, work).verdict}
            for dynamo in (True, False):
                verdict = apart(name, options.samples, options.opset, dynamo, captured, work)
                verdicts[f"torch.onnx.export(dynamo={dynamo})"] = verdict
            print(name, *verdicts.values(), file=sys.stderr, flush=True)
            for tool, verdict in verdicts.items():
                tallies[tool][verdict] += 1

    text = report(tallies, options)
    print(text)
    if options.write:
        table.write_comparison(text)


if __name__ == "__main__":
    main()
