// Nodes as users ask for them. Nothing is folded or respelled, and all is checked.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/model.h"

namespace onnxsmith::api::surgery {

struct Operator {
  ir::Op op = ir::Op::Other;
  std::string domain, name;

  bool is_that_of(const ir::Node& node) const;
};

/// "Relu", "com.microsoft::Gelu", or "::GroupNorm" for a plugin in ONNX's own domain. Throws, with
/// the nearest names, for a plain name that ONNX lacks.
Operator parse_operator(std::string_view text);

/// A value, null, or plain numbers, which take the type that their place demands.
using Operand = std::variant<ir::Value*, Tensor>;

ir::Values resolve(ir::Graph& graph, ir::Op op, std::span<const Operand> operands);

struct NodeRequest {
  Operator op;
  std::vector<Operand> operands;
  ir::Attributes attributes;
  size_t outputs = 1;
  /// Of the domain. By default the one that the model imports, or else 1.
  std::optional<int64_t> version;
  std::string name;
};

/// Writes and infers a node in front of `anchor`. Throws, and leaves none, if it could never run.
ir::Node& write_node(ir::Node& anchor, const NodeRequest& request);

/// Throws if the opset lacks the operator, or it needs a subgraph.
void check_operator(const Operator& op, int opset);
/// Throws if the model has another version.
void import_domain(ir::Model& model, const Operator& op, std::optional<int64_t> version);

/// A tensor that depends on no memory of the caller's or of a file.
Tensor detached(const Tensor& tensor);

}  // namespace onnxsmith::api::surgery
