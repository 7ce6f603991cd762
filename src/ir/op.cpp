#include "ir/op.h"

#include <array>
#include <unordered_map>

namespace onnxsmith::ir {
namespace {

#define ONNXSMITH_NAME(name) #name,
constexpr std::array<std::string_view, kOpCount> kNames = {
    "Other", "Return",
    ONNXSMITH_STANDARD_OPS(ONNXSMITH_NAME) ONNXSMITH_COMPOSITE_OPS(ONNXSMITH_NAME)};
#undef ONNXSMITH_NAME

}  // namespace

std::string_view name(Op op) { return kNames.at(static_cast<size_t>(op)); }

Op find_op(std::string_view domain, std::string_view op_type) {
  static const auto standard = [] {
    std::unordered_map<std::string_view, Op> ops;
    for (int i = static_cast<int>(Op::Return) + 1; !is_composite(static_cast<Op>(i)); ++i) {
      ops.emplace(kNames.at(i), static_cast<Op>(i));
    }
    return ops;
  }();
  if (!domain.empty() && domain != "ai.onnx") return Op::Other;
  const auto found = standard.find(op_type);
  return found == standard.end() ? Op::Other : found->second;
}

}  // namespace onnxsmith::ir
