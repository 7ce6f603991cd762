#include <algorithm>
#include <utility>

#include "base/error.h"
#include "ops/schema.h"
#include "run/session.h"

namespace onnxsmith::run {
namespace {

constexpr int kOldestRunnableOpset = 7;
/// Larger inputs are fed, which copies nothing.
constexpr uint64_t kLargestInitializer = 1024;

/// The oldest opset in which the node means the same, as the model's may be too new to run.
int opset_to_run(const ir::Node& node) {
  const int since = ops::since_version(node.op(), node.opset()).value_or(node.opset());
  return std::max(since, std::min(node.opset(), kOldestRunnableOpset));
}

/// Where the hardware would trap, and take the process with it.
bool traps(const ir::Node& node) {
  if (!node.is(ir::Op::Div) && !node.is(ir::Op::Mod)) return false;
  if (node.input(0) == nullptr || node.input(1) == nullptr) return false;
  const Tensor& divisor = *node.input(1)->constant();
  if (!is_integer(divisor.dtype()) || !is_arithmetic(divisor.dtype())) return false;
  const auto holds = [](const Tensor& tensor, double number) {
    return std::ranges::count(tensor.to_doubles(), number) > 0;
  };
  return holds(divisor, 0) ||
         (holds(divisor, -1) && holds(*node.input(0)->constant(), lowest(divisor.dtype())));
}

std::vector<NamedTensor> run_alone(const ir::Node& node) {
  ir::Model model(opset_to_run(node));
  model.ir_version = ops::lowest_ir_version(model.opset());
  ir::Graph& graph = model.graph();
  graph.name = "node";

  ir::Values inputs;
  std::vector<NamedTensor> feeds;
  for (const ir::Value* input : node.inputs()) {
    const std::string name = formatted("x{}", inputs.size());
    if (input == nullptr) {
      inputs.push_back(nullptr);
    } else if (const Tensor& tensor = *input->constant();
               tensor.byte_size() <= kLargestInitializer) {
      inputs.push_back(model.new_constant(tensor, name));
    } else {
      inputs.push_back(
          graph.add_input(name, ir::Type::tensor(tensor.dtype(), ir::to_shape(tensor.dims()))));
      feeds.push_back({name, tensor});
    }
  }
  ir::Node& copy =
      *graph.insert(graph.end(), node.op(), inputs, node.attributes, node.outputs().size());
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (node.output(i) == nullptr) {
      copy.omit_output(i);
    } else {
      graph.add_output(copy.output(i), {.name = formatted("y{}", i)});
    }
  }
  return Session(model, {.optimize = false, .threads = 1, .brief = true}).run(feeds);
}

}  // namespace

std::optional<std::vector<Tensor>> evaluate(const ir::Node& node) {
  const auto is_constant = [](const ir::Value* input) {
    return input == nullptr || input->constant() != nullptr;
  };
  if (node.is(ir::Op::Other) || ir::is_composite(node.op()) || !node.subgraphs().empty() ||
      !std::ranges::all_of(node.inputs(), is_constant)) {
    return std::nullopt;
  }
  std::vector<NamedTensor> results;
  try {
    if (traps(node)) return std::nullopt;
    results = run_alone(node);
  } catch (const Error&) {
    return std::nullopt;
  }

  // Outputs that are no tensors come back under other names, or not at all.
  std::vector<Tensor> outputs(node.outputs().size());
  auto result = results.begin();
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (node.output(i) == nullptr) continue;
    if (result == results.end() || result->name != formatted("y{}", i)) return std::nullopt;
    outputs[i] = std::move(result++->tensor);
  }
  return outputs;
}

}  // namespace onnxsmith::run
