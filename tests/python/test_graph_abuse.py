"""No use of the graph API ends the interpreter or leaves a graph out of order."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("first", "count"), [(0, 150), pytest.param(150, 2000, marks=pytest.mark.sweep)]
)
def test_random_abuse(first, count):
    program = Path(__file__).with_name("graph_abuse.py")
    command = [sys.executable, "-X", "faulthandler", program, str(first), str(count)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    lines = done.stdout.splitlines()
    assert done.returncode == 0, f"{lines[-1:]}\n{done.stderr[-3000:]}"
    # Calls that all fail would prove little.
    assert sum(int(line.split()[1]) for line in lines[1::2]) > 15 * count
