// Reads a node's arguments, for views and for inference.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace onnxsmith::ops {

using Elements = std::vector<sym::Expr>;

/// Ranks, and lists with an entry for each axis, are not followed beyond this length.
inline constexpr int64_t kMaxRank = 64;

/// What a Constant node gives, unless it is sparse.
std::optional<Tensor> constant_value(const ir::Node& node);
/// A constant, or the result of a Constant node. Null gives nothing.
std::optional<Tensor> constant_tensor(const ir::Value* value);

/// The number of elements, if it is constant. Null gives nothing.
std::optional<int64_t> static_size(const ir::Value* value);
/// The contents of an integer tensor, also of a large constant one. Null gives nothing.
std::optional<Elements> known_elements(const ir::Value* value);

/// Integers that are an attribute at some opsets and an input at others. Empty if both are absent.
std::optional<Elements> integer_argument(const ir::Node& node, std::string_view attribute,
                                         size_t input);
/// The same, if they are constant.
std::optional<Ints> constant_argument(const ir::Node& node, std::string_view attribute,
                                      size_t input);

/// In the order given. Throws if one is out of range or repeated.
Ints normalize_axes(Ints axes, int64_t rank);
/// 0, 1, ... rank - 1
Ints all_axes(int64_t rank);

}  // namespace onnxsmith::ops
