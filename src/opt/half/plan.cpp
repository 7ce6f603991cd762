// A value is wide if float16 would not hold it well, and a node stays in float32 if it reads or
// writes a wide value. Samples cannot show every such value: they are short, and their masks may
// have no holes. So wideness also starts at kinds of nodes, and spreads:
//
//   forwards    from a square to its mean, its epsilon and its root, until it meets the data again
//   backwards   from a Floor, a Sin or a Log to the arithmetic that makes its argument
#include "opt/half/plan.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>

#include "ops/schema.h"
#include "ops/views.h"
#include "opt/half/forms.h"

namespace onnxsmith::opt::half {
namespace {

constexpr double kLargestHalf = 65504;
constexpr double kSmallestNormalHalf = 0x1p-14;
/// Other inputs may give values this many times larger or smaller than the samples did.
constexpr double kHeadroom = 4;

using MaybeReason = std::optional<Reason>;

/// Its result is modest, whatever its input.
bool is_bounded(Op op) {
  using enum Op;
  return op == Atan || op == Cos || op == Erf || op == HardSigmoid || op == Log || op == Sigmoid ||
         op == Sign || op == Sin || op == Softmax || op == Softsign || op == Tanh;
}

/// Its result grows with the length of an axis.
bool sums(Op op) {
  using enum Op;
  return op == CumProd || op == CumSum || op == DFT || op == Det || op == ReduceL1 ||
         op == ReduceL2 || op == ReduceProd || op == ReduceSum || op == ReduceSumSquare ||
         op == STFT;
}

/// It sums powers on the way to a modest result, and kernels do that in the type that they get.
bool sums_inside(Op op) {
  using enum Op;
  return op == GlobalLpPool || op == LRN || op == LpNormalization || op == LpPool ||
         op == MeanVarianceNormalization || op == NegativeLogLikelihoodLoss || op == ReduceLogSum ||
         op == ReduceLogSumExp || op == SoftmaxCrossEntropyLoss;
}

bool is_quantizer(const Node& node) {
  return node.type_name().find("uantize") != std::string_view::npos;
}

bool is_outer_product(const Node& node) {
  const Value* left = node.input(0);
  return node.is(Op::MatMul) && left->has_shape() && left->rank() > 0 && left->dim(-1) == 1;
}

/// Whether each element of the result is a plain function of a few of the inputs' elements.
bool is_light_step(const Node& node) {
  return moves_elements(node) || ops::is_pointwise(node.op()) || is_outer_product(node) ||
         node.type_name().starts_with("Reduce");
}

/// The value whose square the node takes for a mean or a sum; else null.
const Value* base_of_summed_square(const Node& node) {
  const bool squares = (node.is(Op::Mul) && node.input(0) == node.input(1)) ||
                       (node.is(Op::Pow) && ops::constant_scalar(node.input(1)) == 2);
  const auto reduces = [](const ir::Use& use) {
    return use.node->is(Op::ReduceMean) || use.node->is(Op::GlobalAveragePool) ||
           sums(use.node->op());
  };
  return squares && std::ranges::any_of(node.output()->uses(), reduces) ? node.input(0) : nullptr;
}

/// Why the node needs all digits of an input.
MaybeReason needs_digits(const Node& node, size_t index) {
  using enum Op;
  const auto positions_if = [](bool holds) {
    return holds ? MaybeReason(Reason::Positions) : std::nullopt;
  };
  // clang-format off
  switch (node.op()) {
    case AffineGrid: case Ceil: case Cos: case Floor: case Mod: case Range: case Round: case Sin:
    case Tan:
      return Reason::Positions;
    case Cast: return positions_if(is_integer(node.output()->dtype()));
    case GridSample: case MaxRoiPool: case RoiAlign: return positions_if(index == 1);
    case NonMaxSuppression: case OneHot: return positions_if(index == 0);
    case Resize: case Upsample: return positions_if(index > 0);
    case Log: case Reciprocal: return Reason::Underflow;
    default: return std::nullopt;
  }
  // clang-format on
}

/// Whether the input is a bias, which counts for as little as it is large.
bool is_bias(const Node& node, size_t index) {
  if (node.input(index)->constant()->size() == 1) return false;
  if (node.is(Op::Add) || node.is(Op::Sub)) return true;
  if (node.is(Op::BatchNormalization)) return index == 2 || index == 3;
  return index >= 2 && !ops::is_pointwise(node.op()) && !moves_elements(node) &&
         !node.is(Op::GRU) && !node.is(Op::LSTM) && !node.is(Op::RNN);
}

bool has_tiny_element(const Tensor& tensor) {
  return std::ranges::any_of(tensor.to_doubles(),
                             [](double x) { return x != 0 && std::abs(x) < kSmallestNormalHalf; });
}

MaybeReason hazard_of(double magnitude, double headroom) {
  if (magnitude * headroom > kLargestHalf) return Reason::Overflow;
  if (magnitude > 0 && magnitude < kSmallestNormalHalf * headroom) return Reason::Underflow;
  return std::nullopt;
}

class Planner {
 public:
  Planner(const ir::Model& model, const Ranges& ranges)
      : nodes_(ir::all_nodes(model.graph())), ranges_(ranges) {}

