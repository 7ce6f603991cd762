"""Checks the chosen operators, and prints what is not right and the shares."""

import argparse
import fnmatch
import sys
import tempfile
from collections import Counter
from pathlib import Path

from . import cache, survey
from .check import REFUSED, WRONG, worst


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m opinfo", description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="such as add or 'nn.functional.*'")
    parser.add_argument("--dtype", nargs="+", default=cache.DTYPES, choices=cache.DTYPES)
    parser.add_argument("--opset", nargs="+", default=[18, 11], type=int)
    parser.add_argument("--samples", type=int, help="at most so many of each type; 0 for all")
    parser.add_argument("--no-optimize", action="store_true")
    parser.add_argument("--keep", type=Path, help="a folder for the last program and file")
    return parser.parse_args()


def run(options, worker: survey.Worker) -> int:
    tallies = {opset: Counter() for opset in options.opset}
    any_wrong = False
    for name in cache.operators():
        if not any(fnmatch.fnmatchcase(name, pattern) for pattern in options.names):
            continue
        captures = survey.captures(name, options.dtype, options.samples)
        outcomes = {
            (dtype, opset): worker.check(capture, opset)
            for dtype, capture in captures.items()
            for opset in options.opset
        }
        for verdict in (REFUSED, WRONG):
            if cases := [case for case, outcome in outcomes.items() if outcome.verdict == verdict]:
                any_wrong |= verdict == WRONG
                print(verdict.upper(), name, *(f"{dtype}@{opset}" for dtype, opset in cases))
                print("   ", outcomes[cases[0]].detail, flush=True)
        if survey.counts(name, captures):
            for opset, tally in tallies.items():
                tally[worst([outcomes[dtype, opset] for dtype in captures]).verdict] += 1
    for opset, tally in tallies.items():
        shares = (f"{n} {verdict} ({n / tally.total():.1%})" for verdict, n in tally.most_common())
        print(f"opset {opset}, of {tally.total()} operators that count:", ", ".join(shares))
    return int(any_wrong)


if __name__ == "__main__":
    options = parse_arguments()
    with tempfile.TemporaryDirectory() as work:
        sys.exit(run(options, survey.Worker(options.keep or Path(work), not options.no_optimize)))
