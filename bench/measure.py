"""What the benchmarks share: timing processes and calls, reading memory, and tables."""

from __future__ import annotations

import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

# A child's peak memory starts at its parent's, so a bare interpreter starts it in our place.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ)
_, status, usage = os.wait4(child, 0)
print(f"\\n{time.perf_counter() - start} {usage.ru_maxrss} {os.waitstatus_to_exitcode(status)}")
"""


class ProcessError(Exception):
    """A measured process failed. The message is the last line that it wrote."""


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_bytes: int
    stdout: str


def run_process(command: Sequence[str | Path]) -> Usage:
    """Runs a command, and measures its wall time and peak resident memory."""
    launch = [sys.executable, "-I", "-S", "-c", _LAUNCHER, *map(str, command)]
    done = subprocess.run(launch, capture_output=True, text=True, errors="replace", check=False)
    stdout, _, figures = done.stdout.rstrip().rpartition("\n")
    if done.returncode != 0 or figures.split()[2] != "0":
        lines = done.stderr.strip().splitlines()
        raise ProcessError(lines[-1] if lines else f"exit status {figures.split()[2]}")
    seconds, peak, _ = figures.split()
    return Usage(float(seconds), int(peak) * 1024, stdout)


def resident_bytes(field: str = "VmRSS") -> int:
    """Of this process. "VmHWM" is the peak since `restart_peak`."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition(f"{field}:")[2].split()[0])


def restart_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def interleaved_seconds(
    calls: Mapping[str, Callable[[], object]],
    budget: float,
    least_rounds: int = 5,
    clock: Callable[[], float] = time.perf_counter,
    typical: Callable[[list[float]], float] = statistics.median,
) -> dict[str, float]:
    """The median time of each call. They take turns, so that a drifting machine slows all alike."""
    for call in calls.values():
        call()
    names = list(calls)
    samples: dict[str, list[float]] = {name: [] for name in names}
    deadline = time.perf_counter() + budget
    rounds = 0
    while rounds < least_rounds or time.perf_counter() < deadline:
        first = rounds % len(names)
        for name in names[first:] + names[:first]:
            start = clock()
            calls[name]()
            samples[name].append(clock() - start)
        rounds += 1
    return {name: typical(times) for name, times in samples.items()}


def clock_for(threads: int) -> Callable[[], float]:
    """Work on one thread is timed by that thread's processor time, which leaves out other load."""
    return time.thread_time if threads == 1 else time.perf_counter


def geometric_mean(values: Iterable[float]) -> float | None:
    """Nothing for no values."""
    numbers = list(values)
    return statistics.geometric_mean(numbers) if numbers else None


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> str:
    """The first `labels` columns are aligned left, and the others right."""
    body = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*body, strict=True)]
    rule = ["-" * (width - 1) + ("-" if i < labels else ":") for i, width in enumerate(widths)]

    def line(cells: Sequence[str]) -> str:
        aligned = (
            cell.ljust(width) if i < labels else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(cells, widths, strict=True))
        )
        return f"| {' | '.join(aligned)} |"

    return "\n".join(map(line, [header, rule, *body[1:]]))


def describe_machine() -> str:
    """The processor and the number of cores, for the line above a table."""
    processor = platform.processor() or platform.machine()
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else ():
        if line.startswith("model name"):
            processor = line.partition(":")[2].strip()
    return f"{processor}, {os.cpu_count()} cores"
