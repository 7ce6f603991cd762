#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "api/check_options.h"
#include "api/oracle.h"
#include "api/result.h"
#include "aten/extensions.h"
#include "aten/program.h"

namespace onnxsmith::api {

struct ExportOptions {
  /// By default 18, or what the target takes.
  std::optional<int> opset;
  /// A name, or the path of a table.
  std::string target = "onnx";
  bool fp16 = false;
  bool optimize = true;
  bool verify = true;
  /// By default, weights go to `<path>.data` only above 2 GB.
  std::optional<bool> external_data;
  /// Lists the weights as inputs too, so that a caller may override them.
  bool keep_initializers_as_inputs = false;
  /// For the first inputs and outputs.
  std::vector<std::string> input_names, output_names;
  /// Names for dynamic axes of outputs, by output and axis, where they have none from an input.
  std::map<std::string, std::map<int64_t, std::string>> output_axes;
  /// Where to write a page of HTML about the result.
  std::optional<std::string> report;
  aten::Extensions extensions;
  CheckOptions check;
};

/// The opset that is written.
int export_opset(const ExportOptions& options);

/// Throws for options or a path that cannot work, so that a caller can ask before it captures.
void validate(const ExportOptions& options, const std::string& path);

/// Verifies against `oracle`. Without one, it checks the optimized graph against the unoptimized,
/// and says so. On a mismatch it writes the model beside `path` for study, and throws `Mismatch`.
Result export_program(const aten::Program& program, const std::string& path,
                      const ExportOptions& options, Oracle* oracle = nullptr);

/// Exports a file of `torch.export.save`.
Result export_file(const std::string& pt2, const std::string& path, const ExportOptions& options);

}  // namespace onnxsmith::api
