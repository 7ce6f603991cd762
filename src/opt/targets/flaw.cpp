#include "opt/targets/flaw.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "ops/arguments.h"
#include "ops/defaults.h"
#include "ops/schema.h"
#include "opt/targets/forms.h"
#include "opt/targets/plugins.h"

namespace onnxsmith::opt::targets {
namespace {

using Kind = Flaw::Kind;
using AttributeValues = std::vector<ir::AttributeValue>;

std::string spelling(const ir::AttributeValue& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return quote(*text);
  if (const auto* real = std::get_if<float>(&value)) return formatted("{}", *real);
  const auto* integer = std::get_if<int64_t>(&value);
  return integer != nullptr ? std::to_string(*integer) : "given";
}

AttributeValues elements_of(const ir::AttributeValue& value) {
  if (const auto* list = std::get_if<Ints>(&value)) return {list->begin(), list->end()};
  if (const auto* list = std::get_if<std::vector<float>>(&value))
    return {list->begin(), list->end()};
  if (const auto* list = std::get_if<std::vector<std::string>>(&value))
    return {list->begin(), list->end()};
  return {value};
}

/// Resize has attributes that concern one mode only.
bool is_idle(const Node& node, const std::string& attribute) {
  if (!node.is(Op::Resize)) return false;
  const std::string mode = node.attributes.text("mode", "nearest");
  return (attribute == "nearest_mode" && mode != "nearest") ||
         (attribute == "cubic_coeff_a" && mode != "cubic");
}

std::string check_attribute(const Node& node, const std::string& name,
                            const AttributeValues& allowed) {
  if (allowed.empty())
    return node.attributes.has(name) ? formatted("it may have no attribute {}", name) : "";
  const auto value = ops::attribute_or_default(node, name);
  if (!value || is_idle(node, name)) return {};
  std::vector<std::string> choices;
  for (const ir::AttributeValue& choice : allowed) choices.push_back(spelling(choice));
  // Compared as text, so that a table's 1 is also 1.0.
  for (const ir::AttributeValue& element : elements_of(*value)) {
    if (std::ranges::count(choices, spelling(element)) > 0) continue;
    return formatted("its {} must be {}, not {}", name, join(choices, " or "), spelling(element));
  }
  return {};
}

bool lies_within(const Value* value, const Bounds& bounds) {
  const auto tensor = ops::constant_tensor(value);
  if (!tensor || !is_arithmetic(tensor->dtype())) return true;
  return std::ranges::all_of(tensor->to_doubles(), [&](double element) {
    return element >= static_cast<double>(bounds.min) && element <= static_cast<double>(bounds.max);
  });
}

bool is_given(const Value* value) { return value != nullptr; }

size_t count_given(const Values& values) {
  return values.rend() - std::find_if(values.rbegin(), values.rend(), is_given);
}

std::string check_arguments(const Entry& entry, const Node& node) {
  if (count_given(node.inputs()) > entry.max_inputs)
    return formatted("it may have no more than {} input(s)", entry.max_inputs);
  if (count_given(node.outputs()) > entry.max_outputs)
    return formatted("it may have no more than {} output(s)", entry.max_outputs);
  for (const size_t index : entry.absent_inputs) {
    if (is_given(node.input(index))) return formatted("its input {} must be left out", index);
  }
  for (const size_t index : entry.constant_inputs) {
    const Value* input = node.input(index);
    if (input != nullptr && !ops::constant_tensor(input) && !input->default_value)
      return formatted("its input {} must be constant", index);
  }
  for (const auto& [index, bounds] : entry.input_ranges) {
    if (!lies_within(node.input(index), bounds))
      return formatted("the elements of its input {} must be {}", index, to_string(bounds));
  }
  for (const auto& [name, allowed] : entry.attributes) {
    if (std::string reason = check_attribute(node, name, allowed); !reason.empty()) return reason;
  }
  const Value* x = node.input(0);
  if (entry.static_shapes && x != nullptr && !(x->has_shape() && sym::constants(x->shape())))
    return "its input must have a static shape";
  return {};
}

std::string check_ranks(const Table& table, const Entry& entry, const Node& node) {
  for (const Values& values : {node.inputs(), node.outputs()}) {
    for (const Value* value : values) {
      if (value != nullptr && value->has_shape() && value->rank() > table.max_rank)
        return formatted("a tensor has rank {}, but may have {}", value->rank(), table.max_rank);
    }
  }
  // Operands that broadcast are judged by their result.
  const Values judged = node.is(Op::MatMul)            ? node.inputs()
                        : ops::is_pointwise(node.op()) ? node.outputs()
                                                       : Values{node.input(0)};
  for (const Value* x : judged) {
    if (x != nullptr && x->has_shape() && !entry.ranks.contains(x->rank()))
      return formatted("its rank must be {}, not {}", to_string(entry.ranks), x->rank());
  }
  return {};
}

/// ONNX has int64 for sizes and indices, so Cast must take that. A model's inputs and outputs are
/// judged on their own.
std::string check_cast(const Table& table, const Entry& entry, const Node& node) {
  for (const Value* end : {node.input(0), node.output()}) {
    const bool is_port =
        end->constant() == nullptr &&
        (end->producer() == nullptr || (end->is_graph_output() && end->uses().size() == 1));
    const DType dtype = end->dtype();
    if (!takes(entry.types, dtype) ||
        !(takes(table.types, dtype) || dtype == DType::Int64 || is_port))
      return formatted("it cannot take {}", name(dtype));
  }
  return {};
}

/// Bounds and comparisons by order survive clamping.
bool needs_all_bits(const Node& node) {
  constexpr std::array kExact = {Op::Add,        Op::Sub,       Op::Mul,      Op::Div,
                                 Op::Mod,        Op::Equal,     Op::BitShift, Op::BitwiseAnd,
                                 Op::BitwiseXor, Op::BitwiseOr, Op::MatMul};
  return std::ranges::count(kExact, node.op()) > 0;
}

std::string check_types(const Table& table, const Entry& entry, const Node& node) {
  if (node.is(Op::Cast)) return check_cast(table, entry, node);
  const bool generates = node.is(Op::ConstantOfShape) || node.is(Op::OneHot);
  const Value* data = generates ? node.output() : node.input(data_input(node));
  if (data == nullptr || !node.subgraphs().empty()) return {};
  if (!computes_in(table, node, data->dtype()))
    return formatted("it cannot take {}", name(data->dtype()));
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (has_too_wide_indices(table, node, i)) return formatted("its input {} cannot be int64", i);
    if (data->dtype() == DType::Int64 && table.narrowed_types.contains(DType::Int64) &&
        needs_all_bits(node) && !lies_within(node.input(i), {INT32_MIN, INT32_MAX}))
      return "it is computed in int32, which does not hold its constant";
  }
  return {};
}

bool comes_from(const Value* value, std::span<const Op> chain) {
  if (chain.empty() || value == nullptr) return chain.empty();
  if (chain.back() == Op::Return) return value->is_graph_output();
  const Node* last = value->producer(chain.back());
  return last != nullptr && std::ranges::any_of(last->inputs(), [&](const Value* input) {
           return comes_from(input, chain.first(chain.size() - 1));
         });
}

std::string check_chains(const Table& table, const Node& node) {
  const std::vector<Op>* chain = nullptr;
  for (const Value* input : node.inputs()) {
    if (chain == nullptr) chain = find_misread_chain(table, node, input);
  }

  if (chain == nullptr) return {};
  std::vector<std::string> steps;
  for (const Op op : *chain) steps.emplace_back(op == Op::Return ? "output" : name(op));
  return formatted("the chain {} may be misread", join(steps, " > "));
}

std::string check_custom(const Table& table, const Node& node) {
  if (ir::find_function(node) != nullptr || table.custom_operators.contains(qualified_name(node)))
    return {};
  if (node.domain.empty() && table.plugins.contains(node.op_type))
    return std::string(broken_limit(node, table.sm));
  return "the operator is not a standard one";
}

}  // namespace

