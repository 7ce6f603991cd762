// What ONNX's schemas say about the standard operators.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "ir/graph.h"

namespace onnxsmith::ops {

/// The newest opset whose schemas we have.
int newest_opset();
/// The lowest IR version that allows an opset, and initializers that are not inputs.
int64_t lowest_ir_version(int opset);

/// Whether the opset has the operator, and not as a deprecated one.
bool exists(ir::Op op, int opset);
/// The opset that introduced the operator's form in `opset`; absent if there is none.
std::optional<int> since_version(ir::Op op, int opset);
bool has_attribute(ir::Op op, int opset, std::string_view name);
/// Whether that input exists and may be a tensor of `dtype`.
bool accepts(ir::Op op, int opset, size_t input, DType dtype);
/// The type variable, such as "T", of an input or output; empty if there is no such one.
std::string_view input_type_variable(ir::Op op, int opset, size_t input);
std::string_view output_type_variable(ir::Op op, int opset, size_t output);

/// Whether equal inputs always give equal outputs: a known operator that draws no random numbers,
/// in its subgraphs neither.
bool is_deterministic(const ir::Node& node);
/// Whether its inputs may be given in any order.
bool is_commutative(ir::Op op);
/// Whether it has one output, and each element of that depends only on the matching elements of its
/// inputs, which broadcast.
bool is_pointwise(ir::Op op);

}  // namespace onnxsmith::ops
