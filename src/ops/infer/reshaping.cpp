// Operators that rearrange or repeat all elements, and those that read a shape.
#include <algorithm>
#include <numeric>

#include "ops/infer/inference.h"

namespace onnxsmith::ops {
namespace {

/// The elements keep their order.
void set_reshaped(Inference& in, std::optional<Shape> shape) {
  in.set_shape(std::move(shape));
  in.outputs[0].contents = in.input(0).contents;
}

/// Whether `other` is 0 wherever `size` is.
bool vanishes_with(const Expr& size, const Expr& other) {
  if (size == other) return true;
  const std::vector<sym::Term> terms = size.terms();
  int64_t common = 0;
  for (const sym::Term& term : terms) common = std::gcd(common, term.coefficient);
  if (sym::exact_div(other * common, size)) return true;
  // Such as n*n, or min(n, 512): the size is 0 only where its one symbol is.
  const Elements symbols = size.symbols();
  if (symbols.size() != 1 || symbols[0].range().min != 0) return false;
  const sym::Binding zero = {symbols[0], 0};
  const sym::Binding positive = {symbols[0], Expr::unknown({.min = 1})};
  return sym::substitute(other, {&zero, 1}) == 0 &&
         sym::substitute(size, {&positive, 1}).range().min > 0;
}

/// See the presumptions in `ops/infer.h`.
bool is_presumed_not_empty(const Inference& in, const Expr& size) {
  if (size.is_constant() || size.range().min > 0) return size.range().min > 0;
  return std::ranges::all_of(size.symbols(), [&](const Expr& symbol) {
    return symbol.presumed_positive() || sizes_an_input(in.node.graph().model(), symbol);
  });
}

/// Whether an entry of Reshape's target that is not negative is the size of the result, although a
/// 0 in it would copy the input's size.
bool zero_is_harmless(const Inference& in, const Shape& target, size_t axis) {
  const Shape* input = in.shape();
  const Expr& size = target[axis];
  if (size.range().min > 0) return true;
  if (input == nullptr) return false;
  if (axis >= input->size() || vanishes_with(size, (*input)[axis])) return true;
  // The input is then empty and the result is not, so the run fails.
  for (size_t other = 0; other < target.size(); ++other) {
    if (other != axis && !is_presumed_not_empty(in, target[other])) return false;
  }
  return vanishes_with(size, sym::product(*input));
}

void infer_reshape(Inference& in) {
  const Shape* input = in.shape();
  auto target = in.has(1) ? in.list(1) : integer_argument(in.node, "shape", 1);
  if (!target) return in.set_shape(std::nullopt);
  const bool zero_copies = in.attributes.integer("allowzero", 0) == 0;
  const auto wildcards = std::ranges::count(*target, Expr(-1));
  if (wildcards > 1) fail("its shape {} has more than one -1", sym::to_string(*target));

  Shape shape = *target;
  std::vector<size_t> open;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Expr& size = shape[axis];
    if (size.range().max < -1) fail("its shape {} is negative", sym::to_string(*target));
    const bool has_twin = input != nullptr && axis < input->size();
    if (size == 0 && zero_copies && input != nullptr && !has_twin) {
      fail("its shape {} copies an axis that the input lacks", sym::to_string(*target));
    }
    if (has_twin && (size == (*input)[axis] || (size == 0 && zero_copies))) {
      size = (*input)[axis];
      continue;
    }
    const bool may_be_wildcard = size == -1 || (wildcards == 0 && !sym::known_at_most(0, size));
    if (may_be_wildcard || (zero_copies && !zero_is_harmless(in, *target, axis))) {
      open.push_back(axis);
      size = 1;
    }
  }

