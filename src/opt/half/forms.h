// What a node looks like when it computes in float16.
#pragma once

#include <cstddef>
#include <optional>

#include "opt/vocabulary.h"

namespace onnxsmith::opt::half {

/// False for null, and for sequences.
inline bool is_float32(const Value* value) {
  return value != nullptr && value->type.kind == ir::Type::Kind::Tensor &&
         value->dtype() == DType::Float32;
}

/// Whether the node computes with float32 tensors itself, and not only in its subgraphs.
bool works_on_float32(const Node& node);
/// Whether such a node may have float16 in their place.
bool has_half_form(const Node& node);

// Whether an operand of that form is float16. Resize's scales, for one, are not.
bool input_follows(const Node& node, size_t index);
bool output_follows(const Node& node, size_t index);
/// Whether it does the same whichever float type its input has, as Shape and Cast do.
bool reads_any_type(const Node& node);

/// Whether the input is what a fused attention adds to its scores.
bool is_attention_bias(const Node& node, size_t index);
/// Whether the input is a constant bound so far out that float16's own limit serves as well.
bool is_distant_bound(const Node& node, size_t index);

/// Whether the outputs' elements are taken from the inputs, without arithmetic.
bool moves_elements(const Node& node);
/// Whether it is a convolution, a matrix product or another node that has multiply-adds.
bool is_heavy(const Node& node);

}  // namespace onnxsmith::opt::half
