#include "opt/structure/constant_recipes.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "ops/views.h"
#include "opt/structure/facts.h"
#include "tensor/recipes.h"

namespace onnxsmith::opt::structure {
namespace {

using Tensors = std::vector<Tensor>;

/// Above this, starting ONNX Runtime for its vectorized kernels pays.
constexpr int64_t kMostElementsComputed = 1 << 16;

std::optional<Tensor> slice(const Node& node, Tensor x) {
  const auto ranges = ops::slice_ranges(node);
  if (!ranges) return std::nullopt;
  for (const ops::SliceRange& range : *ranges) {
    const auto [start, count] = ops::pick(range, x.dims().at(range.axis));
    if (!start.is_constant() || !count.is_constant()) return std::nullopt;
    x = tensor::slice(x, range.axis, *start.constant(), *count.constant(), range.step);
  }
  return x;
}

/// Indices that follow each other are a slice.
std::optional<Tensor> gather(const Node& node, const Tensor& x, const Tensor& indices,
                             const Ints& dims) {
  const int64_t axis = ops::normalize_axis(node.attributes.integer("axis", 0), x.rank());
  const int64_t size = x.dims()[axis];
  Ints positions = indices.to_ints();
  for (int64_t& position : positions) {
    if (position < -size || position >= size) return std::nullopt;
    if (position < 0) position += size;
  }
  const auto jumps = [](int64_t a, int64_t b) { return b != a + 1; };
  if (positions.empty() || std::ranges::adjacent_find(positions, jumps) != positions.end())
    return std::nullopt;
  return tensor::reshape(tensor::slice(x, axis, positions[0], std::ssize(positions)), dims);
}

/// Each axis gets a new one in front of it, along which it is repeated.
Tensor tile(const Tensor& x, const Ints& dims) {
  Ints spaced;
  Ints repeated;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const int64_t size = x.dims().at(axis);
    spaced.insert(spaced.end(), {1, size});
    repeated.insert(repeated.end(), {size != 0 ? dims[axis] / size : 1, size});
  }
  return tensor::reshape(tensor::expand(tensor::reshape(x, spaced), repeated), dims);
}

std::optional<Tensor> rearrange(const Node& node, const Tensors& inputs, const Ints& dims) {
  const Tensor& x = inputs[0];
  if (!tensor::can_rearrange(x.dtype())) return std::nullopt;
  switch (node.op()) {
    case Op::Flatten:
    case Op::Reshape:
    case Op::Squeeze:
    case Op::Unsqueeze:
      return tensor::reshape(x, dims);
    case Op::Transpose: {
      const auto order = ops::permutation(node);
      return order ? std::optional(tensor::permute(x, *order)) : std::nullopt;
    }
    case Op::Expand:
      return tensor::expand(x, dims);
    case Op::Tile:
      return tile(x, dims);
    case Op::Slice:
      return slice(node, x);
    case Op::Gather:
      return inputs.size() == 2 ? gather(node, x, inputs[1], dims) : std::nullopt;
    case Op::Concat:
      return tensor::concat(inputs,
                            ops::normalize_axis(node.attributes.integer("axis", 0), x.rank()));
    default:
      return std::nullopt;
  }
}

std::optional<Tensor> generate(const Node& node, const Tensors& inputs, const Ints& dims) {
  if (node.is(Op::ConstantOfShape)) {
    const Tensor* given = node.attributes.get<Tensor>("value");
    const Tensor filler =
        given != nullptr ? *given : Tensor::from_ints(DType::Float32, {}, Ints{0});
    if (!tensor::can_rearrange(filler.dtype())) return std::nullopt;
    return tensor::expand(tensor::reshape(filler, {}), dims);
  }
  if (!node.is(Op::Range) || inputs.size() != 3 || !is_integer(inputs[0].dtype()) ||
      inputs[0].size() != 1 || inputs[2].size() != 1) {
    return std::nullopt;
  }
  const int64_t step = inputs[2].to_ints()[0];
  Ints numbers(element_count(dims), inputs[0].to_ints()[0]);
  for (size_t i = 1; i < numbers.size(); ++i) numbers[i] = numbers[i - 1] + step;
  return Tensor::from_ints(inputs[0].dtype(), dims, numbers);
}

/// Those that IEEE 754 rounds correctly, so that every runtime agrees.
std::function<double(double)> exact_function(Op op) {
  switch (op) {
    case Op::Abs:
      return [](double x) { return std::abs(x); };
    case Op::Ceil:
      return [](double x) { return std::ceil(x); };
    case Op::Floor:
      return [](double x) { return std::floor(x); };
    case Op::Neg:
      return [](double x) { return -x; };
    case Op::Reciprocal:
      return [](double x) { return 1 / x; };
    case Op::Sqrt:
      return [](double x) { return std::sqrt(x); };
    default:
      return nullptr;
  }
}

/// ONNX leaves open what a float becomes that an integer type cannot hold.
bool casts_plainly(const Tensor& x, DType to) {
  if (!is_float(x.dtype()) || !is_integer(to)) return true;
  const auto fits = [&](double number) { return number >= lowest(to) && number < highest(to); };
  return x.size() <= kMostElementsComputed && std::ranges::all_of(x.to_doubles(), fits);
}

std::optional<Tensor> compute(const Node& node, const Tensors& inputs) {
  const Tensor& x = inputs[0];
  if (!is_arithmetic(x.dtype())) return std::nullopt;
  if (node.is(Op::Cast)) {
    const DType to = node.output()->dtype();
    return is_arithmetic(to) && casts_plainly(x, to) ? std::optional(tensor::cast(x, to))
                                                     : std::nullopt;
  }
  if (!is_float(x.dtype())) return std::nullopt;
  if (inputs.size() == 2) {
    if (node.is(Op::Add)) return tensor::add(x, inputs[1]);
    if (node.is(Op::Sub)) return tensor::subtract(x, inputs[1]);
    if (node.is(Op::Mul)) return tensor::multiply(x, inputs[1]);
    if (node.is(Op::Div)) return tensor::divide(x, inputs[1]);
  }
  const auto function = exact_function(node.op());
  if (!function || x.size() > kMostElementsComputed) return std::nullopt;
  std::vector<double> numbers = x.to_doubles();
  std::ranges::transform(numbers, numbers.begin(), function);
  return Tensor::from_doubles(x.dtype(), x.dims(), numbers);
}

std::optional<Tensors> split(const Node& node, const Tensor& x) {
  const auto split = ops::as_split(node);
  const auto sizes = split ? sym::constants(split->sizes) : std::nullopt;
  if (!sizes || sizes->size() != node.outputs().size() || !tensor::can_rearrange(x.dtype()))
    return std::nullopt;
  Tensors parts;
  int64_t start = 0;
  for (const int64_t size : *sizes) {
    parts.push_back(tensor::slice(x, split->axis, start, size));
    start += size;
  }
  return parts;
}

}  // namespace

std::optional<Tensors> fold_by_recipe(const Node& node, const Tensors& inputs) {
  if (node.input(0) == nullptr) return std::nullopt;
  if (node.is(Op::Split)) return split(node, inputs[0]);
  const bool complete = node.is(Op::Slice) || std::ranges::count(node.inputs(), nullptr) == 0;
  if (!complete || node.outputs().size() != 1 || node.output() == nullptr) return std::nullopt;
  const auto dims = static_dims(*node.output());
  if (!dims) return std::nullopt;
  std::optional<Tensor> result = rearrange(node, inputs, *dims);
  if (!result) result = generate(node, inputs, *dims);
  if (!result) result = compute(node, inputs);
  return result ? std::optional(Tensors{*result}) : std::nullopt;
}

}  // namespace onnxsmith::opt::structure
