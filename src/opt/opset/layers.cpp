// The layers of neural networks, and quantization.
#include "emit/arithmetic.h"
#include "emit/layout.h"
#include "emit/normalization.h"
#include "emit/sampling.h"
#include "ops/arguments.h"
#include "ops/schema.h"
#include "opt/opset/move.h"

namespace onnxsmith::opt::opset {
namespace {

constexpr float kDefaultEpsilon = 1e-5F;

bool has_read_extra_output(const ir::Node& node) {
  for (size_t i = 1; i < node.outputs().size(); ++i) {
    if (node.output(i) != nullptr && !node.output(i)->unused()) return true;
  }
  return false;
}

/// Before opset 13 these work on all axes from theirs on, as one.
Values softmax(Move& move) {
  if (!move.crosses(13)) return {};
  ir::Node& node = move.node;
  Value* x = node.input(0);
  const int64_t given = move.integer("axis", move.from < 13 ? 1 : -1);
  if (given == -1 || (x->has_shape() && given == x->rank() - 1)) {
    node.attributes.set("axis", given);
    return {};
  }
  if (move.from >= 13) return {emit::softmax(move.b, node.op(), x, given)};
  Value* rows =
      move.b.op(node.op(), {move.b.op(Op::Flatten, {x}, {{"axis", given}})}, {{"axis", 1}});
  return {x->has_shape() ? emit::reshape(move.b, rows, x->shape())
                         : move.b.op(Op::Reshape, {rows, move.b.op(Op::Shape, {x})})};
}

/// From opset 22 on, rounding up adds no window that would begin in the padding.
Values pool(Move& move) {
  ir::Attributes& attributes = move.node.attributes;
  const bool rounding_changes =
      move.falls_below(22) || !ops::has_attribute(move.node.op(), move.to, "ceil_mode");
  if (!rounding_changes || move.integer("ceil_mode", 0) == 0 ||
      attributes.text("auto_pad", "NOTSET") != "NOTSET")
    return {};
  const Ints kernel = attributes.integers("kernel_shape");
  const Ints strides = attributes.integers("strides", Ints(kernel.size(), 1));
  const Ints dilations = attributes.integers("dilations", Ints(kernel.size(), 1));
  const Ints pads = attributes.integers("pads", Ints(2 * kernel.size(), 0));
  if (strides.size() != kernel.size() || dilations.size() != kernel.size() ||
      pads.size() != 2 * kernel.size() || move.node.output() == nullptr) {
    fail("its attributes do not fit each other");
  }
  bool rounds_down = true;
  bool rounds_up = true;
  for (size_t i = 0; i < kernel.size(); ++i) {
    const auto axis = static_cast<int64_t>(i + 2);
    const Expr span = (Expr(kernel[i]) - 1) * dilations[i] + 1;
    const Expr room = move.node.input(0)->dim(axis) + pads[i] + pads[kernel.size() + i] - span;
    const Expr steps = move.node.output()->dim(axis) - 1;
    rounds_down &= steps == sym::floor_div(room, strides[i]);
    rounds_up &= steps == sym::ceil_div(room, strides[i]) ||
                 sym::known_at_most(Expr(strides[i]) + pads[kernel.size() + i], span);
  }
  if (!rounds_down && !rounds_up) unsupported("it may add a window that begins in the padding");
  if (rounds_down) attributes.erase("ceil_mode");
  return {};
}

Values gemm(Move& move) {
  const Value* factor = move.node.input(0);
  if (move.falls_below(29) && !(factor->has_shape() && factor->rank() == 2))
    unsupported("its first factor must be a matrix");
  if (move.falls_below(11) && move.node.input(2) == nullptr) {
    move.node.set_input(2, emit::full(move.b, {1}, 0, move.node.input(0)->dtype()).value());
  }
  return {};
}

Values dropout(Move& move) {
  ir::Node& node = move.node;
  if (!move.crosses(10) && !move.crosses(12)) return {};
  if (!ops::is_deterministic(node)) unsupported("it has no training mode");
  if (has_read_extra_output(node)) unsupported("its mask means something else");
  return {node.input(0)};
}

Values batch_norm(Move& move) {
  if (move.crosses(14) &&
      (move.node.outputs().size() > 1 || move.integer("training_mode", 0) != 0)) {
    unsupported("its training mode has other outputs");
  }
  return {};
}

Values layer_norm(Move& move) {
  const ir::Node& node = move.node;
  Value* x = node.input(0);
  // ONNX's own definition serves the rest.
  if (move.has_operator() || has_read_extra_output(node) || node.input(1)->dtype() != x->dtype() ||
      move.integer("stash_type", 1) != 1) {
    return {};
  }
  const float epsilon = node.attributes.real("epsilon", kDefaultEpsilon);
  const int64_t axis = move.axis(-1) - x->rank();
  return {node.is(Op::RMSNormalization)
              ? emit::rms_norm(move.b, x, axis, node.input(1), epsilon)
              : emit::layer_norm(move.b, x, axis, node.input(1), node.input(2), epsilon)};
}

Values group_norm(Move& move) {
  if (move.from >= 21 && move.to >= 21) return {};
  const Array x = move.input(0);
  const int64_t groups = move.integer("num_groups", 0);
  if (groups < 1) fail("it needs a number of groups");
  // Before opset 21, scale and bias are for each group.
  const auto for_channels = [&](const Array& given) {
    if (move.from >= 21) return given.value();
    return given.reshape({groups, 1})
        .expand({groups, sym::floor_div(x.dim(1), groups)})
        .reshape({x.dim(1)})
        .value();
  };
  Value* scale = for_channels(move.input(1));
  return {emit::group_norm(move.b, x.value(), groups, scale, for_channels(move.input(2)),
                           move.node.attributes.real("epsilon", kDefaultEpsilon))};
}

Values grid_sample(Move& move) {
  ir::Attributes& attributes = move.node.attributes;
  std::string mode = attributes.text("mode", "linear");
  if (mode.starts_with("bi")) mode.erase(0, 2);
  if (move.to >= 20 || (move.has_operator() && move.node.input(0)->rank() == 4)) {
    attributes.set("mode", move.to >= 20 || mode == "nearest" ? mode : "bi" + mode);
    return {};
  }
  using emit::Border;
  using emit::Interpolation;
  const std::string padding = attributes.text("padding_mode", "zeros");
  const emit::Sampling how = {.interpolation = mode == "linear"  ? Interpolation::Linear
                                               : mode == "cubic" ? Interpolation::Cubic
                                                                 : Interpolation::Nearest,
                              .border = padding == "zeros"    ? Border::Zeros
                                        : padding == "border" ? Border::Edge
                                                              : Border::Reflection,
                              .align_corners = move.integer("align_corners", 0) != 0};
  if (!is_float(move.node.input(0)->dtype())) unsupported("it samples only floats");
  return {
      emit::grid_sample(move.input(0), move.input(1).to(move.node.input(0)->dtype()), how).value()};
}

Values roi_align(Move& move) {
  constexpr std::string_view kMapping = "coordinate_transformation_mode";
  ir::Attributes& attributes = move.node.attributes;
  if (move.rises_to(16)) attributes.set(kMapping, std::string("output_half_pixel"));
  if (!move.falls_below(16)) return {};
  if (attributes.text(kMapping, "half_pixel") == "half_pixel")
    unsupported("it cannot shift regions by half a pixel");
  attributes.erase(kMapping);
  return {};
}

/// Integers of 16 bits are dequantized as int32 before opset 21, and int32 has no zero point.
void subtract_zero_point(Move& move) {
  const Array x = move.input(0).to(DType::Int32);
  const Array given = move.input(2).to(DType::Int32);
  const Array zero = ops::static_size(given.value()) == 1 ? given.reshape({})
                                                          : given.along(move.axis(1), x.rank());
  move.node.set_inputs({(x - zero).value(), move.node.input(1)});
}

Values quantization(Move& move) {
  ir::Node& node = move.node;
  const DType stored = node.input(0)->dtype();
  if (node.is(Op::DequantizeLinear) && move.falls_below(21) && node.input(2) != nullptr &&
      (stored == DType::Int16 || stored == DType::UInt16) && move.integer("block_size", 0) == 0) {
    subtract_zero_point(move);
  }
  if (move.falls_below(13)) {
    if (ops::static_size(node.input(1)) != 1)
      unsupported("it takes one scale for the whole tensor");
    node.attributes.erase("axis");
  }
  // It concerns only types that came with it.
  if (move.falls_below(19)) node.attributes.erase("saturate");
  const DType result = node.output()->dtype();
  if (node.is(Op::QuantizeLinear) && move.falls_below(21) &&
      (node.input(2) != nullptr || result == DType::UInt8)) {
    node.attributes.erase("output_dtype");
  }
  if (node.is(Op::DequantizeLinear) && move.falls_below(23) && result == node.input(1)->dtype()) {
    node.attributes.erase("output_dtype");
  }
  return {};
}

}  // namespace

void add_layers(Respellings& all) {
  all.add({Op::Hardmax, Op::LogSoftmax, Op::Softmax}, softmax);
  all.add({Op::AveragePool, Op::LpPool, Op::MaxPool}, pool);
  all.add({Op::Gemm}, gemm);
  all.add({Op::Dropout}, dropout);
  all.add({Op::BatchNormalization}, batch_norm);
  all.add({Op::LayerNormalization, Op::RMSNormalization}, layer_norm);
  all.add({Op::GroupNormalization}, group_norm);
  all.add({Op::GridSample}, grid_sample);
  all.add({Op::RoiAlign}, roi_align);
  all.add({Op::DequantizeLinear, Op::QuantizeLinear}, quantization);
}

}  // namespace onnxsmith::opt::opset
