// The nodes that round to a grid, as verification needs to know them.
#pragma once

#include <optional>

#include "ir/model.h"

namespace onnxsmith::verify {

/// Where floats become codes.
struct Quantizer {
  ir::Value* input = nullptr;
  ir::Value* scale = nullptr;
  /// Null stands for 0.
  ir::Value* zero_point = nullptr;
  int64_t axis = 1;
  /// How far an int32 bias may have moved the input.
  double bias_error = 0;
};

/// The quantizer whose codes `value` holds, maybe clipped or dequantized. Of several in a row with
/// one grid it is the first, as the others round nothing.
std::optional<Quantizer> quantizer_behind(const ir::Value& value);

/// Whether the node gives codes that depend on the model's inputs.
bool gives_codes(const ir::Node& node);

/// The distance between two neighbouring values of a tensor, if it lies on a grid with one scale.
std::optional<double> step_of(const ir::Value& value);

/// Makes each QuantizeLinear decide what is nearly a tie upwards, or downwards.
void tip_ties(ir::Model& model, bool upwards);

}  // namespace onnxsmith::verify
