"""However writing ends, the path holds the old model with its weights, or the new with its own."""

import itertools
import os
import signal
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from commands import ENDLESS_LOOP, call, normal, outputs_of, parse, write

# Counts the calls that change the disk. From the chosen one on, there is a signal or no room.
SHIM = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
int raise(int);

static int fails(int needs_room) {
  static _Atomic int calls;
  if (++calls < atoi(getenv("FAULT_AT"))) return 0;
  int number = atoi(getenv("FAULT_SIGNAL"));
  if (number != 0) return raise(number), 0;
  errno = ENOSPC;
  return needs_room;
}

#define WRAP(name, needs_room)                                                    \
  long name(long a, long b, long c, long d) {                                     \
    long (*real)(long, long, long, long) = dlsym(RTLD_NEXT, #name);               \
    return fails(needs_room) ? -1 : real(a, b, c, d);                             \
  }
WRAP(pwrite, 1) WRAP(fallocate, 1) WRAP(fsync, 1) WRAP(rename, 1) WRAP(link, 1) WRAP(remove, 0)
"""
FAULTS = {"kill": signal.SIGKILL, "ctrl-c": signal.SIGINT, "full disk": 0}
GRAPH = "(float[1,64] x) => (float[1,64] y) { t = Transpose(w) y = MatMul(x, t) }"


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    library = tmp_path_factory.mktemp("shim") / "shim.so"
    command = ["cc", "-shared", "-fPIC", "-w", "-o", library, "-xc", "-", "-ldl"]
    subprocess.run(command, input=SHIM, text=True, check=True)
    return library


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    """A shell's background jobs ignore it, and so would every program that they start."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def save(path, weight, external):
    model = parse(GRAPH, w=weight)
    onnx.save(model, path, save_as_external_data=external, location=f"{path.name}.data")


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("in_place", [True, False], ids=["in place", "over another"])
@pytest.mark.parametrize("external", [True, False], ids=["external", "inline"])
def test_a_fault_at_any_step_leaves_a_whole_model(fault, in_place, external, shim, tmp_path):
    x, new = normal(1, 64), normal(64, 64, seed=1)
    old = new if in_place else normal(64, 64, seed=2)
    for step in itertools.count(1):
        folder = tmp_path / str(step)
        folder.mkdir()
        out = folder / "out.onnx"
        source = out if in_place else folder / "in.onnx"
        save(out, old, external)
        if not in_place:
            save(source, new, external)
        settings = {"LD_PRELOAD": shim, "FAULT_AT": step, "FAULT_SIGNAL": int(FAULTS[fault])}
        env = os.environ | {name: str(value) for name, value in settings.items()}
        done = call(
            "optimize", source, out, "--no-verify", *["--external-data"] * external, env=env
        )

        is_new = len(onnx.load(out, load_external_data=fault != "kill").graph.node) == 1
        np.testing.assert_allclose(
            outputs_of(out, x=x)[0], x @ (new if is_new else old).T, atol=1e-4
        )
        if fault != "kill":
            assert not list(folder.glob("*.tmp"))
        if done.returncode == 0:
            break
        assert done.returncode == (-FAULTS[fault] or 2)
        assert fault != "full disk" or "No space left" in done.stderr
    assert is_new
    assert step > 3


def test_ctrl_c_ends_a_call_from_python(tmp_path):
    write(tmp_path / "in.onnx", ENDLESS_LOOP, most=np.int64(2**62), yes=True)
    script = "import onnxsmith; print(flush=True); onnxsmith.optimize('in.onnx', 'out.onnx')"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=tmp_path, text=True, **pipes
    ) as process:
        try:
            process.stdout.readline()
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert [path.name for path in tmp_path.iterdir()] == ["in.onnx"]
