#include "cli/flags.h"

#include "api/sizes_text.h"
#include "base/error.h"
#include "io/npy.h"

namespace onnxsmith::cli {

api::CheckOptions CheckFlags::options() const {
  api::CheckOptions result;
  if (inputs) result.inputs = io::read_arrays(*inputs);
  if (inputs && result.inputs.empty()) fail("{} holds no array", quote(*inputs));
  result.symbolic_dims = api::parse_symbolic_dims(symbolic_dims);
  result.seed = seed;
  result.provider = provider;
  result.custom_libraries = custom_libraries;
  result.tolerance = {.rtol = rtol, .atol = atol};
  result.require_verified = require_verified;
  return result;
}

void add_run_flags(Arguments& list, CheckFlags& flags) {
  list.insert(
      list.end(),
      {
          option("--inputs", &flags.inputs, "FILE.npz",
                 "Values for the inputs, by name; the rest are generated"),
          option("--symbolic_dims,--symbolic-dims", &flags.symbolic_dims, "NAME=N,...",
                 "Sizes at which to run dynamic axes"),
          option("--seed", &flags.seed, "N", "For generated inputs (default: 0)"),
          option("--provider", &flags.provider, "NAME", "ONNX Runtime's provider (default: cpu)"),
          option("--custom-library", &flags.custom_libraries, "FILE.so",
                 "Custom operators for ONNX Runtime"),
      });
}

void add_check_flags(Arguments& list, CheckFlags& flags) {
  add_run_flags(list, flags);
  list.insert(
      list.end(),
      {
          option("--rtol", &flags.rtol, "X",
                 "Allowed error, as a share of an output's largest magnitude (float32: 1e-4)"),
          option("--atol", &flags.atol, "X", "Allowed absolute error, on top of that"),
          flag("--require-verified", &flags.require_verified,
               "Exit with status 1 if it cannot be verified"),
      });
}

void add_write_flags(Arguments& list, WriteFlags& flags, const std::string& opset_help) {
  list.insert(
      list.end(),
      {
          option("--opset", &flags.opset, "N", opset_help),
          option("--target", &flags.target, "T",
                 "onnx (default), onnxruntime, tensorrt, tensorrt-8.5, opencv, openvino or "
                 "TABLE.json"),
          flag("--fp16", &flags.fp16,
               "Compute in float16 where that is safe; inputs and outputs keep their types"),
          flag("--external-data", &flags.external_data,
               "Write weights to OUT.onnx.data even below 2 GB"),
          flag("--no-verify", &flags.no_verify, "Do not run and compare"),
      });
}

Argument report_option(std::optional<std::string>& path) {
  return option("--report", &path, "FILE.html",
                "Also write a page with the findings and the graph");
}

}  // namespace onnxsmith::cli