  Plan run() {
    for (const Node* node : nodes_) spread_forwards(*node);
    std::for_each(nodes_.rbegin(), nodes_.rend(), [&](const Node* node) { spread_back(*node); });
    Plan plan;
    for (const Node* node : nodes_) {
      if (!works_on_float32(*node)) continue;
      if (const MaybeReason reason = obstacle(*node)) {
        plan.keep(node->id(), *reason);
        continue;
      }
      plan.converted.insert(node->id());
      for (size_t i = 0; i < node->inputs().size(); ++i) {
        if (is_mask(*node, i)) plan.masks.insert(node->input(i)->id());
      }
    }
    return plan;
  }

 private:
  MaybeReason measured_hazard(const Value* value) const {
    const auto magnitude = ranges_.of(*value);
    return magnitude ? hazard_of(*magnitude, kHeadroom) : std::nullopt;
  }

  MaybeReason constant_hazard(const Node& node, size_t index) {
    const Value* value = node.input(index);
    const auto [entry, is_new] = magnitudes_.try_emplace(value);
    if (is_new) entry->second = finite_magnitude(*value->constant());
    const MaybeReason hazard = hazard_of(entry->second, 1);
    if (hazard == Reason::Overflow) return is_distant_bound(node, index) ? std::nullopt : hazard;
    if (hazard) return is_bias(node, index) ? std::nullopt : hazard;
    const bool divides = node.is(Op::Div) && index == 1;
    return divides && has_tiny_element(*value->constant()) ? MaybeReason(Reason::Underflow)
                                                           : std::nullopt;
  }

  MaybeReason wideness(const Value* value) const {
    const auto entry = ahead_.find(value);
    return entry != ahead_.end() ? entry->second : measured_hazard(value);
  }

  MaybeReason wideness(const Node& node, size_t index) {
    const Value* value = node.input(index);
    if (!is_float32(value)) return std::nullopt;
    return value->constant() != nullptr ? constant_hazard(node, index) : wideness(value);
  }

  bool is_mask(const Node& node, size_t index) {
    return is_attention_bias(node, index) && wideness(node, index) == Reason::Overflow;
  }

  /// Whether a huge input may come out of the node, although no sample made it do so.
  bool lets_huge_values_through(const Node& node) {
    const auto result = ranges_.of(*node.output());
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (wideness(node, i) != Reason::Overflow) continue;
      const Value* input = node.input(i);
      if (!result || moves_elements(node)) return true;
      // A mask without holes, times its constant, is all zeros.
      if (input->constant() != nullptr ? *result == 0 : !measured_hazard(input)) return true;
    }
    return false;
  }

  /// The reason that all the float inputs have, apart from constants.
  MaybeReason inherited(const Node& node) const {
    MaybeReason reason;
    for (const Value* input : node.inputs()) {
      if (!is_float32(input) || input->constant() != nullptr) continue;
      const auto entry = ahead_.find(input);
      if (entry == ahead_.end() || entry->second == Reason::Overflow) return std::nullopt;
      reason = entry->second;
    }
    return reason == Reason::Quantized && !moves_elements(node) ? std::nullopt : reason;
  }

  /// Whether it makes floats of integers that may be large, as sizes and positions are.
  bool counts(const Node& node) const {
    if (node.is(Op::Range)) return true;
    const DType from = node.is(Op::Cast) ? node.input(0)->dtype() : DType::Unknown;
    if (!is_integer(from) || bits(from) <= 8) return false;
    return node.input(0)->contents || ranges_.of(*node.output()).value_or(2) > 1;
  }

  bool guards_against_zero(const Node& node) {
    if (!node.is(Op::Add) && !node.is(Op::Max) && !node.is(Op::Clip)) return false;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (wideness(node, i) == Reason::Underflow && node.input(i)->constant()) return true;
    }
    const double floor = node.is(Op::Clip) ? node.attributes.real("min", 0) : 0;
    return floor > 0 && floor < kSmallestNormalHalf;
  }

