// The flags that several commands share.
#pragma once

#include "api/check_options.h"
#include "cli/command.h"

namespace onnxsmith::cli {

/// The flags of commands that run a model, and of those that verify.
struct CheckFlags {
  std::optional<std::string> inputs;
  std::vector<std::string> symbolic_dims, custom_libraries;
  uint64_t seed = 0;
  std::string provider = "cpu";
  std::optional<double> rtol, atol;
  bool require_verified = false;

  /// Reads the inputs' file.
  api::CheckOptions options() const;
};

/// The flags of commands that write a model.
struct WriteFlags {
  std::optional<int> opset;
  std::string target = "onnx";
  bool fp16 = false;
  bool no_verify = false;
  bool external_data = false;
};

void add_run_flags(Arguments& list, CheckFlags& flags);
/// With those of `add_run_flags`.
void add_check_flags(Arguments& list, CheckFlags& flags);
void add_write_flags(Arguments& list, WriteFlags& flags, const std::string& opset_help);
Argument report_option(std::optional<std::string>& path);

}  // namespace onnxsmith::cli
