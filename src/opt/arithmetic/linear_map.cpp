#include "opt/arithmetic/linear_map.h"

#include <algorithm>
#include <array>
#include <functional>

#include "base/error.h"
#include "emit/arithmetic.h"
#include "ops/arguments.h"
#include "opt/algebra/layers.h"
#include "opt/layout/rearrangement.h"
#include "run/session.h"
#include "tensor/recipes.h"

namespace onnxsmith::opt::arithmetic {
namespace {

using algebra::Doubles;

bool all_equal(const auto& values, double wanted) {
  return std::ranges::all_of(values, [&](auto value) { return value == wanted; });
}

Tensor filled(DType dtype, const Ints& dims, double value) {
  return tensor::expand(Tensor::from_doubles(dtype, {}, {&value, 1}), dims);
}

/// The identity matrix, as a view of one row.
Tensor identity(DType dtype, int64_t size) {
  Doubles row(2 * size - 1, 0);
  row[size - 1] = 1;
  return Tensor::strided(dtype, {size, size}, {-1, 1}, size - 1,
                         Tensor::from_doubles(dtype, {2 * size - 1}, row).bytes());
}

bool read_window(const Node& conv, LinearMap& map) {
  const size_t axes = map.weight.rank() - 2;
  map.groups = conv.attributes.integer("group", 1);
  map.strides = conv.attributes.integers("strides", Ints(axes, 1));
  map.dilations = conv.attributes.integers("dilations", Ints(axes, 1));
  map.pads = conv.attributes.integers("pads", Ints(2 * axes, 0));
  if (axes == 0 || map.strides.size() != axes || map.dilations.size() != axes ||
      map.pads.size() != 2 * axes || std::ranges::min(map.dilations) < 1) {
    return false;
  }
  const std::string padding = conv.attributes.text("auto_pad", "NOTSET");
  if (!padding.starts_with("SAME")) return padding == "NOTSET" || all_equal(map.pads, 0);
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t total = (map.weight.dims()[axis + 2] - 1) * map.dilations[axis];
    map.pads[axis] = padding == "SAME_UPPER" ? total / 2 : total - total / 2;
    map.pads[axis + axes] = total - map.pads[axis];
  }
  return all_equal(map.strides, 1);
}

std::optional<LinearMap> from_layer(const algebra::Layer& layer, std::optional<Doubles> bias) {
  const Node& node = *layer.node;
  if (!node.is(Op::Conv) && !node.is(Op::Gemm) && !node.is(Op::MatMul)) return std::nullopt;
  const auto weight = algebra::Weight::of(layer);
  Value* x = node.input(0);
  // In half precision, a sum such as w + 1 would lose the digits of w.
  if (!weight || !bias || !x->has_shape() || x->constant() || bits(x->dtype()) < 32 ||
      node.attributes.integer("transA", 0) != 0) {
    return std::nullopt;
  }
  LinearMap map{.x = x, .bias = std::move(*bias), .origin = &node};
  if (node.is(Op::Conv)) {
    map.weight = *layer.weight()->constant();
    return read_window(node, map) ? std::optional(map) : std::nullopt;
  }
  map.weight = tensor::permute(weight->as_matrix(), {1, 0});
  if (const double alpha = node.attributes.real("alpha", 1); alpha != 1)
    map.weight = tensor::multiply(map.weight, filled(x->dtype(), {}, alpha));
  return map;
}

int64_t taps(const LinearMap& map) {
  return element_count(std::span(map.weight.dims()).subspan(2));
}

bool is_pointwise(const LinearMap& map) {
  return taps(map) == 1 && all_equal(map.strides, 1) && all_equal(map.pads, 0);
}

/// Both are taken as matrices that meet in `inner` elements.
Tensor product(Builder& b, const Tensor& left, const Tensor& right, int64_t inner,
               Weights weights) {
  const int64_t rows = left.size() / inner;
  const int64_t columns = right.size() / inner;
  if (weights == Weights::Blank) return filled(left.dtype(), {rows, columns}, 1);
  const Values factors = {b.model().new_constant(tensor::reshape(left, {rows, inner})),
                          b.model().new_constant(tensor::reshape(right, {inner, columns}))};
  const auto result = run::evaluate(*b.op(Op::MatMul, factors)->producer());
  if (!result) unsupported("ONNX Runtime cannot multiply the weights");
  return result->front();
}

/// The same weight for fewer groups: zeros join the channels that were in different ones.
Tensor regrouped(const LinearMap& map, int64_t groups) {
  const int64_t joined = map.groups / groups;
  if (joined == 1) return map.weight;
  Ints dims = map.weight.dims();
  const Tensor blocks = tensor::reshape(
      map.weight, {groups, joined, dims[0] / map.groups, 1, map.weight.size() / dims[0]});
  const Tensor diagonal =
      tensor::reshape(identity(map.weight.dtype(), joined), {1, joined, 1, joined, 1});
  dims[1] *= joined;
  return tensor::reshape(tensor::multiply(blocks, diagonal), dims);
}

Tensor padded(const Tensor& x, int64_t axis, int64_t before, int64_t after) {
  const auto zeros = [&](int64_t count) {
    Ints dims = x.dims();
    dims[axis] = count;
    return filled(x.dtype(), dims, 0);
  };
  return tensor::concat(std::array{zeros(before), x, zeros(after)}, axis);
}

}  // namespace

std::optional<LinearMap> as_map(Node& node) {
  const auto layer = algebra::as_layer(node);
  if (!layer) return std::nullopt;
  const bool adds_computed = node.is(Op::Gemm) && node.input(2) && !node.input(2)->constant();
  return from_layer(*layer, adds_computed ? Doubles(layer->channels, 0) : bias_values(*layer));
}

