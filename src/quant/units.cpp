#include "quant/units.h"

#include <algorithm>
#include <cmath>

#include "tensor/recipes.h"

namespace onnxsmith::quant {
namespace {

using ir::Op;

bool is_channel_vector(const ir::Value* value, int64_t channels) {
  const Tensor* tensor = value != nullptr ? value->constant() : nullptr;
  return tensor != nullptr && tensor->dtype() == DType::Float32 && tensor->dims() == Ints{channels};
}

/// The constant operand of an Add or a Mul.
std::optional<ir::Use> channel_operand(ir::Node* node, int64_t channels) {
  for (size_t i = 0; node != nullptr && i < 2; ++i) {
    if (is_channel_vector(node->input(i), channels)) return ir::Use{node, i};
  }
  return std::nullopt;
}

Tensor filled(DType dtype, const Ints& dims, int64_t value) {
  return Tensor::from_ints(dtype, dims, Ints(element_count(dims), value));
}

Tensor raise_to_unsigned(const Tensor& levels) {
  const Buffer buffer = levels.bytes();
  std::string raised(buffer.bytes.size(), '\0');
  std::ranges::transform(buffer.bytes, raised.begin(),
                         [](std::byte level) { return static_cast<char>(level ^ std::byte{128}); });
  return Tensor::view(DType::UInt8, levels.dims(), Buffer::own(std::move(raised)));
}

}  // namespace

std::optional<AffineSource> find_affine_source(const ir::Model& model, const Layer& layer) {
  const ir::Value& x = model.value(layer.input);
  const int64_t channels = layer.channels();
  ir::Node* last = x.producer();
  if (last == nullptr || x.index() != 0 || x.uses().size() != layer.parts.size())
    return std::nullopt;
  if (last->is(Op::LayerNormalization) || last->is(Op::RMSNormalization)) {
    if (!is_channel_vector(last->input(1), channels)) return std::nullopt;
    if (last->input(2) == nullptr) return AffineSource{.gain = {last, 1}};
    if (!is_channel_vector(last->input(2), channels)) return std::nullopt;
    return AffineSource{{last, 1}, ir::Use{last, 2}};
  }
  const auto offset = channel_operand(x.producer(Op::Add), channels);
  const ir::Value& scaled = offset ? *last->input(1 - offset->index) : x;
  const auto gain = channel_operand(scaled.producer(Op::Mul), channels);
  if (!gain || (offset && scaled.only_reader() == nullptr)) return std::nullopt;
  return AffineSource{*gain, offset};
}

ir::Value* NodeWriter::op(Op op, const ir::Values& inputs, ir::Attributes attributes) {
  ir::Node* node = anchor_.graph().insert(anchor_, op, inputs, std::move(attributes), 1);
  node->origin = anchor_.origin;
  return node->output();
}

ir::Value* NodeWriter::constant(const Tensor& tensor, const std::string& name) {
  return model().new_constant(tensor, name);
}

ir::Value* NodeWriter::smooth(ir::Value* x, const Smoothing& smoothing) {
  if (!smoothing.factors.empty()) x = op(Op::Mul, {x, constant(float_vector(smoothing.gains()))});
  if (!smoothing.shift.empty()) x = op(Op::Add, {x, constant(float_vector(smoothing.offsets()))});
  return x;
}

ir::Values NodeWriter::grid_inputs(ir::Value* x, const Grid& grid) {
  const DType dtype = style_.symmetric ? DType::Int8 : DType::UInt8;
  return {x, model().shared_constant(tensor::reshape(float_vector({&grid.scale, 1}), {})),
          model().shared_constant(filled(dtype, {}, grid.zero_point))};
}

ir::Value* NodeWriter::round(ir::Value* x, const Grid& grid) {
  return op(Op::DequantizeLinear, grid_inputs(op(Op::QuantizeLinear, grid_inputs(x, grid)), grid));
}

ir::Value* NodeWriter::round_constant(const ir::Value& value) {
  std::vector<double> elements = value.constant()->to_doubles();
  tensor::Histogram histogram;
  histogram.add(*value.constant());
  const Grid grid = make_grid(histogram.low(), histogram.high(), style_.symmetric);
  // The conversion saturates.
  for (double& element : elements) element = std::nearbyint(element / grid.scale) + grid.zero_point;
  const Tensor levels = Tensor::from_doubles(style_.symmetric ? DType::Int8 : DType::UInt8,
                                             value.constant()->dims(), elements);
  return op(Op::DequantizeLinear, grid_inputs(constant(levels, value.name), grid));
}

Feed NodeWriter::feed(ir::Value* x, Form form, const Grid& grid) {
  if (form == Form::Static) return {.value = round(x, grid), .grid = grid};
  if (form != Form::Dynamic) return {.value = x};
  const ir::Node* node = anchor_.graph().insert(anchor_, Op::DynamicQuantizeLinear, {x}, {}, 3);
  return {.value = node->output(0), .scale = node->output(1), .zero_point = node->output(2)};
}

NodeWriter::Stored NodeWriter::store(const ir::Value& original, const IntegerWeights& weights) {
  const auto named = [&](const char* suffix) {
    return original.name.empty() ? std::string() : original.name + suffix;
  };
  const bool is_int8 = weights.levels.dtype() == DType::Int8;
  const bool raises = is_int8 && unsigned_weights_;
  const Tensor levels = raises ? raise_to_unsigned(weights.levels) : weights.levels;
  Stored stored{constant(levels, named(".levels")), constant(weights.scales, named(".scales"))};
  if (is_int8) {
    stored.zero_points =
        constant(filled(levels.dtype(), weights.scales.dims(), raises ? 128 : 0), named(".zeros"));
  }
  return stored;
}

ir::Value* NodeWriter::dequantize(const Stored& stored, int64_t axis) {
  const auto [levels, scales, zero_points] = stored;
  if (zero_points == nullptr) {
    return op(Op::DequantizeLinear, {levels, scales},
              {{"axis", int64_t{0}}, {"block_size", kWeightBlock}});
  }
  ir::Attributes attributes;
  if (scales->constant()->rank() > 0) attributes.set("axis", axis);
  return op(Op::DequantizeLinear, {levels, scales, zero_points}, attributes);
}

/// With a float bias, ONNX Runtime would compute a static layer in float.
ir::Value* NodeWriter::bias(Form form, const Feed& feed, const IntegerWeights& weights) {
  if (weights.bias.empty()) return nullptr;
  if (form != Form::Static || style_.inputs_only) return constant(float_vector(weights.bias));
  std::vector<float> scales = to_floats(weights.scales);
  for (float& scale : scales) scale *= feed.grid.scale;
  std::vector<double> levels;
  for (size_t i = 0; i < weights.bias.size(); ++i)
    levels.push_back(std::nearbyint(double{weights.bias[i]} / scales[i % scales.size()]));
  const Ints& dims = weights.scales.dims();
  return dequantize({constant(Tensor::from_doubles(DType::Int32, {std::ssize(levels)}, levels)),
                     constant(tensor::reshape(float_vector(scales), dims)),
                     constant(filled(DType::Int32, dims, 0))},
                    0);
}

ir::Value* NodeWriter::in_place_of(const ir::Node& node, Op kind, ir::Values inputs,
                                   ir::Attributes attributes) {
  if (inputs.back() == nullptr) inputs.pop_back();
  ir::Value* result = op(kind, inputs, std::move(attributes));
  result->producer()->name = node.name;
  result->producer()->extras = node.extras;
  return result;
}

/// Only the rows that are read are converted.
ir::Value* NodeWriter::look_up(const ir::Node& node, const Feed& feed,
                               const IntegerWeights& weights) {
  const Stored stored = store(*node.input(0), weights);
  if (style_.all_integer) return in_place_of(node, Op::Gather, {dequantize(stored, 0), feed.value});
  ir::Value* rows =
      in_place_of(node, Op::Gather, {constant(weights.levels, stored.levels->name), feed.value});
  ir::Value* scales = stored.scales;
  if (weights.scales.rank() > 0) {
    const Tensor column = tensor::reshape(weights.scales, {weights.scales.size(), 1});
    scales = op(Op::Gather, {constant(column, scales->name), feed.value});
  }
  return op(Op::Mul, {op(Op::Cast, {rows}, {{"to", code(DType::Float32)}}), scales});
}

ir::Value* NodeWriter::multiply(const ir::Node& node, Form form, const Feed& feed,
                                const IntegerWeights& weights) {
  const Stored stored = store(*node.input(1), weights);
  ir::Value* product = nullptr;
  if (form == Form::Dynamic) {
    ir::Value* sums = in_place_of(node, Op::MatMulInteger,
                                  {feed.value, stored.levels, feed.zero_point, stored.zero_points});
    ir::Value* floats = op(Op::Cast, {sums}, {{"to", code(DType::Float32)}});
    product = op(Op::Mul, {floats, op(Op::Mul, {feed.scale, stored.scales})});
  } else if (node.is(Op::Gemm)) {
    ir::Value* matrix = dequantize(stored, 1);
    return in_place_of(node, Op::Gemm, {feed.value, matrix, bias(form, feed, weights)});
  } else {
    product = in_place_of(node, Op::MatMul, {feed.value, dequantize(stored, 1)});
  }
  ir::Value* addend = bias(form, feed, weights);
  return addend != nullptr ? op(Op::Add, {product, addend}) : product;
}

ir::Value* NodeWriter::apply(const Layer& layer, const Part& part, Form form, const Feed& feed,
                             const IntegerWeights& weights) {
  const ir::Node& node = model().node(part.node);
  if (layer.kind == Kind::Table) return look_up(node, feed, weights);
  if (layer.kind == Kind::Product) {
    ir::Value* sum = multiply(node, form, feed, weights);
    return part.has_addend ? op(Op::Add, {sum, node.input(2)}) : sum;
  }
  ir::Value* kernel =
      dequantize(store(*node.input(1), weights), layer.kind == Kind::Transposed ? 1 : 0);
  return in_place_of(node, node.op(), {feed.value, kernel, bias(form, feed, weights)},
                     node.attributes);
}

}  // namespace onnxsmith::quant