bool computes_in(const Table& table, const Node& node, DType dtype) {
  const Entry* entry = table.find(node.op());
  return entry != nullptr && takes(entry->types ? entry->types : table.types, dtype);
}

bool has_too_wide_indices(const Table& table, const Node& node, size_t input) {
  const Value* value = node.input(input);
  if (value == nullptr || value->dtype() != DType::Int64 || takes(table.types, DType::Int64))
    return false;
  // Constant bounds and axes are arguments, as a shape is.
  if (node.is(Op::Pad) && value->constant() != nullptr) return false;
  if (node.is(Op::Slice) &&
      std::ranges::all_of(node.inputs().begin() + 1, node.inputs().end(),
                          [](const Value* bound) { return bound == nullptr || bound->constant(); }))
    return false;
  const auto variable = [&](size_t index) {
    return ops::input_type_variable(node.op(), node.opset(), index);
  };
  return variable(input) != variable(data_input(node)) &&
         ops::accepts(node.op(), node.opset(), input, DType::Int32);
}

int64_t highest_rank(const Table& table, const Node& node) {
  const Entry* entry = table.find(node.op());
  return std::min(table.max_rank, entry != nullptr ? entry->ranks.max : table.max_rank);
}

const std::vector<Op>* find_misread_chain(const Table& table, const Node& reader,
                                          const Value* value) {
  for (const std::vector<Op>& chain : table.misread_chains) {
    if (reader.is(chain.back()) && comes_from(value, std::span(chain).first(chain.size() - 1)))
      return &chain;
  }
  return nullptr;
}

std::string qualified_name(const Node& node) {
  return (node.domain.empty() ? "" : node.domain + "::") + std::string(node.type_name());
}

std::optional<Flaw> find_flaw(const Table& table, const Node& node) {
  std::optional<Flaw> flaw;
  const auto found = [&](Kind kind, std::string reason, const Form* form = nullptr) {
    if (!reason.empty()) flaw = {kind, std::move(reason), form};
    return flaw.has_value();
  };
  if (node.is(Op::Return) || node.is(Op::Constant)) return flaw;
  if (node.is(Op::Other)) {
    found(Kind::Operator, check_custom(table, node));
    return flaw;
  }
  const Entry* entry = table.find(node.op());
  if (entry == nullptr) return Flaw{Kind::Operator, "the operator is not supported"};
  if (!entry->opsets.contains(node.opset()))
    return Flaw{Kind::Operator, "the operator needs an opset " + to_string(entry->opsets)};
  for (const Form* form : entry->forms) {
    if (!form->holds(node) && found(Kind::Form, std::string(form->demand), form)) return flaw;
  }
  if (!found(Kind::Argument, check_arguments(*entry, node)) &&
      !found(Kind::Rank, check_ranks(table, *entry, node)) &&
      !found(Kind::Type, check_types(table, *entry, node)))
    found(Kind::Chain, check_chains(table, node));
  return flaw;
}

}  // namespace onnxsmith::opt::targets
