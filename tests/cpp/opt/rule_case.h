// The cases in tests/rules/<family>/*.onnxtxt. A file holds any number of them:
//
//   # rule: merge_transposes        the rule under test, then any helpers, with commas between
//   # opset: 11                     18 by default; or give the graph ONNX's own <...> header
//   # provider: cuda                for the rules of the onnxruntime target; cpu by default
//   # sizes: N=4, M=6               one run for each such line, in place of the default sizes
//   # input: k = 1, 2               an input's values, in place of random ones
//   # unrunnable: why               compare the structure only
//   g (float[N,M] x) => (float[N,M] y) { ... }
//   # becomes                       or "# refuses: the reason", or "# unchanged"
//   { ... }                         without a signature, it has that and the constants from above
//
// Other lines that start with # are comments. As a node's argument, `[0,-1]` stands for an int64
// vector, `2` for an int64 scalar and `0.5` for a float scalar.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace onnxsmith::testing {

/// A value for each dimension's name.
using Sizes = std::map<std::string, int64_t>;

struct RuleCase {
  /// "layout/slice.onnxtxt:12"
  std::string place;
  std::vector<std::string> rules;
  std::string provider = "cpu";
  /// Both graphs are in ONNX's plain text syntax.
  std::string before;
  std::optional<std::string> after;
  std::optional<std::string> refusal;
  std::vector<Sizes> sizes;
  std::map<std::string, std::vector<double>> inputs;
  bool runnable = true;
};

/// Throws, naming the place, if one is malformed.
std::vector<RuleCase> read_rule_cases();

}  // namespace onnxsmith::testing
