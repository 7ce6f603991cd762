// How each quantized form is spelled, in standard operators that ONNX Runtime turns into one
// integer kernel.
#pragma once

#include <optional>
#include <string>

#include "quant/weights.h"

namespace onnxsmith::quant {

/// The constant gain, and offset if any, that come last on the way to a layer and to it alone.
struct AffineSource {
  ir::Use gain;
  std::optional<ir::Use> offset;
};
std::optional<AffineSource> find_affine_source(const ir::Model& model, const Layer& layer);

/// A layer's input, ready for its parts.
struct Feed {
  /// Floats, or for `Form::Dynamic` the levels.
  ir::Value* value = nullptr;
  /// For `Form::Static`.
  Grid grid;
  /// For `Form::Dynamic`.
  ir::Value *scale = nullptr, *zero_point = nullptr;
};

/// Writes nodes in front of another. It infers nothing.
class NodeWriter {
 public:
  /// With `unsigned_weights`, levels are raised by 128. Their products saturate on no processor.
  explicit NodeWriter(ir::Node& anchor, const Style& style = {}, bool unsigned_weights = false)
      : anchor_(anchor), style_(style), unsigned_weights_(unsigned_weights) {}

  ir::Value* op(ir::Op op, const ir::Values& inputs, ir::Attributes attributes = {});
  ir::Value* smooth(ir::Value* x, const Smoothing& smoothing);
  /// QuantizeLinear and DequantizeLinear.
  ir::Value* round(ir::Value* x, const Grid& grid);
  /// The levels of a float constant, on the grid that its extremes give, and DequantizeLinear.
  ir::Value* round_constant(const ir::Value& constant);
  Feed feed(ir::Value* x, Form form, const Grid& grid);
  /// What stands for `Part::sum`. The part's node is that of the anchor's model.
  ir::Value* apply(const Layer& layer, const Part& part, Form form, const Feed& feed,
                   const IntegerWeights& weights);

 private:
  struct Stored {
    ir::Value *levels, *scales, *zero_points;
  };

  ir::Model& model() const { return anchor_.graph().model(); }
  ir::Value* constant(const Tensor& tensor, const std::string& name = {});
  ir::Values grid_inputs(ir::Value* x, const Grid& grid);
  Stored store(const ir::Value& original, const IntegerWeights& weights);
  ir::Value* dequantize(const Stored& stored, int64_t axis);
  ir::Value* bias(Form form, const Feed& feed, const IntegerWeights& weights);
  ir::Value* in_place_of(const ir::Node& node, ir::Op op, ir::Values inputs,
                         ir::Attributes attributes = {});
  ir::Value* look_up(const ir::Node& node, const Feed& feed, const IntegerWeights& weights);
  ir::Value* multiply(const ir::Node& node, Form form, const Feed& feed,
                      const IntegerWeights& weights);

  ir::Node& anchor_;
  Style style_;
  bool unsigned_weights_;
};

}  // namespace onnxsmith::quant