  const Expr known = sym::product(shape);
  // Next to an empty axis any size would do. ONNX Runtime then fails, or with `allowzero` divides
  // the other sizes.
  const bool divides = input != nullptr && std::ranges::all_of(shape, [&](const Expr& size) {
                         return zero_copies || is_presumed_not_empty(in, size) ||
                                std::ranges::count(*input, size) > 0;
                       });
  for (const size_t axis : open) shape[axis] = Expr::unknown();
  if (input != nullptr && open.size() <= 1) {
    const Expr total = sym::product(*input);
    const auto rest = sym::exact_div(total, known);
    if (total.is_constant() && known.is_constant() &&
        (open.empty() ? total != known : !rest && total != 0)) {
      fail("{} cannot take the shape {}", sym::to_string(*input), sym::to_string(*target));
    }
    if (!open.empty() && known != 0 && (wildcards == 1 ? divides : known.range().min > 0)) {
      shape[open[0]] = rest ? *rest : sym::floor_div(total, known);
    }
  }
  set_reshaped(in, std::move(shape));
}

void infer_flatten(Inference& in) {
  const Shape* input = in.shape();
  int64_t axis = in.attributes.integer("axis", 1);
  if (input == nullptr)
    return in.set_shape(Shape{axis == 0 ? 1 : Expr::unknown(), Expr::unknown()});
  if (axis != std::ssize(*input)) axis = normalize_axis(axis, std::ssize(*input));
  const std::span dims = *input;
  set_reshaped(in, Shape{sym::product(dims.first(axis)), sym::product(dims.subspan(axis))});
}

void infer_squeeze(Inference& in) {
  const Shape* input = in.shape();
  const bool adds = in.node.is(Op::Unsqueeze);
  const auto axes = squeeze_axes(in.node);
  if (!axes) {
    const int64_t count = static_size(in.node.input(1)).value_or(0);
    if (input == nullptr || count <= 0 || count > (adds ? kMaxRank : std::ssize(*input))) {
      return in.set_shape(std::nullopt);
    }
    return in.set_shape(unknown_shape(input->size() + (adds ? count : -count)));
  }
  Shape shape = *input;
  if (adds) {
    for (const int64_t axis : *axes) shape.insert(shape.begin() + axis, 1);
  } else {
    for (auto axis = axes->rbegin(); axis != axes->rend(); ++axis) {
      same_size(shape[*axis], 1);
      shape.erase(shape.begin() + *axis);
    }
  }
  set_reshaped(in, std::move(shape));
}

void infer_transpose(Inference& in) {
  const auto perm = permutation(in.node);
  if (!perm) return in.set_shape(std::nullopt);
  const Shape input = in.shape_of_rank(0, perm->size());
  Shape shape;
  for (const int64_t axis : *perm) shape.push_back(input[axis]);
  in.set_shape(std::move(shape));
  if (in.contents() == nullptr) return;
  in.fill([&](const Ints& position) {
    Ints source(position.size());
    for (size_t i = 0; i < position.size(); ++i) source[(*perm)[i]] = position[i];
    return element_at(in.input(0), source);
  });
}

void infer_expand(Inference& in) {
  auto target = in.list(1);
  if (in.shape() == nullptr || !target) return in.set_shape(std::nullopt);
  for (Expr& size : *target) size = sym::narrowed(size, sym::kSizeRange);
  in.set_shape(broadcast_shapes(*in.shape(), *target));
  if (in.contents() == nullptr) return;
  in.fill([&](const Ints& position) { return element_at(in.input(0), position); });
}

void infer_tile(Inference& in) {
  const auto repeats = in.list(1);
  if (!repeats || in.has(2)) return in.set_shape(unknown_like(in.shape()));
  const Shape input = in.shape_of_rank(0, repeats->size());
  Shape shape = input;
  for (size_t i = 0; i < shape.size(); ++i) shape[i] = shape[i] * (*repeats)[i];
  in.set_shape(std::move(shape));
  if (in.contents() == nullptr) return;
  in.fill([&](Ints position) {
    for (size_t i = 0; i < position.size(); ++i) position[i] %= input[i].constant().value_or(1);
    return element_at(in.input(0), position);
  });
}

void infer_shape(Inference& in) {
  const Shape* input = in.shape();
  if (input == nullptr) return in.set(0, DType::Int64, unknown_shape(1));
  const int64_t rank = std::ssize(*input);
  const auto bound = [&](std::string_view name, int64_t otherwise) {
    const int64_t axis = in.attributes.integer(name, otherwise);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound("start", 0);
  const int64_t end = std::max(start, bound("end", rank));
  in.set(0, DType::Int64, Shape{end - start});
  in.outputs[0].contents.emplace(input->begin() + start, input->begin() + end);
}

void infer_size(Inference& in) {
  in.set(0, DType::Int64, Shape{});
  in.outputs[0].contents = {in.shape() != nullptr ? sym::product(*in.shape()) : Expr::unknown()};
}

void infer_block_move(Inference& in) {
  const Shape x = in.shape_of_rank(0, 4);
  const Expr block = in.attributes.integer("blocksize", 0);
  if (block.range().min < 1) fail("its block size is not positive");
  if (in.node.is(Op::DepthToSpace)) {
    in.set_shape(Shape{x[0], sym::floor_div(x[1], block * block), x[2] * block, x[3] * block});
  } else {
    in.set_shape(Shape{x[0], x[1] * block * block, sym::floor_div(x[2], block),
                       sym::floor_div(x[3], block)});
  }
}

}  // namespace

void add_reshaping_rules(Rules& rules) {
  rules.add({Op::DepthToSpace, Op::SpaceToDepth}, infer_block_move);
  rules.add({Op::Expand}, infer_expand);
  rules.add({Op::Flatten}, infer_flatten);
  rules.add({Op::Reshape}, infer_reshape);
  rules.add({Op::Shape}, infer_shape);
  rules.add({Op::Size}, infer_size);
  rules.add({Op::Squeeze, Op::Unsqueeze}, infer_squeeze);
  rules.add({Op::Tile}, infer_tile);
  rules.add({Op::Transpose}, infer_transpose);
}

}  // namespace onnxsmith::ops
