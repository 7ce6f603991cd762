#include "api/pairing.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "api/inputs.h"
#include "api/name_lists.h"
#include "base/error.h"

namespace onnxsmith::api {
namespace {

using Warnings = std::vector<std::string>;

/// The inputs of `graph` whose names `other` lacks.
ir::Values unpaired_inputs(const ir::Graph& graph, const ir::Graph& other) {
  std::unordered_set<std::string_view> theirs;
  for (const ir::Value* input : other.inputs()) theirs.insert(input->name);
  ir::Values inputs = graph.inputs();
  std::erase_if(inputs, [&](const ir::Value* input) { return theirs.contains(input->name); });
  return inputs;
}

void freeze_unpaired(const ir::Graph& graph, const ir::Graph& other, Warnings& warnings) {
  ir::Values frozen = unpaired_inputs(graph, other);
  std::erase_if(frozen, [](const ir::Value* input) { return !input->default_value; });
  if (frozen.empty()) return;
  warnings.push_back(
      "only one model lets these initializers be overridden, so they kept their values: " +
      quote_all(names_of(frozen)));
  for (ir::Value* input : frozen) freeze(*input);
}

void pair_inputs(ir::Graph& reference, ir::Graph& other, Warnings& warnings) {
  freeze_unpaired(reference, other, warnings);
  freeze_unpaired(other, reference, warnings);
  const ir::Values ours = unpaired_inputs(reference, other);
  const ir::Values theirs = unpaired_inputs(other, reference);
  if (ours.empty() && theirs.empty()) return;
  const std::string finding = formatted("only the first model takes {}, and only the second {}",
                                        quote_all(names_of(ours)), quote_all(names_of(theirs)));
  if (ours.size() == theirs.size()) {
    for (size_t i = 0; i < ours.size(); ++i) theirs[i]->name = ours[i]->name;
    warnings.push_back("inputs were paired by position: " + finding);
    return;
  }
  if (!theirs.empty()) fail("the models' inputs do not pair up: {}", finding);
  // Optimizers drop inputs that nothing reads. If one mattered, the outputs will show it.
  for (const ir::Value* input : ours) other.add_input(input->name, input->type);
  warnings.push_back("the second model lacks the inputs " + quote_all(names_of(ours)));
}

void pair_shapes(ir::Model& reference, const ir::Graph& other, RunOptions& options,
                 Warnings& warnings) {
  std::unordered_map<std::string_view, const ir::Value*> theirs;
  for (const ir::Value* input : other.inputs()) theirs[input->name] = input;
  std::vector<sym::Binding> fixed;
  std::vector<std::string> told;
  for (ir::Value* input : reference.graph().inputs()) {
    const ir::Value& twin = *theirs.at(input->name);
    if (!input->has_shape() && twin.has_shape()) input->type.shape = twin.shape();
    if (!input->has_shape() || !twin.has_shape()) continue;
    const auto may_equal = [](const sym::Expr& a, const sym::Expr& b) {
      return a == b || !a.is_constant() || !b.is_constant();
    };
    if (!std::ranges::equal(input->shape(), twin.shape(), may_equal)) {
      fail("no input fits both models: {} is {} in the first and {} in the second",
           quote(input->name), printable(to_string(input->type)), printable(to_string(twin.type)));
    }
    for (int64_t axis = 0; axis < input->rank(); ++axis) {
      const sym::Expr dim = sym::substitute(input->dim(axis), fixed);
      const auto size = twin.dim(axis).constant();
      if (dim.as_symbol() == nullptr || !size) continue;
      fixed.push_back({dim, *size});
      told.push_back(printable(formatted("{}={}", to_string(dim), *size)));
      const auto asked = options.symbolic_dims.extract(dim.as_symbol()->name);
      if (asked && asked.mapped() != *size)
        fail("the second model fixes {} at {}, not {}", quote(asked.key()), *size, asked.mapped());
    }
  }
  if (fixed.empty()) return;
  bind_sizes(reference, fixed);
  warnings.push_back("the second model fixes axes that are dynamic in the first, so both ran at " +
                     join(told, ", "));
}

std::string pair_outputs(const ir::Graph& reference, ir::Graph& other, Warnings& warnings) {
  const std::vector<std::string> ours = output_names(reference);
  const std::vector<std::string> theirs = output_names(other);
  if (ours == theirs) return {};
  std::string finding =
      formatted("the first model gives {}, and the second {}", quote_all(ours), quote_all(theirs));
  if (ours.size() != theirs.size()) return finding;
  if (!std::ranges::is_permutation(ours, theirs)) {
    warnings.push_back("outputs were paired by position: " + finding);
    return {};
  }
  warnings.push_back("the outputs are in another order, and were paired by name: " + finding);
  const ir::Values values = other.outputs();
  const std::vector<ir::OutputPort> ports = other.ports();
  for (size_t i = 0; i < ours.size(); ++i) {
    const size_t from = std::ranges::find(theirs, ours[i]) - theirs.begin();
    other.end().set_input(i, values[from]);
    other.port(i) = ports[from];
  }
  return {};
}

}  // namespace

std::string pair_up(ir::Model& reference, ir::Model& other, RunOptions& options,
                    Warnings& warnings) {
  pair_inputs(reference.graph(), other.graph(), warnings);
  pair_shapes(reference, other.graph(), options, warnings);
  return pair_outputs(reference.graph(), other.graph(), warnings);
}

}  // namespace onnxsmith::api
