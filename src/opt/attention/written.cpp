// Attention that is written out. The walk goes back from the second product to the Softmax, and
// from there to the first product; then it reads the steps between them forwards.
#include <algorithm>
#include <utility>

#include "ops/arguments.h"
#include "opt/algebra/formula.h"
#include "opt/attention/formula.h"
#include "opt/attention/product.h"
#include "opt/layout/rearrangement.h"

namespace onnxsmith::opt::attention {
namespace {

constexpr size_t kLongestPath = 12;

/// The values from a node's result on, each computed from the one before it.
using Path = Values;

/// The p of Where(IsNaN(p), 0, p); else null.
Value* guarded_against_nan(const Node& node) {
  if (!node.is(Op::Where) || ops::constant_scalar(node.input(1)) != 0) return nullptr;
  const Node* test = node.input(0)->producer(Op::IsNaN);
  return test != nullptr && test->input(0) == node.input(2) ? node.input(2) : nullptr;
}

/// The inputs through which the scores or the probabilities may have come.
Values carriers(const Node& node) {
  switch (node.op()) {
    case Op::Add:
    case Op::Max:
    case Op::Mul:
      return node.inputs();
    case Op::Where:
      return {node.input(1), node.input(2)};
    case Op::Cast:
    case Op::Clip:
    case Op::Div:
    case Op::Identity:
    case Op::Neg:
    case Op::Sub:
      return {node.input(0)};
    default:
      return layout::is_view(node) ? Values{node.input(0)} : Values{};
  }
}

/// The shortest paths come first.
template <typename Accept>
std::vector<Path> paths_to(Value* last, const Accept& is_start) {
  constexpr size_t kMostLooks = 64;
  std::vector<Path> found, open = {{last}};
  for (size_t i = 0; i < std::min(open.size(), kMostLooks); ++i) {
    const Path path = open[i];
    const Node* node = layout::has_shape(path.front()) ? path.front()->producer() : nullptr;
    if (node == nullptr || !is_float(path.front()->dtype())) continue;
    if (is_start(*node)) found.push_back(path);
    for (Value* carrier : path.size() < kLongestPath ? carriers(*node) : Values{}) {
      open.push_back(path);
      open.back().insert(open.back().begin(), carrier);
    }
  }
  return found;
}

bool is_private(const Path& path) {
  for (size_t i = 0; i < path.size(); ++i) {
    const bool guarded = i + 1 < path.size() && guarded_against_nan(*path[i + 1]->producer());
    if (path[i]->uses().size() != (guarded ? 2 : 1) || path[i]->is_graph_output()) return false;
  }
  return true;
}

class Reader {
 public:
  explicit Reader(const Node& root) : root_(root) {}

  FoundFormula read(const Path& scores, const Path& probabilities, const Product& mixing) {
    if (!is_private(probabilities)) return {.refusal = "something else reads the probabilities"};
    if (!is_private(scores)) return {.refusal = "something else reads the scores"};
    if (!start(*scores.front()->producer())) return {.refusal = "the scores are transposed"};
    for (size_t i = 1; i < scores.size(); ++i) {
      if (!keeps_elements(scores[i]) && !change_scores(*scores[i]->producer(), scores[i - 1])) {
        return {.refusal = "a step on the scores is no constant scale, bias or mask"};
      }
    }
    formula_.softmax = probabilities.front()->producer();
    if (ops::softmax_axis(*formula_.softmax) != std::ssize(shape_) - 1 ||
        shape_.back() != formula_.scores.back()) {
      return {.refusal = "the softmax is not over the keys"};
    }
    for (size_t i = 1; i < probabilities.size(); ++i) {
      if (!keeps_elements(probabilities[i]) &&
          !change_probabilities(*probabilities[i]->producer(), probabilities[i - 1])) {
        return {.refusal = "a step on the probabilities differs from key to key"};
      }
    }
    if (!finish(mixing)) return {.refusal = "the probabilities do not weigh the values by key"};
    return {formula_};
  }

 private:
  bool start(Node& scoring) {
    Product product = *as_product(scoring);
    if (!std::ranges::is_sorted(product.result_order)) product = product.flipped();
    if (!std::ranges::is_sorted(product.result_order)) return false;
    formula_.scoring = &scoring;
    formula_.scale = product.factor;
    formula_.scores = shape_ = scoring.output()->shape();
    formula_.query = stack_of(product.left, Through::LayoutAndScales);
    formula_.key = stack_of(product.flipped().left, Through::LayoutAndScales);
    return true;
  }

  std::vector<Reading> stack_of(const Product::Factor& factor, Through through) const {
    return arranged(factor.value, through, [&](const View& view) {
      return stacked_like(view.transposed(factor.order), shape_);
    });
  }

  /// Follows a step that changes only the shape, or the type to one that loses nothing.
  bool keeps_elements(const Value* value) {
    const Node& node = *value->producer();
    if (node.is(Op::Cast)) return holds_exactly(value->dtype(), root_.output()->dtype());
    if (!layout::is_view(node)) return node.is(Op::Identity);
    const auto shape = value->rank() > 0 ? viewed_shape(node) : std::nullopt;
    if (shape) shape_ = *shape;
    return shape.has_value();
  }

