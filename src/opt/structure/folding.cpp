// Values that are the same in every run become constants, unless that would bloat the file.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ops/arguments.h"
#include "ops/schema.h"
#include "opt/structure/constant_recipes.h"
#include "opt/structure/facts.h"
#include "opt/structure/rules.h"
#include "run/session.h"

namespace onnxsmith::opt::structure {
namespace {

/// A fold may always add this many bytes, and else this fraction of the model's weights.
constexpr double kFreeGrowth = 16 << 10;
constexpr double kGrowthPerWeight = 1.0 / 128;
constexpr size_t kMostNodesWeighed = 4096;
/// How far a fold reaches back through nodes whose own results were too large to keep.
constexpr int kDeepestCone = 6;
constexpr size_t kLargestCone = 32;
constexpr double kLargestPassingResult = 256 << 20;
/// Smaller results are evaluated at once, so that long chains of folds build no deep recipes.
constexpr uint64_t kSmallestLazyResult = 4096;

Outcome lift_constant(Builder& b, Node& node) {
  const auto tensor = ops::constant_value(node);
  return tensor ? replace(node, b.constant(*tensor)) : no_match();
}

std::optional<Tensor> inferred_tensor(const Value& value) {
  if (!value.has_shape() || !is_arithmetic(value.dtype())) return std::nullopt;
  const bool known = value.contents ? std::ranges::all_of(*value.contents, &Expr::is_constant)
                                    : std::ranges::count(value.shape(), Expr(0)) > 0;
  const auto dims = known ? static_dims(value) : std::nullopt;
  if (!dims) return std::nullopt;
  return Tensor::from_ints(value.dtype(), *dims,
                           value.contents ? *sym::constants(*value.contents) : Ints{});
}

Outcome fold_inferred(Builder& b, Node& node) {
  // An unknown operator's shapes are only declared.
  if (node.is(Op::Other)) return no_match();
  Outcome outcome;
  for (Value* output : node.outputs()) {
    if (output == nullptr || output->unused()) continue;
    if (const auto tensor = inferred_tensor(*output))
      outcome.patch.push_back({output, b.constant(*tensor)});
  }
  return outcome;
}

/// Runtimes look for these beside a weight, to choose a quantized kernel.
bool marks_quantization(const Node& node) {
  return node.is(Op::QuantizeLinear) || node.is(Op::DequantizeLinear) ||
         node.is(Op::DequantizePacked);
}

bool is_computable(const Node& node) {
  return !ir::is_composite(node.op()) && !node.is(Op::Return) && !node.is(Op::Constant) &&
         node.subgraphs().empty() && ops::is_deterministic(node);
}

bool reads_only_constants(const Node& node) {
  return std::ranges::all_of(node.inputs(), [](const Value* input) {
    return input == nullptr || input->constant() != nullptr;
  });
}

/// The results that are read. In floating point, as a shape from a file may overflow an integer.
std::optional<double> result_bytes(const Node& node) {
  constexpr int kBitsOfAString = 128;
  double total = 0;
  for (const Value* output : node.outputs()) {
    if (output == nullptr || output->unused()) continue;
    const auto dims = static_dims(*output);
    if (!dims || output->dtype() == DType::Unknown) return std::nullopt;
    double bytes =
        (output->dtype() == DType::String ? kBitsOfAString : bits(output->dtype())) / 8.0;
    for (const int64_t dim : *dims) bytes *= static_cast<double>(dim);
    total += bytes;
  }
  return total;
}

/// Their results have sizes that depend on the data, but are not far larger than that.
bool selects_elements(const Node& node) {
  using enum Op;
  return node.is(Compress) || node.is(NonMaxSuppression) || node.is(NonZero) || node.is(Unique);
}

/// Adds the nodes that compute `node` from constants, inputs first. False if it needs anything
/// else.
bool collect_cone(const Node& node, int depth, std::vector<const Node*>& cone) {
  for (const Value* input : node.inputs()) {
    if (input == nullptr || input->constant() != nullptr) continue;
    const Node* producer = input->producer();
    if (producer == nullptr || depth == kDeepestCone || !input->has_shape() ||
        !std::ranges::all_of(input->shape(), &Expr::is_constant)) {
      return false;
    }
    if (std::ranges::find(cone, producer) != cone.end()) continue;
    if (!collect_cone(*producer, depth + 1, cone) || marks_quantization(*producer) ||
        !is_computable(*producer) ||
        !(result_bytes(*producer).value_or(kLargestPassingResult) < kLargestPassingResult)) {
      return false;
    }
  }
  cone.push_back(&node);
  return cone.size() <= kLargestCone;
}

/// Whether the node computes new float16 numbers, and does not merely move or convert them.
bool rounds_to_half(const Node* node) {
  using enum Op;
  if (node->output() == nullptr || node->output()->dtype() != DType::Float16) return false;
  switch (node->op()) {
    case Cast:
    case CastLike:
    case Concat:
    case ConstantOfShape:
    case Expand:
    case Flatten:
    case Gather:
    case Identity:
    case Reshape:
    case Slice:
    case Split:
    case Squeeze:
    case Tile:
    case Transpose:
    case Unsqueeze:
      return false;
    default:
      return true;
  }
}

/// ONNX Runtime passes float32 from one float16 computation to the next, which a fold cannot.
bool rounds_between_steps(const std::vector<const Node*>& cone) {
  if (std::any_of(cone.begin(), cone.end() - 1, rounds_to_half)) return true;
  return rounds_to_half(cone.back()) &&
         std::ranges::any_of(cone.back()->output()->uses(), [](const ir::Use& use) {
           std::vector<const Node*> next;
           return rounds_to_half(use.node) && collect_cone(*use.node, 0, next);
         });
}

/// The bytes of the constants that only `node` and the nodes that go with it read.
double freed_bytes(const Node& node) {
  std::unordered_map<const Value*, size_t> lost_uses;
  double freed = 0;
  for (const Node* dying : dying_nodes(replace(node, Values(node.outputs().size())))) {
    for (const Value* input : dying->inputs()) {
      if (input != nullptr && input->constant() != nullptr &&
          ++lost_uses[input] == input->uses().size()) {
        freed += static_cast<double>(input->constant()->byte_size());
      }
    }
  }
  return freed;
}

/// Whether all readers of a weight fold, to no more than its size together: as slices of it do.
bool is_shared_out(const Value* weight) {
  if (weight == nullptr || weight->constant() == nullptr || weight->uses().size() > kLargestCone)
    return false;
  double growth = -static_cast<double>(weight->constant()->byte_size());
  for (const ir::Use& use : weight->uses()) {
    const Node& reader = *use.node;
    const auto bytes = result_bytes(reader);
    if (!bytes || !reads_only_constants(reader) || !is_computable(reader) ||
        marks_quantization(reader))
      return false;
    growth += *bytes;
  }
  return growth <= kFreeGrowth;
}

bool has_weights_of(const ir::Model& model, double bytes) {
  std::unordered_set<const Value*> seen;
  const Node* node = model.graph().first();
  for (size_t i = 0; node != nullptr && i < kMostNodesWeighed && bytes > 0;
       ++i, node = node->next()) {
    for (const Value* input : node->inputs()) {
      if (input != nullptr && input->constant() != nullptr && seen.insert(input).second) {
        bytes -= static_cast<double>(input->constant()->byte_size());
      }
    }
  }
  return bytes <= 0;
}

/// A model that stores its weights in a narrow type has many such nodes, whose growth adds up.
bool widens_weight(const Node* node) {
  const Value* x = node->is(Op::Cast) ? node->input(0) : nullptr;
  return x != nullptr && x->constant() != nullptr &&
         bits(node->output()->dtype()) > bits(x->dtype());
}

bool repeats_elements(const Node* node) {
  return node->is(Op::ConstantOfShape) || node->is(Op::Expand) || node->is(Op::Tile);
}

bool is_affordable(const std::vector<const Node*>& cone, double bytes,
                   std::optional<uint64_t> limit) {
  if (limit && std::ranges::any_of(cone, repeats_elements))
    return bytes <= static_cast<double>(*limit);
  if (bytes <= kFreeGrowth) return true;
  const Node& node = *cone.back();
  const double growth = bytes - freed_bytes(node);
  if (growth <= kFreeGrowth || is_shared_out(node.input(0))) return true;
  return std::ranges::none_of(cone, widens_weight) &&
         has_weights_of(node.graph().model(), growth / kGrowthPerWeight);
}

std::optional<std::vector<Tensor>> evaluate(Builder& b, const Node& node,
                                            const std::vector<Tensor>& inputs) {
  if (auto results = fold_by_recipe(node, inputs)) return results;
  if (reads_only_constants(node)) return run::evaluate(node);
  Values constants = node.inputs();
  for (size_t i = 0; i < constants.size(); ++i) {
    if (constants[i] != nullptr) constants[i] = b.model().new_constant(inputs[i]);
  }
  const Values twins = b.copy(node, constants);
  const auto given = std::ranges::find_if(twins, [](const Value* twin) { return twin != nullptr; });
  return run::evaluate(*(*given)->producer());
}

std::optional<std::vector<Tensor>> evaluate(Builder& b, const std::vector<const Node*>& cone) {
  std::unordered_map<const Node*, std::vector<Tensor>> results;
  for (const Node* node : cone) {
    std::vector<Tensor> inputs;
    for (const Value* input : node->inputs()) {
      inputs.push_back(input == nullptr ? Tensor()
                       : input->constant() != nullptr
                           ? *input->constant()
                           : results.at(input->producer()).at(input->index()));
    }
    auto outputs = evaluate(b, *node, inputs);
    if (!outputs) return std::nullopt;
    results[node] = std::move(*outputs);
  }
  return std::move(results.at(cone.back()));
}

Value* store(Builder& b, const Tensor& result, const Value& replaced) {
  if (result.byte_size() < kSmallestLazyResult && !result.stored() &&
      result.dtype() != DType::String) {
    return b.constant(Tensor::view(result.dtype(), result.dims(), result.bytes()));
  }
  Value* constant = b.constant(result);
  // A rearranged weight is best known by the name that it had.
  const Value* weight = replaced.producer()->input(0);
  if (constant->name.empty() && replaced.name.empty() && weight != nullptr &&
      weight->uses().size() == 1) {
    constant->name = weight->name;
  }
  return constant;
}

Outcome fold_constants(Builder& b, Node& node, std::optional<uint64_t> limit) {
  std::vector<const Node*> cone;
  if (node.is(Op::Other) || !collect_cone(node, 0, cone)) return no_match();
  if (!ops::is_deterministic(node) && node.subgraphs().empty())
    return refuse("it draws random numbers");
  if (marks_quantization(node))
    return refuse("runtimes need it to see that the weight is quantized");
  if (rounds_between_steps(cone)) return refuse("it would round between two float16 steps");
  const auto bytes = result_bytes(node);
  if (!is_computable(node) || (!bytes && !selects_elements(node))) return no_match();
  constexpr std::string_view kTooLarge = "the result would make the file much larger";
  if (bytes && !is_affordable(cone, *bytes, limit)) return refuse(kTooLarge);

  const auto results = evaluate(b, cone);
  if (!results) return refuse("ONNX Runtime cannot compute it");
  Outcome outcome;
  double actual_bytes = 0;
  for (Value* output : node.outputs()) {
    if (output == nullptr || output->unused()) continue;
    const Tensor& result = results->at(output->index());
    actual_bytes += static_cast<double>(result.byte_size());
    outcome.patch.push_back({output, store(b, result, *output)});
  }
  return actual_bytes == bytes || is_affordable(cone, actual_bytes, limit) ? outcome
                                                                           : refuse(kTooLarge);
}

}  // namespace

void add_folding_rules(Rules& rules) {
  rules.push_back({"lift_constant",
                   "A Constant node -> an initializer",
                   Exactness::Exact,
                   {Op::Constant},
                   lift_constant});
  rules.push_back({"fold_inferred",
                   "A size, or an empty tensor, that is the same in every run -> a constant",
                   Exactness::Exact,
                   {},
                   fold_inferred});
  rules.push_back({"fold_constants",
                   "An operation on constants -> its result, unless that bloats the file",
                   Exactness::Exact,
                   {},
                   [](Builder& b, Node& node) { return fold_constants(b, node, std::nullopt); }});
}

}  // namespace onnxsmith::opt::structure

void onnxsmith::opt::limit_folding(std::vector<rewrite::Rule>& rules, uint64_t bytes) {
  for (rewrite::Rule& rule : rules) {
    if (rule.name != "fold_constants") continue;
    rule.apply = [bytes](emit::Builder& b, ir::Node& node) {
      return structure::fold_constants(b, node, bytes);
    };
  }
}
