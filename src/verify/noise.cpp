#include "verify/noise.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_set>

#include "ops/arguments.h"
#include "ops/schema.h"
#include "tensor/recipes.h"

namespace onnxsmith::verify {
namespace {

using ir::Op;

/// Smaller constants may be exponents, bounds or scales, whose exact value matters.
constexpr int64_t kSmallestWeight = 16;

std::vector<ir::Node*> drawing_nodes(const ir::Model& model) {
  std::vector<ir::Node*> nodes = ir::all_nodes(model.graph());
  for (const ir::Function& function : model.functions) {
    std::ranges::copy(ir::all_nodes(*function.body), std::back_inserter(nodes));
  }
  std::erase_if(nodes, [](const ir::Node* node) {
    return node->is(Op::Other) || ir::is_composite(node->op()) ||
           !ops::has_attribute(node->op(), node->opset(), "seed") || ops::is_deterministic(*node);
  });
  return nodes;
}

/// What a random node is known by in both models.
std::string key(const ir::Node& node) {
  return !node.name.empty() || node.output() == nullptr ? node.name : node.output()->name;
}

uint64_t hash(std::string_view text) {
  uint64_t state = 0;
  for (const char letter : text) state = state * 131 + static_cast<unsigned char>(letter);
  return state;
}

bool reads_weights(const ir::Node* node) {
  constexpr std::array kReaders = {Op::Conv,
                                   Op::ConvTranspose,
                                   Op::MatMul,
                                   Op::Gemm,
                                   Op::Einsum,
                                   Op::LSTM,
                                   Op::GRU,
                                   Op::RNN,
                                   Op::Gather,
                                   Op::Transpose,
                                   Op::Mul,
                                   Op::BatchNormalization,
                                   Op::LayerNormalization,
                                   Op::InstanceNormalization};
  return std::ranges::count(kReaders, node->op()) > 0;
}

/// Judged by the first elements.
bool holds_whole_numbers(const Tensor& tensor) {
  constexpr int64_t kSampled = 4096;
  const Tensor flat = tensor::reshape(tensor, {tensor.size()});
  return std::ranges::all_of(
      tensor::slice(flat, 0, 0, std::min(kSampled, tensor.size())).to_doubles(),
      [](double value) { return value == std::floor(value); });
}

}  // namespace

std::vector<ir::Node*> random_nodes(const ir::Model& model) {
  std::vector<ir::Node*> nodes = drawing_nodes(model);
  std::erase_if(nodes, [](const ir::Node* node) { return node->attributes.has("seed"); });
  return nodes;
}

bool is_random(const ir::Model& model) { return !drawing_nodes(model).empty(); }

bool random_nodes_pair_up(const ir::Model& reference, const ir::Model& candidate) {
  std::unordered_set<std::string> unpaired;
  for (const ir::Node* node : random_nodes(reference)) {
    if (!unpaired.insert(key(*node)).second) return false;
  }
  return reference.functions.empty() &&
         std::ranges::all_of(random_nodes(candidate),
                             [&](const ir::Node* node) { return unpaired.erase(key(*node)) == 1; });
}

void seed_random_nodes(ir::Model& model, uint64_t seed, bool by_name) {
  // Most operators take their seed as a float, which must hold it exactly.
  constexpr uint64_t kPrimeBelow2To24 = 16777213;
  for (ir::Node* node : random_nodes(model)) {
    const auto number = static_cast<int64_t>(
        1 + (seed * 7919 + (by_name ? hash(key(*node)) * 104729 : 0) + 12345) % kPrimeBelow2To24);
    if (node->is(Op::Dropout)) {
      node->attributes.set("seed", number);
    } else {
      node->attributes.set("seed", static_cast<float>(number));
    }
  }
}

Tensor nudge(const Tensor& tensor, size_t index) {
  const DType dtype = tensor.dtype();
  if (!is_float(dtype) || !is_arithmetic(dtype) || holds_whole_numbers(tensor)) return tensor;
  const std::array factor = {1 + (index % 2 == 0 ? 1 : -1) * epsilon(dtype)};
  return tensor::multiply(tensor, Tensor::from_doubles(dtype, {}, factor));
}

void nudge_weights(ir::Model& model) {
  size_t nudged = 0;
  for (size_t id = 0, count = model.value_count(); id < count; ++id) {
    ir::Value& value = model.value(id);
    const std::optional<Tensor> weight =
        value.unused() ? std::nullopt : ops::constant_tensor(&value);
    if (!weight || !is_float(value.dtype()) || weight->size() < kSmallestWeight ||
        !std::ranges::all_of(value.uses(), reads_weights, &ir::Use::node)) {
      continue;
    }
    value.replace_with(model.new_constant(nudge(*weight, nudged++)));
  }
}

}  // namespace onnxsmith::verify