  /// The shape after a view, in the sizes of the scores. A mask may have brought in other names for
  /// them, and the number of elements decides one size.
  std::optional<Shape> viewed_shape(const Node& view) const {
    Shape shape = view.output()->shape();
    const Shape& inferred = view.input(0)->shape();
    const auto target = view.is(Op::Reshape) ? ops::known_elements(view.input(1)) : std::nullopt;
    if (target && target->size() == shape.size() && shape.size() >= 2 && shape_.size() >= 2 &&
        view.output()->only_reader() == &root_ && root_.is(Op::MatMul) &&
        root_.input(0) == view.output()) {
      // The product fails unless there is one probability for each value.
      const Value* values = root_.input(1);
      if (!shape.back().is_constant()) shape.back() = values->dim(-2);
      const Expr& queries = shape_[shape_.size() - 2];
      if ((*target)[shape.size() - 2] == queries) shape[shape.size() - 2] = queries;
    }
    for (Expr& size : shape) {
      const auto same = std::ranges::find(inferred, size);
      if (same != inferred.end()) size = shape_.at(same - inferred.begin());
    }
    const Expr total = sym::product(shape_);
    if (sym::product(shape) == total) return shape;
    for (Expr& size : shape) {
      if (size.is_constant()) continue;
      const Expr given = std::exchange(size, 1);
      const auto rest = sym::exact_div(total, sym::product(shape));
      size = rest.value_or(given);
      if (rest) return shape;
    }
    return std::nullopt;
  }

  static Value* other_operand(const Node& node, const Value* operand) {
    return node.input(node.input(0) == operand ? 1 : 0);
  }

  bool add_step(Mask::Kind kind, Value* value, std::optional<double> number) {
    if (number) formula_.steps.push_back({kind, {value, shape_}, *number});
    return number.has_value();
  }

  bool change_scores(const Node& node, const Value* scores) {
    if (node.output()->rank() != scores->rank()) return false;
    if (const auto line = algebra::as_step(&node); line && line->intercept == 0) {
      formula_.scale *= line->slope;
      for (ScoreStep& step : formula_.steps) step.number *= line->slope;
      return line->slope > 0 || formula_.steps.empty();
    }
    switch (node.op()) {
      case Op::Add:
      case Op::Sub:
        return add_step(Mask::Kind::Add, other_operand(node, scores), node.is(Op::Add) ? 1 : -1);
      case Op::Where: {
        const bool keeps = node.input(1) == scores;
        return add_step(keeps ? Mask::Kind::FillWhereFalse : Mask::Kind::FillWhereTrue,
                        node.input(0), ops::constant_scalar(node.input(keeps ? 2 : 1)));
      }
      case Op::Max:
        return node.inputs().size() == 2 &&
               add_step(Mask::Kind::AtLeast, nullptr,
                        ops::constant_scalar(other_operand(node, scores)));
      case Op::Clip: {
        const auto clip = ops::as_clip(node);
        return clip && !clip->max && add_step(Mask::Kind::AtLeast, nullptr, clip->min);
      }
      default:
        return false;
    }
  }

  bool change_probabilities(const Node& node, const Value* probabilities) {
    if (node.output()->rank() != probabilities->rank()) return false;
    if (guarded_against_nan(node) == probabilities && formula_.row_factors.empty()) {
      formula_.zeroes_dead_rows = true;
      return true;
    }
    Value* factor = node.is(Op::Mul) ? other_operand(node, probabilities) : nullptr;
    if (!layout::has_shape(factor) || shape_.back() != formula_.scores.back()) return false;
    formula_.row_factors.push_back({factor, shape_});
    return factor->rank() == 0 || factor->dim(-1) == 1;
  }

  bool finish(const Product& mixing) {
    const Shape& scores = formula_.scores;
    if (shape_.size() != mixing.result_order.size() || mixing.factor != 1 ||
        !std::equal(shape_.end() - 2, shape_.end(), scores.end() - 2)) {
      return false;
    }
    formula_.value = stack_of(mixing.right, Through::Layout);
    formula_.result_shape = shape_;
    formula_.result_shape.back() = mixing.right.value->dim(mixing.right.order.back());
    formula_.result_order = mixing.result_order;
    return true;
  }

  const Node& root_;
  Formula formula_;
  /// That of the scores or the probabilities, at the step that is being read.
  Shape shape_;
};

/// The value that the factor is, once it is a stack of matrices; else null.
Value* untransposed(const Product::Factor& factor) {
  if (std::ranges::is_sorted(factor.order)) return factor.value;
  const Node* transpose = algebra::sole_producer(factor.value, Op::Transpose);
  const bool undoes =
      transpose && ops::permutation(*transpose) == layout::inverse_order(factor.order);
  return undoes ? transpose->input(0) : nullptr;
}

}  // namespace

FoundFormula written_formula(Node& root) {
  const auto product = as_product(root);
  if (!product) return {};
  const auto is_softmax = [](const Node& node) { return node.is(Op::Softmax); };
  const auto is_product = [](const Node& node) { return as_product(node).has_value(); };
  FoundFormula first;
  for (const Product& mixing : {*product, product->flipped()}) {
    for (const Path& probabilities : paths_to(untransposed(mixing.left), is_softmax)) {
      for (const Path& scores : paths_to(probabilities.front()->producer()->input(0), is_product)) {
        FoundFormula found = Reader(root).read(scores, probabilities, mixing);
        if (found.formula) return found;
        if (first.refusal.empty()) first = found;
      }
    }
  }
  return first;
}

}  // namespace onnxsmith::opt::attention
