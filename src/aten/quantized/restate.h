#pragma once

#include <optional>
#include <string_view>

#include "aten/program.h"

namespace onnxsmith::aten {

/// PyTorch's quantized tensors carry their scale and zero point, and its quantized layers have
/// packed weights. This gives the program with plain tensors of codes in their place, in which each
/// such operator dequantizes, computes in floats and quantizes. Every variable keeps its name.
/// Absent if the program has no such tensors.
///
/// A front end gives packed weights as lists:
///
///     weight:      [codes, scale, zero point, axis or None], or a float tensor
///     linear:      [weight, bias, whether its engine heeds reduce_range]
///     convolution: [weight, bias, stride, padding, dilation, groups, output padding, transposed]
///     embedding:   [weight]
///     recurrent:   [linear of the input, linear of the state, reduce_range]
std::optional<Program> restate_quantized(const Program& program);

/// Whether `restate_quantized` added this variable, so that PyTorch knows nothing of it.
bool is_made_up(std::string_view variable);

}  // namespace onnxsmith::aten
