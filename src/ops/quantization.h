// Recognizes quantization in a graph.
#pragma once

#include "ir/graph.h"

namespace onnxsmith::ops {

/// QuantizeLinear or DynamicQuantizeLinear, of any domain.
bool quantizes(const ir::Node& node);
/// DequantizeLinear or a relative, of any domain.
bool dequantizes(const ir::Node& node);
/// A convolution or matrix product that takes integers.
bool multiplies_integers(const ir::Node& node);
/// Whether the graph or one of its subgraphs has any of the above.
bool is_quantized(const ir::Graph& graph);

/// Whether two QuantizeLinear or DequantizeLinear nodes are known to have one scale and zero point.
bool share_grid(const ir::Node& first, const ir::Node& second);

/// Whether the node belongs to a group that runtimes replace by one integer kernel: the nodes
/// above, an operator between DequantizeLinear and QuantizeLinear with its bias and activation, a
/// product with a dequantized weight, or what scales the result of an integer product.
bool is_in_quantized_unit(const ir::Node& node);

/// Whether the node gives the result of an integer product, back in floats and with its bias.
bool finishes_integer_product(const ir::Node& node);

}  // namespace onnxsmith::ops