std::optional<LinearMap> map_to(const Value* value) {
  const auto layer = algebra::producing_layer(value);
  return layer ? from_layer(*layer, bias_values(*layer)) : std::nullopt;
}

LinearMap scaling(Value* x, const algebra::Coefficients& step, const LinearMap& like) {
  Ints dims(like.weight.rank(), 1);
  dims[0] = like.outputs();
  const Ints ones(like.strides.size(), 1);
  return {.x = x,
          .weight = Tensor::from_doubles(x->dtype(), dims, step.scale),
          .bias = step.shift,
          .groups = like.outputs(),
          .strides = ones,
          .dilations = ones,
          .pads = Ints(like.pads.size(), 0)};
}

Value* behind_views(Value* value, bool only_private) {
  constexpr int kLongestChain = 4;
  for (int step = 0; step < kLongestChain; ++step) {
    const Node* view = layout::view_producer(value);
    if (view == nullptr) break;
    Value* source = view->input(0);
    if (value->rank() == 0 || source->rank() == 0 || source->dim(-1) != value->dim(-1) ||
        (only_private && source->only_reader() == nullptr)) {
      break;
    }
    value = source;
  }
  return value;
}

std::optional<LinearMap> compose(Builder& b, const LinearMap& first, const LinearMap& second,
                                 Weights weights) {
  const int64_t between = first.outputs();
  if (first.groups != 1 || second.groups != 1 || first.weight.rank() != second.weight.rank() ||
      second.weight.dims()[1] != between) {
    return std::nullopt;
  }
  const bool is_biased = !all_equal(first.bias, 0);
  LinearMap both = is_pointwise(second) ? first : second;
  both.x = first.x;
  both.origin = second.origin;
  Ints dims = both.weight.dims();
  dims[0] = second.outputs();
  dims[1] = first.weight.dims()[1];
  // [outputs, taps, between]
  const Tensor rows =
      tensor::permute(tensor::reshape(second.weight, {dims[0], between, taps(second)}), {0, 2, 1});
  if (is_pointwise(second)) {
    both.weight = tensor::reshape(product(b, rows, first.weight, between, weights), dims);
  } else if (is_pointwise(first) && (!is_biased || all_equal(second.pads, 0))) {
    const Tensor by_tap = tensor::reshape(product(b, rows, first.weight, between, weights),
                                          {dims[0], taps(second), dims[1]});
    both.weight = tensor::reshape(tensor::permute(by_tap, {0, 2, 1}), dims);
  } else {
    return std::nullopt;  // The second's padding would have to hold the first's bias.
  }
  both.bias = second.bias;
  if (!is_biased) return both;
  const Tensor shift = Tensor::from_doubles(rows.dtype(), {between}, first.bias);
  const Doubles response = product(b, rows, shift, between, weights).to_doubles();
  for (size_t i = 0; i < response.size(); ++i) both.bias[i / taps(second)] += response[i];
  return both;
}

std::optional<LinearMap> sum(const LinearMap& host, const LinearMap& guest) {
  if (host.weight.rank() != guest.weight.rank() || host.outputs() != guest.outputs() ||
      host.strides != guest.strides || guest.groups % host.groups != 0) {
    return std::nullopt;
  }
  Tensor weight = regrouped(guest, host.groups);
  for (size_t i = 0; i < host.strides.size(); ++i) {
    const auto axis = static_cast<int64_t>(i) + 2;
    const int64_t own = guest.weight.dims()[axis];
    // How far into the host's window the guest's first tap lies.
    const int64_t reach = host.pads[i] - guest.pads[i];
    const int64_t before = reach / host.dilations[i];
    const int64_t after = host.weight.dims()[axis] - before - own;
    if (reach < 0 || reach % host.dilations[i] != 0 || after < 0 ||
        (own > 1 && guest.dilations[i] != host.dilations[i])) {
      return std::nullopt;
    }
    weight = padded(weight, axis, before, after);
  }
  if (weight.dims() != host.weight.dims()) return std::nullopt;
  LinearMap both = host;
  both.weight = tensor::add(host.weight, weight);
  std::ranges::transform(host.bias, guest.bias, both.bias.begin(), std::plus());
  return both;
}

Value* write(Builder& b, const LinearMap& map) {
  const auto name_of = [&](size_t input) {
    return map.origin->input(input) != nullptr ? map.origin->input(input)->name : std::string();
  };
  Value* weight = b.model().new_constant(
      map.is_matrix() ? tensor::permute(map.weight, {1, 0}) : map.weight, name_of(1));
  Value* bias = nullptr;
  if (!all_equal(map.bias, 0)) {
    bias = b.model().new_constant(Tensor::from_doubles(map.x->dtype(), {map.outputs()}, map.bias),
                                  map.is_matrix() ? std::string() : name_of(2));
  }
  Value* result = nullptr;
  if (!map.is_matrix()) {
    const Ints kernel(map.weight.dims().begin() + 2, map.weight.dims().end());
    result = b.op(Op::Conv, {map.x, weight, std::exchange(bias, nullptr)},
                  {{"dilations", map.dilations},
                   {"group", map.groups},
                   {"kernel_shape", kernel},
                   {"pads", map.pads},
                   {"strides", map.strides}});
  } else if (bias != nullptr && map.x->rank() == 2) {
    result = b.op(Op::Gemm, {map.x, weight, std::exchange(bias, nullptr)});
  } else {
    result = b.op(Op::MatMul, {map.x, weight});
  }
  result->producer()->name = map.origin->name;
  if (map.origin->origin) result->producer()->origin = map.origin->origin;
  return bias != nullptr ? emit::add(b, result, bias) : result;
}

}  // namespace onnxsmith::opt::arithmetic
