#include "verify/roles.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <unordered_set>

#include "ir/model.h"
#include "ops/arguments.h"
#include "ops/views.h"

namespace onnxsmith::verify {
namespace {

using ir::Op;
using Kind = Role::Kind;

bool is_any(const ir::Node& node, std::initializer_list<Op> ops) {
  return std::ranges::count(ops, node.op()) > 0;
}

/// Whether the elements of this input reach the outputs as they are.
bool passes_on(const ir::Use& use) {
  const ir::Node& node = *use.node;
  if (is_any(node, {Op::Concat, Op::Min, Op::Max})) return true;
  if (node.is(Op::Where)) return use.index > 0;
  return use.index == 0 &&
         is_any(node, {Op::Cast, Op::CastLike, Op::Identity, Op::Reshape, Op::Squeeze,
                       Op::Unsqueeze, Op::Flatten, Op::Transpose, Op::Slice, Op::Split, Op::Expand,
                       Op::Tile, Op::Pad, Op::Gather, Op::GatherElements, Op::GatherND, Op::Clip,
                       Op::ReduceMax, Op::ReduceMin});
}

bool gives_size(const ir::Use& use) {
  const ir::Node& node = *use.node;
  if (is_any(node, {Op::Range, Op::ConstantOfShape})) return true;
  if (is_any(node, {Op::Loop, Op::HannWindow, Op::HammingWindow, Op::BlackmanWindow}))
    return use.index == 0;
  if (is_any(node, {Op::Resize, Op::Slice})) return use.index > 0;
  return use.index == 1 &&
         is_any(node, {Op::Reshape, Op::Expand, Op::Tile, Op::Pad, Op::TopK, Op::Split,
                       Op::Upsample, Op::OneHot, Op::NonMaxSuppression});
}

/// A dimension of one of the node's inputs; a new symbol if it is not known.
sym::Expr size_of(const ir::Node& node, size_t input, int64_t axis) {
  const ir::Value* value = node.input(input);
  const bool known =
      value != nullptr && value->has_shape() && axis >= -value->rank() && axis < value->rank();
  return known ? value->dim(axis) : sym::Expr::unknown();
}

std::optional<int64_t> vector_length(const ir::Value& value) {
  return value.has_shape() && value.rank() == 1 ? value.dim(0).constant() : std::nullopt;
}

/// The sizes of the axes that this input indexes; none if it is no index.
ir::Shape index_limits(const ir::Use& use) {
  const ir::Node& node = *use.node;
  const auto* axis = node.attributes.get<int64_t>("axis");
  if (use.index == 1 &&
      is_any(node, {Op::Gather, Op::GatherElements, Op::Scatter, Op::ScatterElements})) {
    return {size_of(node, 0, axis != nullptr ? *axis : 0)};
  }
  if (use.index == 1 && is_any(node, {Op::GatherND, Op::ScatterND})) {
    const int64_t first = node.attributes.integer("batch_dims", 0);
    const int64_t count =
        std::clamp<int64_t>(size_of(node, 1, -1).constant().value_or(1), 1, ir::kMaxContents);
    ir::Shape limits;
    for (int64_t i = 0; i < count && first >= 0 && first < ir::kMaxContents; ++i)
      limits.push_back(size_of(node, 0, first + i));
    return limits;
  }
  if (use.index == 1 &&
      is_any(node, {Op::NegativeLogLikelihoodLoss, Op::SoftmaxCrossEntropyLoss})) {
    return {size_of(node, 0, 1)};
  }
  if (use.index == 0 && node.is(Op::OneHot)) {
    const auto depth = ops::constant_ints(node.input(1));
    return {depth && depth->size() == 1 ? sym::Expr(depth->front()) : sym::Expr::unknown()};
  }
  if (use.index == 2 && node.is(Op::RoiAlign)) return {size_of(node, 0, 0)};
  if (use.index == 3 && node.is(Op::RotaryEmbedding)) return {size_of(node, 1, 0)};
  return {};
}

/// The number of positions in `value`, if it counts them as `arange` does.
std::optional<sym::Expr> position_count(const ir::Value* value) {
  constexpr int kMostSteps = 16;
  for (int step = 0; step < kMostSteps && value != nullptr; ++step) {
    if (const auto constant = ops::constant_tensor(value)) {
      return constant->size() > 1 ? std::optional<sym::Expr>(constant->size()) : std::nullopt;
    }
    ir::Node* producer = value->producer();
    if (producer == nullptr) break;
    if (producer->is(Op::Range))
      return value->has_shape() && value->rank() == 1 ? value->dim(0) : sym::Expr::unknown();
    if (!passes_on({.node = producer})) break;
    value = producer->input(0);
  }
  return std::nullopt;
}

std::optional<sym::Expr> length_limit(const ir::Use& use) {
  const ir::Node& node = *use.node;
  if (use.index == 4 && is_any(node, {Op::RNN, Op::GRU, Op::LSTM})) {
    return size_of(node, 0, node.attributes.integer("layout", 0));
  }
  if (use.index == 1 && node.is(Op::ReverseSequence))
    return size_of(node, 0, node.attributes.integer("time_axis", 0));
  if (use.index == 1 && node.is(Op::TopK))
    return size_of(node, 0, node.attributes.integer("axis", -1));
  if (use.index < 2 && is_any(node, {Op::Less, Op::LessOrEqual, Op::Greater, Op::GreaterOrEqual})) {
    return position_count(node.input(1 - use.index));
  }
  return std::nullopt;
}

/// Valid elements for a vector that is a shape, axes or split sizes.
std::optional<ir::Shape> exact_elements(const ir::Use& use) {
  const ir::Node& node = *use.node;
  const ir::Value* data = node.input(0);
  const auto length = vector_length(*node.input(use.index));
  if (use.index == 0 || data == nullptr || !data->has_shape() || !length || *length == 0 ||
      *length > ir::kMaxContents) {
    return std::nullopt;
  }
  const ir::Shape& shape = data->shape();
  ir::Shape elements(*length, 1);
  if (node.is(Op::Reshape)) {
    if (*length == data->rank()) return ir::Shape(shape.rbegin(), shape.rend());
    elements.back() = -1;
  } else if (node.is(Op::Expand)) {
    for (int64_t i = 1; i <= *length; ++i) {
      elements[*length - i] = i <= data->rank() && data->dim(-i) != 1 ? data->dim(-i) : 2;
    }
  } else if (node.is(Op::Resize) && use.index == 3 && *length == data->rank()) {
    for (int64_t i = 0; i < *length; ++i) elements[i] = shape[i] * (i < 2 ? 1 : 2);
  } else if (node.is(Op::Split)) {
    elements[0] = size_of(node, 0, node.attributes.integer("axis", 0)) - (*length - 1);
  } else if (node.is(Op::Unsqueeze) || node.type_name().starts_with("Reduce") ||
             (node.is(Op::Slice) && use.index == 3)) {
    for (int64_t i = 0; i < *length; ++i) elements[i] = i;
  } else {
    return std::nullopt;
  }
  return elements;
}

/// (1 - mask) * -10000, as attention masks are made.
bool makes_penalty(const ir::Use& use) {
  constexpr double kLeastPenalty = 1000;
  const ir::Node& node = *use.node;
  if (!node.is(Op::Sub) || use.index != 1 || ops::constant_scalar(node.input(0)) != 1.0)
    return false;
  if (node.output() == nullptr) return false;
  return std::ranges::any_of(node.output()->uses(), [](const ir::Use& next) {
    return next.node->is(Op::Mul) && next.index < 2 &&
           std::fabs(ops::constant_scalar(next.node->input(1 - next.index)).value_or(0)) >=
               kLeastPenalty;
  });
}

bool reads_as_mask(const ir::Use& use) {
  const ir::Node& node = *use.node;
  if (node.is(Op::Cast)) return node.attributes.integer("to", 0) == code(DType::Bool);
  if (use.index > 1) return false;
  const auto other = ops::constant_scalar(node.input(1 - use.index));
  if (node.is(Op::Sub)) return use.index == 1 && other == 1.0;
  return node.is(Op::Equal) && (other == 0.0 || other == 1.0);
}

/// The values from whose elements a size or an index is computed.
std::unordered_set<const ir::Value*> find_steering(const ir::Graph& graph) {
  std::unordered_set<const ir::Value*> steering;
  const std::vector<ir::Node*> nodes = ir::all_nodes(graph);
  for (auto at = nodes.rbegin(); at != nodes.rend(); ++at) {
    ir::Node& node = **at;
    const bool feeds_steering = !is_any(node, {Op::Shape, Op::Size}) &&
                                std::ranges::any_of(node.outputs(), [&](const ir::Value* value) {
                                  return steering.contains(value);
                                });
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (node.input(i) == nullptr) continue;
      const ir::Use use{.node = &node, .index = i};
      // Floats that choose indices, as scores do through TopK, are valid whatever they are.
      const bool chooses =
          is_any(node, {Op::ArgMax, Op::ArgMin, Op::TopK, Op::NonZero, Op::NonMaxSuppression});
      if ((feeds_steering && !chooses) || gives_size(use) || !index_limits(use).empty())
        steering.insert(node.input(i));
    }
  }
  return steering;
}

/// Follows one input through the nodes that only move its elements.
class Tracker {
 public:
  explicit Tracker(const ir::Value& input) : input_(input), is_float_(is_float(input.dtype())) {}

