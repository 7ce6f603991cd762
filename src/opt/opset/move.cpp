#include "opt/opset/move.h"

#include <algorithm>

#include "emit/kernels.h"
#include "ops/arguments.h"
#include "ops/forms.h"
#include "ops/schema.h"
#include "ops/views.h"

namespace onnxsmith::opt::opset {
namespace {

constexpr int kFirstWithNegativeAxes = 11;

const Respellings& respellings() {
  static const Respellings all = [] {
    Respellings table;
    for (const auto add : {add_arithmetic, add_einsum, add_fourier, add_indexing, add_layers,
                           add_layout, add_resize})
      add(table);
    return table;
  }();
  return all;
}

void count_axes_from_front(ir::Node& node) {
  const auto wrap = [&](int64_t& axis) {
    const bool in_result = node.is(Op::Unsqueeze) || node.is(Op::OneHot);
    if (axis < 0) axis += (in_result ? node.output() : node.input(0))->rank();
  };
  for (ir::Attribute& attribute : node.attributes) {
    auto* axis = std::get_if<int64_t>(&attribute.value);
    auto* axes = std::get_if<Ints>(&attribute.value);
    if (axis != nullptr && attribute.name == "axis" && !(node.is(Op::TopK) && *axis == -1))
      wrap(*axis);
    if (axes == nullptr || attribute.name != "axes") continue;
    std::ranges::for_each(*axes, wrap);
    // ONNX's inference takes the first form of these to be sorted.
    if (node.is(Op::Squeeze) || node.is(Op::Unsqueeze)) std::ranges::sort(*axes);
  }
}

/// Leaves out what says nothing, where the new opset has no place for it.
void drop_defaults(Move& move) {
  ir::Node& node = move.node;
  for (const ir::Attribute& attribute : ir::Attributes(node.attributes)) {
    if (!ops::has_attribute(node.op(), move.to, attribute.name) &&
        ops::is_default(node.op(), move.from, attribute)) {
      node.attributes.erase(attribute.name);
    }
  }
  Values inputs = node.inputs();
  while (!inputs.empty() && inputs.back() == nullptr && !node.is(Op::Loop)) inputs.pop_back();
  node.set_inputs(inputs);
}

bool loses_kernel(const Move& move) {
  const Value* data = move.node.input(move.node.is(Op::Where) ? 1 : 0);
  return data != nullptr && emit::lacks_kernel(move.node.op(), move.to, data->dtype()) &&
         !emit::lacks_kernel(move.node.op(), move.from, data->dtype());
}

/// The operators that ONNX Runtime 1.32 runs, for any type, only up to some opset.
bool outgrows_runtime(const Move& move) {
  using enum Op;
  const Op op = move.node.op();
  if (op == Swish) return move.rises_to(25);
  return move.rises_to(28) && (op == DequantizeLinear || op == QuantizeLinear || op == Optional ||
                               op == OptionalGetElement || op == OptionalHasElement);
}

/// What remains to do for a node that stays.
Values conform(Move& move) {
  ir::Node& node = move.node;
  drop_defaults(move);
  if (move.falls_below(kFirstWithNegativeAxes)) count_axes_from_front(node);
  const std::string violation = ops::find_violation(node);
  if (violation.empty() && !loses_kernel(move)) return {};
  // The builder computes in a wider type where it must.
  size_t outputs = node.outputs().size();
  while (outputs > 1 && (node.output(outputs - 1) == nullptr || node.output(outputs - 1)->unused()))
    --outputs;
  const bool may_widen = node.subgraphs().empty() && !node.inputs().empty();
  try {
    if (may_widen) return move.b.op(node.op(), node.inputs(), node.attributes, outputs);
  } catch (const Unsupported&) {
    if (violation.empty()) unsupported("ONNX Runtime has no kernel for it");
  }
  unsupported("{}", violation);
}

void replace_outputs(ir::Node& node, const Values& results, size_t first_new_value) {
  for (Value* output : node.outputs()) {
    if (output == nullptr || output->unused()) continue;
    Value* result = results.at(output->index());
    if (result->id() >= first_new_value && result->producer() != nullptr) {
      result->name = output->name;
      if (output->has_shape()) result->type = output->type;
      if (result->producer()->name.empty()) result->producer()->name = node.name;
    }
    output->replace_with(result);
  }
  node.graph().remove(node);
}

}  // namespace

int64_t Move::axis(int64_t otherwise) const {
  return ops::normalize_axis(integer("axis", otherwise), node.input(0)->rank());
}

Ints Move::constant(size_t index, std::string_view what) const {
  const auto numbers = ops::constant_ints(node.input(index));
  if (!numbers) unsupported("its {} must be constant", what);
  return *numbers;
}

Expr Move::scalar(size_t index) {
  const auto elements = ops::known_elements(node.input(index));
  if (elements && elements->size() == 1 && b.can_compute(elements->front()))
    return elements->front();
  return emit::as_integer(input(index).reshape({}).to(DType::Int64), {});
}

void attribute_to_input(Move& move, std::string_view name, size_t input) {
  const Ints numbers = move.node.attributes.integers(name);
  const bool is_optional = name == "axes" || name == "split";
  if (!numbers.empty() || !is_optional || move.node.is(Op::Unsqueeze))
    move.node.set_input(input, move.b.ints(numbers));
  move.node.attributes.erase(name);
}

void input_to_attribute(Move& move, size_t input, std::string_view name) {
  if (move.node.input(input) == nullptr) return;
  const Ints numbers = move.constant(input, name);
  if (!numbers.empty()) move.node.attributes.set(name, numbers);
  move.node.set_input(input, nullptr);
}

bool move_node(ir::Node& node, int from) {
  Move move = {.node = node, .b = emit::Builder(node), .from = from, .to = node.opset()};
  if (node.is(Op::Other)) return false;
  if (outgrows_runtime(move)) unsupported("ONNX Runtime has no kernel for it");
  const auto form = ops::since_version(node.op(), from);
  if (form && form == ops::since_version(node.op(), move.to) && ops::exists(node.op(), move.to))
    return false;
  const size_t first_new_value = move.b.model().value_count();
  const Respelling respell = respellings().find(node.op());
  Values results = respell != nullptr ? respell(move) : Values{};
  if (results.empty()) results = conform(move);
  if (!results.empty()) replace_outputs(node, results, first_new_value);
  return move.needs_filled_inputs;
}

}  // namespace onnxsmith::opt::opset