  MaybeReason wideness_of_results(const Node& node) {
    if (is_quantizer(node) && !is_heavy(node)) return Reason::Quantized;
    if (sums(node.op()) || base_of_summed_square(node) != nullptr) return Reason::Sums;
    if (node.is(Op::Exp) || node.is(Op::Expm1)) return Reason::Exponential;
    if (counts(node)) return Reason::Positions;
    if (const auto* filler = node.attributes.get<Tensor>("value");
        filler != nullptr && filler->dtype() == DType::Float32)
      return hazard_of(finite_magnitude(*filler), 1);
    if (node.is(Op::Pad) && std::abs(node.attributes.real("value", 0)) > kLargestHalf)
      return Reason::Overflow;
    if (node.is(Op::Gemm) && wideness(node, 2) == Reason::Overflow) return Reason::Overflow;
    const bool is_step =
        is_light_step(node) || node.is(Op::LogSoftmax) || node.is(Op::GlobalAveragePool);
    if (is_bounded(node.op()) || !is_step) return std::nullopt;
    if (lets_huge_values_through(node)) return Reason::Overflow;
    if (const MaybeReason reason = inherited(node)) return reason;
    return guards_against_zero(node) ? MaybeReason(Reason::Underflow) : std::nullopt;
  }

  void spread_forwards(const Node& node) {
    if (node.output() == nullptr || std::ranges::none_of(node.outputs(), is_float32)) return;
    const MaybeReason reason = wideness_of_results(node);
    for (const Value* output : node.outputs()) {
      if (reason && is_float32(output)) ahead_.emplace(output, *reason);
    }
  }

  /// A layer's result is left narrow: its weight is what float16 is wanted for.
  void widen(const Value* value, Reason reason) {
    if (!is_float32(value) || value->constant() != nullptr) return;
    const Node* producer = value->producer();
    if (producer == nullptr || !is_heavy(*producer) || is_outer_product(*producer))
      behind_.emplace(value, reason);
  }

  void spread_back(const Node& node) {
    if (node.output() == nullptr) return;
    // Runtimes fuse a layer norm only if it subtracts its mean in the type of the other steps.
    const Value* base = base_of_summed_square(node);
    if (const Node* centring = base != nullptr ? base->producer(Op::Sub) : nullptr;
        centring != nullptr && centring->input(1)->producer(Op::ReduceMean) != nullptr) {
      widen(base, Reason::Sums);
      widen(centring->input(1), Reason::Sums);
    }
    MaybeReason passed;
    for (const Value* output : node.outputs()) {
      const auto entry = behind_.find(output);
      if (entry != behind_.end() && entry->second != Reason::Sums) passed = entry->second;
    }
    // Before a mean or a bounded function, rounding matters no more than anywhere else.
    if (!is_light_step(node) || is_bounded(node.op()) || node.is(Op::ReduceMean)) passed.reset();
    if (passed == Reason::Underflow && ahead_.contains(node.output())) passed.reset();
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const MaybeReason own = needs_digits(node, i);
      if (own || passed) widen(node.input(i), own ? *own : *passed);
    }
  }

  MaybeReason obstacle(const Node& node) {
    const auto is_quantized = [](const Value* output) {
      return output != nullptr && std::ranges::any_of(output->uses(), [](const ir::Use& use) {
               return is_quantizer(*use.node);
             });
    };
    if (is_quantizer(node)) return Reason::Quantized;
    if (!has_half_form(node)) return Reason::NoHalfForm;
    if (sums_inside(node.op())) return Reason::Sums;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (!input_follows(node, i) || is_mask(node, i)) continue;
      if (const MaybeReason reason = wideness(node, i)) return reason;
      if (const MaybeReason reason = needs_digits(node, i)) return reason;
    }
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      if (!output_follows(node, i)) continue;
      if (const MaybeReason reason = wideness(node.output(i))) return reason;
      if (const auto needed = behind_.find(node.output(i)); needed != behind_.end())
        return needed->second;
    }
    if (!is_heavy(node) && std::ranges::any_of(node.outputs(), is_quantized))
      return Reason::Quantized;
    return std::nullopt;
  }

  const std::vector<Node*> nodes_;
  const Ranges& ranges_;
  std::unordered_map<const Value*, double> magnitudes_;
  /// The values that are wide for what made them.
  std::unordered_map<const Value*, Reason> ahead_;
  /// Those that are wide for one of their readers. The others may take them in float16.
  std::unordered_map<const Value*, Reason> behind_;
};

}  // namespace

std::string_view describe(Reason reason) {
  constexpr std::array<std::string_view, 9> kTexts = {"too large for float16",
                                                      "too small for float16",
                                                      "sums and statistics",
                                                      "exponentials",
                                                      "positions, counts and angles",
                                                      "quantized",
                                                      "no float16 form",
                                                      "measured error",
                                                      "fewer casts"};
  return kTexts.at(static_cast<size_t>(reason));
}

Plan make_plan(const ir::Model& model, const Ranges& ranges) {
  return Planner(model, ranges).run();
}

}  // namespace onnxsmith::opt::half