  Role run() && {
    reach(&input_, 0);
    while (!pending_.empty()) {
      const auto [value, offset] = pending_.back();
      pending_.pop_back();
      for (const ir::Use& use : value->uses()) {
        note(use, offset);
        follow(use, offset);
      }
    }
    return std::move(role_);
  }

 private:
  void reach(const ir::Value* value, int64_t offset) {
    if (value != nullptr && value->dtype() != DType::Bool && seen_.insert(value).second) {
      pending_.emplace_back(value, offset);
    }
  }

  void follow(const ir::Use& use, int64_t offset) {
    constexpr double kLargestOffset = 1e9;
    const ir::Node& node = *use.node;
    if (passes_on(use)) {
      for (const ir::Value* output : node.outputs()) reach(output, offset);
    } else if (const ir::Function* function = ir::find_function(node)) {
      if (use.index < function->body->inputs().size())
        reach(function->body->inputs()[use.index], offset);
    } else if (node.is(Op::Add) && !is_float_ && use.index < 2) {
      const double addend = ops::constant_scalar(node.input(1 - use.index)).value_or(-1);
      if (addend >= 0 && addend < kLargestOffset)
        reach(node.output(), offset + static_cast<int64_t>(addend));
    }
  }

  /// Whether `kind` is, from now on, the one that decides.
  bool claim(Kind kind) {
    if (kind > role_.kind) role_.limits.clear();
    role_.kind = std::max(role_.kind, kind);
    return role_.kind == kind;
  }

