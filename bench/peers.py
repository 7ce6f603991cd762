"""Runs one other optimizer on one file, with its default passes and its checking off.

python bench/peers.py onnxsim|onnxslim|onnxscript IN.onnx OUT.onnx
"""

from __future__ import annotations

import sys


def run_onnxsim(source: str, target: str) -> None:
    import onnx
    import onnxsim

    model, _ = onnxsim.simplify(source, check_n=0)
    onnx.save(model, target)


def run_onnxslim(source: str, target: str) -> None:
    import onnx
    import onnxslim

    onnx.save(onnxslim.slim(source, model_check=False), target)


def run_onnxscript(source: str, target: str) -> None:
    import onnx_ir
    import onnxscript.optimizer

    onnx_ir.save(onnxscript.optimizer.optimize(onnx_ir.load(source)), target)


PEERS = {"onnxsim": run_onnxsim, "onnxslim": run_onnxslim, "onnxscript": run_onnxscript}

if __name__ == "__main__":
    peer, source, target = sys.argv[1:]
    PEERS[peer](source, target)
