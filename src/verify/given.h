// The user's inputs and sizes, checked against a model. Each function throws, with the cause, for
// what does not fit.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "verify/sizes.h"

namespace onnxsmith::verify {

/// "x[2]" gives "x", and any other name itself.
std::string_view without_subscript(std::string_view name);

/// The position of an array that NumPy saved without a name: an .npy file's, or "arr_0" and so on.
std::optional<size_t> unnamed_position(std::string_view name);

/// `tensor` as `dtype`. Floats may round; nothing else may change. Messages call it `label`.
Tensor convert(const Tensor& tensor, DType dtype, std::string_view label);

/// With the names and types of the graph's inputs.
std::vector<NamedTensor> fit_inputs(const ir::Graph& graph, std::span<const NamedTensor> given);

/// The dynamic axes of the graph's inputs that have these names.
Sizes find_named_sizes(const ir::Graph& graph, const std::map<std::string, int64_t>& sizes);

/// `named`, and the sizes that fitted inputs have.
Sizes add_sizes_of(const ir::Graph& graph, std::span<const NamedTensor> inputs, const Sizes& named);

}  // namespace onnxsmith::verify
