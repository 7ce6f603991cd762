#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/check_options.h"
#include "api/result.h"
#include "api/source.h"
#include "api/summary.h"
#include "rewrite/rule.h"

namespace onnxsmith::api {

struct OptimizeOptions {
  /// By default, the model keeps its own.
  std::optional<int> opset;
  /// A name, or the path of a table.
  std::string target = "onnx";
  bool fp16 = false;
  bool verify = true;
  /// Treats overridable initializers as constants, which takes them out of the inputs.
  bool freeze_initializers = false;
  /// As `fix_shapes` takes them.
  std::vector<std::string> shapes;
  /// Names of rules to leave out.
  std::vector<std::string> skip;
  /// ConstantOfShape, Expand and Tile are folded exactly if their result has at most so many bytes.
  std::optional<uint64_t> fold_limit;
  /// Whether the types of inner tensors are written. By default only if the source has some.
  std::optional<bool> value_info;
  /// Fills `OptimizeResult::refusals`.
  bool explain = false;
  /// As in `io::WriteOptions`.
  std::optional<bool> external_data;
  /// Where to write a page of HTML about the result.
  std::optional<std::string> report;
  /// The caller's own, which are tried before ours.
  std::vector<rewrite::Rule> extra_rules;
  CheckOptions check;
};

/// A rule that was not applied at a node.
struct Omission {
  std::string rule, node, reason;
};

struct OptimizeResult : Result {
  Summary before, after;
  /// How often each rule was applied.
  std::map<std::string, int64_t> rules;
  /// Rewrites that changed the result. The node is empty where a rule was left out everywhere, and
  /// the rule too where all that change rounding were.
  std::vector<Omission> undone;
  /// Near matches, at nodes that remain.
  std::vector<Omission> refusals;
  /// The serialized model, if it was given no path.
  std::string model;
};

/// Verifies before it writes. The output may replace the source.
OptimizeResult optimize(const Source& source, const std::optional<std::string>& path,
                        const OptimizeOptions& options);

struct RuleInfo {
  std::string_view name;
  /// "exact", "rounding" or "approximate"
  std::string_view exactness;
  std::string_view summary;
};
std::vector<RuleInfo> list_rules();

}  // namespace onnxsmith::api
