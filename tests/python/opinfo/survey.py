"""Checks whole operators: every type, at several opsets."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from . import cache, scope
from .check import WRONG, Outcome, check


def captures(name: str, dtypes=cache.DTYPES, limit: int | None = None) -> dict[str, cache.Capture]:
    """By type, for the types in which `torch.export` captures a sample."""
    found = {
        dtype: cache.load(name, dtype, scope.default_limit(dtype) if limit is None else limit)
        for dtype in cache.operators()[name]
        if dtype in dtypes
    }
    return {dtype: capture for dtype, capture in found.items() if capture.samples}


def counts(name: str, by_type: dict[str, cache.Capture]) -> bool:
    is_real = not any(capture.is_complex for capture in by_type.values())
    return bool(by_type) and is_real and scope.counts(name)


class Worker:
    """Checks in another process, so that a crash is one more outcome."""

    def __init__(self, work: Path, optimize: bool = True):
        self.work, self.optimize, self.pool = work, optimize, None

    def check(self, capture: cache.Capture, opset: int) -> Outcome:
        self.pool = self.pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self.pool.submit(check, capture, opset, self.work, self.optimize).result()
        except BrokenProcessPool:
            self.pool = None
            return Outcome(WRONG, "the process crashed")
        except Exception as error:
            return Outcome(WRONG, f"raised {error!r}")
