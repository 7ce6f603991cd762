#include "aten/lowerings/quantized/grid.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <unordered_map>
#include <vector>

#include "aten/lowerings/numbers.h"
#include "base/error.h"
#include "emit/arithmetic.h"
#include "emit/layout.h"
#include "ops/arguments.h"
#include "ops/quantization.h"
#include "ops/schema.h"
#include "run/session.h"
#include "tensor/recipes.h"

namespace onnxsmith::aten {
namespace {

using ir::Attributes;

constexpr size_t kLargestCone = 32;
constexpr int64_t kSmallResult = 1 << 16;
constexpr int kFirstWithAxis = 13;
constexpr int kFirstWith16Bits = 21;

/// The nodes that compute `value` from constants, in order. Absent if it needs more.
std::optional<std::vector<const ir::Node*>> constant_cone(const Value* value) {
  std::vector<const ir::Node*> cone;
  int64_t largest = kSmallResult;
  for (std::vector<const Value*> pending = {value}; !pending.empty();) {
    const Value* next = pending.back();
    pending.pop_back();
    if (next == nullptr) continue;
    if (next->constant() != nullptr) {
      largest = std::max(largest, next->constant()->size());
      continue;
    }
    const ir::Node* node = next->producer();
    if (node == nullptr || cone.size() == kLargestCone || ir::is_composite(node->op()) ||
        ops::dequantizes(*node) || !node->subgraphs().empty() || !ops::is_deterministic(*node)) {
      return std::nullopt;
    }
    if (std::ranges::count(cone, node) > 0) continue;
    cone.push_back(node);
    pending.insert(pending.end(), node->inputs().begin(), node->inputs().end());
  }
  if (ops::static_size(value).value_or(INT64_MAX) > largest) return std::nullopt;
  std::ranges::sort(cone, {}, &ir::Node::id);
  return cone;
}

/// A scale or zero point with the rank that ONNX wants, as a constant where it can be one.
Value* parameter(Builder& b, const Datum& datum, bool per_channel) {
  Value* value = as_value(b, datum);
  if (const auto known = constant_result(b, value)) {
    if (!per_channel && known->size() != 1) fail("a tensor has {} scales", known->size());
    return b.constant(tensor::reshape(*known, per_channel ? Ints{known->size()} : Ints{}));
  }
  return reshape(b, value, per_channel ? Shape{sym::product(value->shape())} : Shape{});
}

Value* converted(Builder& b, Value* value, DType dtype) {
  const Tensor* known = value->constant();
  if (known == nullptr) return cast(b, value, dtype);
  return b.constant(Tensor::from_doubles(dtype, known->dims(), known->to_doubles()));
}

std::vector<double> known_numbers(const Value* value) {
  return value->constant() != nullptr ? value->constant()->to_doubles() : std::vector<double>();
}

Attributes axis_of(const Grid& grid) {
  return grid.axis ? Attributes{{"axis", *grid.axis}} : Attributes{};
}

void check_codes(const Builder& b, DType codes) {
  if (!b.supports(Op::QuantizeLinear, DType::Float32)) {
    unsupported("ONNX Runtime has no QuantizeLinear at opset {}. Export at a lower one", b.opset());
  }
  if (bits(codes) == 16 && b.opset() < kFirstWith16Bits) {
    unsupported(
        "16-bit quantization needs opset {0}, but the model has opset {1}. Export at opset {0} or "
        "later, or quantize to 8 bits",
        kFirstWith16Bits, b.opset());
  }
}

Tensor quantize_now(const Tensor& x, const Grid& grid, CodeRange range) {
  const std::vector<double> scales = known_numbers(grid.scale);
  const std::vector<double> zeros = known_numbers(grid.zero_point);
  if (grid.axis && x.dims().at(*grid.axis) != std::ssize(scales)) {
    fail("{} scales do not fit a weight of {}", scales.size(), to_string(x));
  }
  const int64_t run =
      grid.axis ? element_count(std::span(x.dims()).subspan(*grid.axis + 1)) : x.size();
  const Tensor source = tensor::cast(x, DType::Float32);
  std::vector<float> numbers(run);
  std::vector<int32_t> codes(x.size());
  for (int64_t start = 0; start < x.size(); start += run) {
    source.read(start * sizeof(float), std::as_writable_bytes(std::span(numbers)));
    const size_t channel = start / run % scales.size();
    // PyTorch multiplies by the reciprocal, which decides some ties otherwise than a division.
    const float inverse = 1.0F / static_cast<float>(scales[channel]);
    const double zero = zeros.at(channel);
    for (int64_t i = 0; i < run; ++i) {
      const double code = std::nearbyint(numbers[i] * inverse) + zero;
      codes[start + i] = static_cast<int32_t>(std::fmin(std::fmax(code, range.low), range.high));
    }
  }
  const Tensor narrow =
      tensor::cast(Tensor::copy_of(DType::Int32, x.dims(), std::as_bytes(std::span(codes))),
                   grid.zero_point->dtype());
  return Tensor::view(narrow.dtype(), narrow.dims(), narrow.bytes());
}

}  // namespace

CodeRange full_range(DType codes) {
  return {static_cast<int64_t>(lowest(codes)), static_cast<int64_t>(highest(codes))};
}

Grid make_grid(Builder& b, const Datum& scale, const Datum& zero_point, std::optional<int64_t> axis,
               DType codes) {
  if (!is_integer(codes) || !is_arithmetic(codes) || (bits(codes) > 16 && codes != DType::Int32)) {
    unsupported("quantization to {} is not supported. Quantize to int8 or uint8", name(codes));
  }
  if (axis && b.opset() < kFirstWithAxis) {
    unsupported(
        "per-channel quantization needs opset {0}, but the model has opset {1}. Export at opset "
        "{0} or later, or quantize the weights per tensor",
        kFirstWithAxis, b.opset());
  }
  Value* steps = converted(b, parameter(b, scale, axis.has_value()), DType::Float32);
  for (const double step : known_numbers(steps)) {
    if (!(step > 0 && std::isfinite(step))) {
      fail("a scale is {}, but must be positive and finite. Calibrate the model again", step);
    }
  }
  Value* zeros = zero_point.is_none()
                     ? parameter(b, fill(b, b.scalar(0, codes), steps->shape()), axis.has_value())
                     : parameter(b, zero_point, axis.has_value());
  for (const double zero : known_numbers(zeros)) {
    if (zero != std::floor(zero) || zero < lowest(codes) || zero > highest(codes)) {
      unsupported(
          "a zero point is {}, but ONNX takes only a whole number that {} holds. Quantize with the "
          "scheme per_tensor_affine, per_channel_affine or a symmetric one",
          zero, name(codes));
    }
  }
  return {steps, converted(b, zeros, codes), axis};
}

Value* quantize(Builder& b, Value* x, const Grid& grid, CodeRange range) {
  const DType codes = grid.zero_point->dtype();
  check_codes(b, codes);
  const CodeRange full = full_range(codes);
  range = {std::max(range.low, full.low), std::min(range.high, full.high)};
  if (grid.scale->constant() != nullptr && grid.zero_point->constant() != nullptr) {
    if (const auto weight = constant_result(b, x)) {
      return b.model().new_constant(quantize_now(*weight, grid, range), x->name);
    }
  }
  if (codes == DType::Int32) {
    unsupported("ONNX quantizes no activation to 32 bits. Quantize it to quint8 or qint8");
  }
  Value* result = b.op(Op::QuantizeLinear,
                       {cast(b, x, DType::Float32), grid.scale, grid.zero_point}, axis_of(grid));
  // Clipping the codes leaves the operator before them next to its QuantizeLinear.
  const auto bound = [&](int64_t wanted, int64_t widest) {
    return wanted != widest ? b.scalar(static_cast<double>(wanted), codes) : nullptr;
  };
  return clip(b, result, bound(range.low, full.low), bound(range.high, full.high));
}

Value* dequantize(Builder& b, Value* codes, const Grid& grid) {
  check_codes(b, codes->dtype());
  Value* zero_point = grid.zero_point;
  if (codes->dtype() == DType::Int32 && zero_point != nullptr) {
    if (zero_point->constant() == nullptr || zero_point->constant()->uniform_value() != 0) {
      unsupported("ONNX takes no zero point for 32-bit codes. Quantize them symmetrically");
    }
    zero_point = nullptr;
  }
  return b.op(Op::DequantizeLinear, {codes, grid.scale, zero_point}, axis_of(grid));
}

Grid grid_of(const ir::Node& node) {
  Grid grid = {node.input(1), node.input(2)};
  if (grid.scale->rank() > 0) grid.axis = node.attributes.integer("axis", 1);
  return grid;
}

const ir::Node* stored_weight(const Value* value) {
  const ir::Node* node = value->producer(Op::DequantizeLinear);
  const auto is_known = [](const Value* x) { return x == nullptr || x->constant() != nullptr; };
  return node != nullptr && std::ranges::all_of(node->inputs(), is_known) ? node : nullptr;
}

std::optional<Tensor> constant_result(Builder& b, Value* value) {
  if (value->constant() != nullptr) return *value->constant();
  const auto cone = constant_cone(value);
  if (!cone) return std::nullopt;
  std::unordered_map<const Value*, Value*> known;
  for (const ir::Node* node : *cone) {
    Values inputs = node->inputs();
    for (Value*& input : inputs) {
      if (const auto found = known.find(input); found != known.end()) input = found->second;
    }
    ir::Node& twin = *b.copy(*node, inputs).at(0)->producer();
    const auto results = run::evaluate(twin);
    twin.graph().remove(twin);
    if (!results) return std::nullopt;
    for (size_t i = 0; i < results->size(); ++i) {
      if (node->output(i) != nullptr)
        known[node->output(i)] = b.model().new_constant((*results)[i]);
    }
  }
  return *known.at(value)->constant();
}

}  // namespace onnxsmith::aten