  void note(const ir::Use& use, int64_t offset) {
    const ir::Node& node = *use.node;
    for (const sym::Expr& limit : index_limits(use)) {
      if (claim(Kind::Index)) role_.limits.push_back(limit - offset);
    }
    if (makes_penalty(use)) claim(Kind::Mask);
    if (is_float_) return;

    if (const auto limit = length_limit(use); limit && claim(Kind::Length))
      role_.limits.push_back(*limit);
    if (reads_as_mask(use)) claim(Kind::Mask);
    const bool divides = is_any(node, {Op::Div, Op::Mod}) && use.index == 1;
    if (divides || (gives_size(use) && !(node.is(Op::Slice) && use.index == 1)))
      claim(Kind::Positive);
    if (node.is(Op::Slice) && use.index == 1 && claim(Kind::Index)) role_.limits.emplace_back(2);
    if (node.is(Op::Equal) && use.index < 2) {
      const auto other = ops::constant_ints(node.input(1 - use.index));
      if (other && other->size() == 1 && offset == 0) role_.marked.push_back(other->front());
    }
    if (auto elements = exact_elements(use);
        elements && vector_length(input_) == std::ssize(*elements) && claim(Kind::Exact)) {
      role_.elements = std::move(*elements);
    }
  }

  const ir::Value& input_;
  bool is_float_;
  Role role_;
  std::unordered_set<const ir::Value*> seen_;
  /// Values that hold the input's elements plus an offset.
  std::vector<std::pair<const ir::Value*, int64_t>> pending_;
};

}  // namespace

std::vector<Role> find_roles(const ir::Graph& graph) {
  const auto steering = find_steering(graph);
  std::vector<Role> roles;
  for (const ir::Value* input : graph.inputs()) {
    Role& role = roles.emplace_back(Tracker(*input).run());
    if (role.kind == Kind::Data && steering.contains(input)) role.kind = Kind::Steering;
  }
  return roles;
}

}  // namespace onnxsmith::verify
