#include "opt/attention/projection.h"

#include <algorithm>

#include "emit/floats.h"
#include "opt/algebra/layers.h"
#include "opt/attention/trace.h"
#include "tensor/recipes.h"

namespace onnxsmith::opt::attention {
namespace {

Tensor times(const Tensor& tensor, double factor) {
  if (factor == 1) return tensor;
  const DType wide = emit::working_type(tensor.dtype());
  const Tensor number = Tensor::from_doubles(wide, {}, {&factor, 1});
  return tensor::cast(tensor::multiply(tensor::cast(tensor, wide), number), tensor.dtype());
}

/// Stretches of a product's columns, all of one length.
struct Columns {
  Ints starts;
  int64_t count = 1, step = 1;

  /// From the last axis.
  Tensor of(const Tensor& tensor) const {
    const int64_t axis = tensor.rank() - 1;
    if (count == tensor.dims().back()) return tensor;
    std::vector<Tensor> parts;
    for (const int64_t start : starts)
      parts.push_back(tensor::slice(tensor, axis, start, count, step));
    return parts.size() == 1 ? parts.front() : tensor::concat(parts, axis);
  }
};

/// Those that the heads and their elements lie in, if all lie in the first row.
std::optional<Columns> columns_of(const View& heads, int64_t width) {
  constexpr int64_t kMostStretches = 1024;
  const Axis runs = View{.axes = {heads.axes[1], heads.axes[3]}}.runs();
  const auto offset = heads.offset.constant();
  if (!offset || runs.empty()) return std::nullopt;
  Columns columns = {.starts = {*offset}};
  for (const Run& run : runs) {
    const int64_t count = run.size.constant().value_or(0);
    const int64_t step = run.stride.constant().value_or(0);
    if (count == 0 || step == 0 || step >= width) return std::nullopt;
    if (std::ssize(columns.starts) * columns.count > kMostStretches) return std::nullopt;
    Ints starts;
    for (const int64_t start : columns.starts) {
      for (int64_t i = 0; i < columns.count; ++i) starts.push_back(start + i * columns.step);
    }
    columns = {starts, count, step};
  }
  const int64_t last = std::ranges::max(columns.starts) + (columns.count - 1) * columns.step;
  return last < width ? std::optional(columns) : std::nullopt;
}

/// The rows of `input` from which the batch entries and tokens of `heads` are computed.
std::optional<View> rows_of(const View& heads, int64_t columns, Value* input, int64_t width) {
  View rows = {.base = input, .axes = {heads.axes[0], heads.axes[2]}};
  for (Axis& axis : rows.axes) {
    for (Run& run : axis) {
      const auto stride = sym::exact_div(run.stride, columns);
      if (!stride || *stride == 0) return std::nullopt;
      run.stride = *stride * width;
    }
  }
  rows.axes.push_back(joined({{width, 1}}));
  return rows.can_build() ? std::optional(rows) : std::nullopt;
}

bool feeds_only(const Value* source, std::span<const Node* const> block) {
  constexpr size_t kMostLooks = 64;
  std::vector<const Value*> open = {source};
  for (size_t i = 0; i < open.size(); ++i) {
    for (const ir::Use& use : open[i]->uses()) {
      if (use.index < 3 && std::ranges::count(block, use.node) > 0) continue;
      if (!is_traced(*use.node, Through::LayoutAndScales) || open.size() > kMostLooks) return false;
      for (const Value* output : use.node->outputs()) {
        if (output != nullptr) open.push_back(output);
      }
    }
  }
  return true;
}

Tensor bias_or_zeros(const Projection& projection) {
  const Ints dims = {projection.weight.dims()[1]};
  return projection.bias.value_or(
      Tensor::from_doubles(projection.weight.dtype(), dims, std::vector<double>(dims[0])));
}

bool has_bias(const Heads& heads) { return heads.projection->bias.has_value(); }

}  // namespace

std::optional<Projection> as_projection(const View& heads, std::span<const Node* const> block) {
  const auto layer = algebra::producing_layer(heads.base);
  if (!layer || !(layer->node->is(Op::MatMul) || layer->node->is(Op::Gemm))) return std::nullopt;
  Node& product = *layer->node;
  const auto weight = algebra::Weight::of(*layer);
  const auto bias = algebra::bias_values(*layer);
  if (!weight || !bias || !product.input(0)->has_shape() ||
      product.attributes.integer("transA", 0) != 0) {
    return std::nullopt;
  }
  const auto columns = columns_of(heads, layer->channels);
  const auto input = rows_of(heads, layer->channels, product.input(0), weight->input_channels());
  if (!columns || !input) return std::nullopt;

  Projection projection = {
      .input = *input,
      .weight = times(columns->of(weight->as_matrix()), product.attributes.real("alpha", 1)),
      .product = &product,
      .is_private = &product.graph() == &block.front()->graph() && feeds_only(heads.base, block)};
  if (layer->bias() != nullptr) {
    projection.bias =
        columns->of(Tensor::from_doubles(heads.base->dtype(), {layer->channels}, *bias));
  }
  return projection;
}

Projection Projection::scaled(double factor) const {
  Projection result = *this;
  result.weight = times(weight, factor);
  if (bias) result.bias = times(*bias, factor);
  return result;
}

bool share_input(std::span<const Heads> parts) {
  return std::ranges::all_of(parts, [&](const Heads& part) {
    return part.projection && part.projection->input == parts.front().projection->input;
  });
}

Tensor joined_weights(std::span<const Heads> parts) {
  std::vector<Tensor> weights;
  for (const Heads& part : parts) weights.push_back(part.projection->weight);
  return tensor::concat(weights, 1);
}

Tensor joined_biases(std::span<const Heads> parts) {
  std::vector<Tensor> biases;
  for (const Heads& part : parts) biases.push_back(bias_or_zeros(*part.projection));
  return tensor::concat(biases, 0);
}

Value* pack_by_head(Builder& b, std::span<const Heads> parts) {
  const Heads& first = parts.front();
  const int64_t count = std::ssize(parts);
  const auto by_head = [&](const Tensor& tensor, const std::string& name) {
    const int64_t rows = tensor.size() / tensor.dims().back();
    const Tensor split = tensor::reshape(tensor, {rows, count, first.count, first.size});
    return b.model().new_constant(
        tensor::reshape(tensor::permute(split, {0, 2, 1, 3}), tensor.dims()), name);
  };
  Value* input = first.projection->input.build(b);
  Value* weight = by_head(joined_weights(parts), first.projection->product->input(1)->name);
  Value* all = b.op(Op::MatMul, {input, weight});
  if (std::ranges::any_of(parts, has_bias))
    all = emit::add(b, all, by_head(joined_biases(parts), {}));
  return View::of(all).build(b, {input->dim(0), input->dim(1), first.count, count, first.size});
}

}  // namespace onnxsmith::opt::attention
