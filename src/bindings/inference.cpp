// Shows what inference finds, so that tests can hold it against real runs.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include "bindings/module.h"
#include "io/onnx.h"
#include "ops/infer.h"

namespace onnxsmith::bindings {
namespace {

/// (formula, lowest, highest) for each. Every symbol is named by its id.
nb::object describe(const std::optional<std::vector<sym::Expr>>& exprs) {
  if (!exprs) return nb::none();
  nb::list list;
  for (const sym::Expr& expr : *exprs) {
    std::vector<sym::Binding> names;
    for (const sym::Expr& symbol : expr.symbols()) {
      const std::string name = "s" + std::to_string(symbol.as_symbol()->id);
      names.push_back({symbol, sym::Expr::symbol({.name = name, .range = symbol.range()})});
    }
    list.append(
        nb::make_tuple(to_string(substitute(expr, names)), expr.range().min, expr.range().max));
  }
  return list;
}

nb::dict inferred_facts(const nb::bytes& serialized) {
  const auto model = io::parse_model(Buffer::own({serialized.c_str(), serialized.size()}));
  ops::infer(*model);
  ir::Values values = model->graph().inputs();
  for (const ir::Node* node : model->graph().nodes()) {
    values.insert(values.end(), node->outputs().begin(), node->outputs().end());
  }
  nb::dict facts;
  for (const ir::Value* value : values) {
    if (value == nullptr) continue;
    const ir::Type* type = &value->type;
    while (type->element) type = type->element.get();
    facts[nb::cast(value->name)] =
        nb::make_tuple(code(type->dtype), describe(type->shape), describe(value->contents));
  }
  return facts;
}

}  // namespace

void bind_inference(nb::module_& module) {
  module.def(
      "inferred_facts", inferred_facts,
      "The element type, shape and contents of each value of a model's main graph, in order. "
      "For a sequence or an optional, those of what it holds.");
}

}  // namespace onnxsmith::bindings
