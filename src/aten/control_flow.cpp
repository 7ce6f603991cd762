#include "aten/control_flow.h"

#include <algorithm>
#include <string>

#include "aten/lowerings/numbers.h"
#include "base/error.h"
#include "emit/array.h"
#include "ops/infer.h"
#include "ops/views.h"

namespace onnxsmith::aten {
namespace {

using List = Datum::List;

constexpr std::string_view kCond = "higher_order.cond";
constexpr std::string_view kWhile = "higher_order.while_loop";
constexpr std::string_view kScan = "higher_order.scan";
constexpr std::string_view kMap = "higher_order.map_impl";

const List& list_at(const List& arguments, size_t index) {
  const List* list = index < arguments.size() ? arguments[index].get<List>() : nullptr;
  if (list == nullptr) fail("its operands are not in a list");
  return *list;
}

List joined(List first, const List& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Values as_values(Builder& b, const List& data) {
  Values values;
  for (const Datum& datum : data) values.push_back(as_value(b, datum));
  return values;
}

Value* as_condition(Builder& b, const Datum& datum) {
  return emit::Array(b, as_value(b, datum)).reshape({}).to(DType::Bool).value();
}

/// Numbers pass through a node as tensors. This turns one back into the kind that `like` is.
Datum restored(Builder& b, Value* value, const Datum& like) {
  if (like.tensor() != nullptr) return value;
  return like.get<Expr>() != nullptr ? Datum(element_of(b, value)) : Datum(RuntimeNumber{value});
}

class ControlFlow {
 public:
  ControlFlow(Builder& b, const Step& step, const BlockRunner& run)
      : b_(b), blocks_(step.blocks), run_(run) {}

  List branch(const Datum& predicate, const List& operands) {
    Value* condition = as_condition(b_, predicate);
    if (const auto known = ops::constant_scalar(condition)) {
      return run_(b_, blocks_.at(*known != 0 ? 0 : 1), operands);
    }
    ir::Node& node = add_node(Op::If, {condition});
    List results;
    for (size_t i = 0; i < 2; ++i) {
      Builder inner = add_body(node, i == 0 ? "then_branch" : "else_branch");
      results = run_(inner, blocks_.at(i), operands);
      for (const Datum& result : results) {
        if (!result.is_none()) inner.graph().add_output(as_value(inner, result), {});
      }
    }
    for (const Datum& result : results) {
      if (!result.is_none()) node.add_output();
    }
    ops::infer(node);
    size_t next = 0;
    for (Datum& result : results) {
      if (!result.is_none()) result = restored(b_, node.output(next++), result);
    }
    return results;
  }

  List loop(const List& initial, const List& others) {
    const auto goes_on = [&](Builder& at, const List& carried) {
      return as_condition(at, run_(at, blocks_.at(0), joined(carried, others)).at(0));
    };
    const Values carried = as_values(b_, initial);
    Values inputs = {nullptr, goes_on(b_, initial)};
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    ir::Node& node = add_node(Op::Loop, inputs);

    Builder inner = add_body(node, "body");
    inner.graph().add_input("iteration", ir::Type::tensor(DType::Int64, Shape{}));
    inner.graph().add_input("condition", ir::Type::tensor(DType::Bool, Shape{}));
    List current;
    for (size_t i = 0; i < carried.size(); ++i) {
      Value* input = inner.graph().add_input("", carried[i]->type);
      current.push_back(restored(inner, input, initial[i]));
    }
    const List next = run_(inner, blocks_.at(1), joined(current, others));
    if (next.size() != initial.size()) fail("its body gives other values than it takes");
    inner.graph().add_output(goes_on(inner, next), {});
    add_outputs(inner, next);
    // PyTorch requires that a carried tensor keeps its shape.
    for (const Value* value : carried) node.add_output()->type = value->type;
    ops::infer(node);

    List results;
    for (size_t i = 0; i < initial.size(); ++i) {
      results.push_back(restored(b_, node.output(i), initial[i]));
    }
    return results;
  }

  List scan(const List& initial, const List& sequences, const List& others) {
    const Values inputs = as_values(b_, joined(initial, sequences));
    ir::Node& node = add_node(Op::Scan, inputs);
    node.attributes.set("num_scan_inputs", std::ssize(sequences));

    Builder inner = add_body(node, "body");
    List parameters;
    for (const Value* input : inputs) {
      Shape shape = input->shape();
      if (parameters.size() >= initial.size()) {
        if (shape.empty()) fail("it cannot go through a tensor of rank 0");
        shape.erase(shape.begin());
      }
      parameters.emplace_back(inner.graph().add_input("", ir::Type::tensor(input->dtype(), shape)));
    }
    add_outputs(inner, run_(inner, blocks_.at(0), joined(parameters, others)));

    for (const Value* each : inner.graph().outputs()) {
      Value* output = node.add_output();
      if (node.outputs().size() <= initial.size() || !is_visible(each->shape())) continue;
      Shape shape = each->shape();
      shape.insert(shape.begin(), inputs.back()->dim(0));
      output->type = ir::Type::tensor(each->dtype(), shape);
    }
    ops::infer(node);
    return {node.outputs().begin(), node.outputs().end()};
  }

 private:
  /// The node comes first, so that its bodies can see the values around it.
  ir::Node& add_node(Op op, const Values& inputs) {
    ir::Node& node = *b_.graph().insert(b_.anchor(), op, inputs, {}, 0);
    node.origin = b_.origin();
    return node;
  }

  Builder add_body(ir::Node& node, const std::string& attribute) {
    ir::Graph* graph = b_.model().new_graph(b_.opset());
    graph->name = attribute;
    graph->owner = &node;
    node.attributes.set(attribute, graph);
    Builder inner(*graph);
    inner.set_origin(b_.origin());
    return inner;
  }

  static void add_outputs(Builder& inner, const List& results) {
    for (Value* value : as_values(inner, results)) inner.graph().add_output(value, {});
  }

  bool is_visible(const Shape& shape) const {
    return std::ranges::all_of(shape, [&](const Expr& size) { return b_.can_compute(size); });
  }

  Builder& b_;
  const std::vector<Plan>& blocks_;
  const BlockRunner& run_;
};

}  // namespace

bool is_control_flow(std::string_view target) {
  return target == kCond || target == kWhile || target == kScan || target == kMap;
}

List lower_control_flow(Builder& b, const Step& step, const List& arguments,
                        const BlockRunner& run) {
  ControlFlow flow(b, step, run);
  const std::string& target = step.instruction->target;
  if (target == kCond) return flow.branch(arguments.at(0), list_at(arguments, 1));
  if (target == kWhile) return flow.loop(list_at(arguments, 0), list_at(arguments, 1));
  if (target == kMap) return flow.scan({}, list_at(arguments, 0), list_at(arguments, 1));
  return flow.scan(list_at(arguments, 0), list_at(arguments, 1), list_at(arguments, 2));
}

}  // namespace onnxsmith::aten
