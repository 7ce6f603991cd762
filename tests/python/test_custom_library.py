"""A library of custom operators for ONNX Runtime, compiled here."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from commands import normal, refusal, report

import onnxsmith

SOURCE = """
#include <onnxruntime_c_api.h>

static const OrtApi* api;
static OrtCustomOp op;

static void compute(void*, OrtKernelContext* context) {
  const OrtValue* x;
  OrtValue* y;
  const float* from;
  float* to;
  const int64_t size = 4;
  api->KernelContext_GetInput(context, 0, &x);
  api->KernelContext_GetOutput(context, 0, &size, 1, &y);
  api->GetTensorData(x, (const void**)&from);
  api->GetTensorMutableData(y, (void**)&to);
  for (int i = 0; i < size; ++i) to[i] = 2 * from[i];
}

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  api = base->GetApi(ORT_API_VERSION);
  op.version = 13;  // It has none of the later callbacks.
  op.GetInputCharacteristic = op.GetOutputCharacteristic = [](auto, auto) {
    return INPUT_OUTPUT_REQUIRED;
  };
  op.GetInputMemoryType = [](auto, auto) { return OrtMemTypeDefault; };
  op.GetName = [](auto) { return "Twice"; };
  op.GetExecutionProviderType = [](auto) -> const char* { return nullptr; };
  op.GetInputTypeCount = op.GetOutputTypeCount = [](auto) -> size_t { return 1; };
  op.GetInputType = op.GetOutputType = [](auto, auto) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
  };
  op.CreateKernel = [](auto, auto, auto) -> void* { return &op; };
  op.KernelDestroy = [](auto) {};
  op.KernelCompute = compute;
  OrtCustomOpDomain* domain;
  api->CreateCustomOpDomain("mine", &domain);
  api->CustomOpDomain_Add(domain, &op);
  return api->AddCustomOpDomain(options, domain);
}
"""
MODEL = """<ir_version: 10, opset_import: ["" : 18, "mine" : 1]>
g (float[4] x) => (float[4] y) { n = Neg(x) y = mine.Twice(n) }"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds twice.so and model.onnx."""
    builds = Path(__file__).parents[2] / "build"
    header = next(builds.glob("*/deps/onnxruntime/include/**/onnxruntime_c_api.h"), None)
    if header is None:
        pytest.skip("needs the ONNX Runtime headers that `make build` fetches")
    folder = tmp_path_factory.mktemp("library")
    command = ["c++", "-std=c++20", "-w", "-shared", "-fPIC", f"-I{header.parent}", "-xc++", "-"]
    subprocess.run([*command, "-o", folder / "twice.so"], input=SOURCE, text=True, check=True)
    onnx.save(onnx.parser.parse_model(MODEL), folder / "model.onnx")
    return folder


def test_a_session_runs_it(folder, monkeypatch):
    monkeypatch.chdir(folder)
    x = normal(4)
    (y,) = onnxsmith.Session("model.onnx", custom_libraries="twice.so")(x)
    np.testing.assert_array_equal(y, -2 * x)


def test_run_runs_it(folder):
    x = normal(4)
    np.savez(folder / "in.npz", x=x)
    files = ["--inputs", folder / "in.npz", "--outputs", folder / "out.npz"]
    report("run", folder / "model.onnx", *files, "--custom-library", folder / "twice.so")
    np.testing.assert_array_equal(np.load(folder / "out.npz")["y"], -2 * x)


def test_bench_times_it(folder):
    model, library = folder / "model.onnx", folder / "twice.so"
    assert "Twice" in refusal("bench", model, 2)
    found = report("bench", model, 2, "--custom-library", library, "--trace", folder / "t.json")
    assert {row["name"] for row in found["operators"]} == {"Neg", "Twice"}


def test_verification_runs_it(folder):
    model, library = folder / "model.onnx", folder / "twice.so"
    found = report("optimize", model, folder / "out.onnx", "--custom-library", library)
    assert found["verified"] is True
