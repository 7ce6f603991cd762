// The commands, given their arguments as they were typed. Each gives its exit status, or throws.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "api/check_options.h"

namespace onnxsmith::cli {

inline constexpr int kDone = 0;
inline constexpr int kResultsDiffer = 1;
inline constexpr int kRefused = 2;

struct Printing {
  bool json = false;
  bool quiet = false;
};

/// The flags of commands that run a model, and of those that verify.
struct CheckFlags {
  std::optional<std::string> inputs;
  std::vector<std::string> symbolic_dims;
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

  /// Throws for what cannot be written.
  void validate() const;
};

struct ExportArguments {
  std::string input, output;
  bool no_optimize = false;
  WriteFlags write;
  CheckFlags check;
};

struct OptimizeArguments {
  std::string input, output;
  std::vector<std::string> shapes, skip;
  bool freeze_initializers = false;
  bool explain = false;
  bool list_rules = false;
  WriteFlags write;
  CheckFlags check;
};

struct VerifyArguments {
  std::string reference;
  std::optional<std::string> other, expected;
  CheckFlags check;
};

struct RunArguments {
  std::string model;
  std::optional<std::string> outputs, save_inputs;
  CheckFlags check;
};

int export_command(const ExportArguments& arguments, const Printing& printing);
int optimize_command(const OptimizeArguments& arguments, const Printing& printing);
int verify_command(const VerifyArguments& arguments, const Printing& printing);
int run_command(const RunArguments& arguments, const Printing& printing);

}  // namespace onnxsmith::cli
