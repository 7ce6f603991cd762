// How types follow the edits.
#include <algorithm>
#include <utility>

#include "api/surgery/editor.h"
#include "api/surgery/parts.h"
#include "base/error.h"
#include "io/type_proto.h"
#include "ops/forms.h"
#include "ops/infer.h"
#include "verify/inner_types.h"

namespace onnxsmith::api::surgery {
namespace {

using ir::Op;

bool is_foreign_result(const ir::Value& value) {
  const ir::Node* node = value.producer(Op::Other);
  return node != nullptr && ir::find_function(*node) == nullptr;
}

/// The model reads some symbols from this value's shape. Before that changes, the other declared
/// types get new ones.
void renew_symbols(ir::Model& model, const ir::Value& source) {
  std::vector<sym::Binding> bindings;
  for (const sym::Expr& dim : source.type.shape.value_or(ir::Shape())) {
    if (const sym::Symbol* symbol = dim.as_symbol())
      bindings.push_back({dim, sym::Expr::symbol({.name = symbol->name})});
  }
  for (ir::Value* value : all_values(model.graph())) {
    if (!value->has_shape() || (value->producer() != nullptr && !is_foreign_result(*value)))
      continue;
    for (sym::Expr& dim : *value->type.shape) dim = sym::substitute(dim, bindings);
  }
}

/// Whether what the file declared for a value of type `before` cannot be kept.
bool outdates(const ir::Type& now, const ir::Type& before) {
  if (now.kind == ir::Type::Kind::Unknown) return false;
  const bool knows_less = now.kind == ir::Type::Kind::Tensor && !now.shape &&
                          (now.dtype == DType::Unknown || now.dtype == before.dtype);
  return !knows_less && to_string(now) != to_string(before);
}

void drop_outdated_declarations(ir::Model& model, const ir::Model& original) {
  for (size_t id = 0; id < original.value_count(); ++id) {
    ir::Value& value = model.value(id);
    if (value.producer() != nullptr && to_string(value.type) != to_string(original.value(id).type))
      value.declaration.type.clear();
  }
  ir::Graph& graph = model.graph();
  const ir::Graph& before = original.graph();
  for (size_t i = 0; i < graph.ports().size(); ++i) {
    std::string& declared = graph.port(i).declaration.type;
    // A port may have been renamed or moved, but its declaration tells which it was.
    bool holds = false;
    for (size_t j = 0; j < before.ports().size(); ++j) {
      holds |= before.ports()[j].declaration.type == declared &&
               !outdates(graph.outputs()[i]->type, before.outputs()[j]->type);
    }
    if (!holds) declared.clear();
  }
  for (const ir::Node* node : ir::all_nodes(graph)) {
    for (ir::Graph* subgraph : node->subgraphs()) {
      if (subgraph->end().id() >= original.node_count()) continue;
      const ir::Graph& old = original.node(subgraph->end().id()).graph();
      for (size_t i = 0; i < std::min(old.ports().size(), subgraph->ports().size()); ++i) {
        if (outdates(subgraph->outputs()[i]->type, old.outputs()[i]->type))
          subgraph->port(i).declaration.type.clear();
      }
      for (size_t i = 0; i < std::min(old.inputs().size(), subgraph->inputs().size()); ++i) {
        if (outdates(subgraph->inputs()[i]->type, old.inputs()[i]->type))
          subgraph->inputs()[i]->declaration.type.clear();
      }
    }
  }
}

/// Why the node cannot run; empty if it can.
std::string find_fault(ir::Node& node) {
  if (const std::string finding = ops::find_violation(node); !finding.empty())
    return formatted("{} is not valid in opset {}: {}", describe(node), node.opset(), finding);
  try {
    ops::infer(node);
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

void check_edits(ir::Model& model, ir::Model& original) {
  const ir::Graph& graph = model.graph();
  for (ir::Node* node : ir::all_nodes(graph)) {
    const std::string fault = find_fault(*node);
    // Runtimes take more than ONNX allows, so what the source had stays.
    if (fault.empty() ||
        (node->id() < original.node_count() && !find_fault(original.node(node->id())).empty())) {
      continue;
    }
    fail("{}. Mend or remove it, or pass check=False", fault);
  }
  if (graph.ports().empty() && !original.graph().ports().empty())
    fail("the model has no outputs. Add one, or pass check=False");
  for (size_t i = 0; i < graph.ports().size(); ++i) {
    const ir::Type& type = graph.outputs()[i]->type;
    const bool known = type.dtype != DType::Unknown || type.element != nullptr;
    if (known || !graph.ports()[i].declaration.type.empty()) continue;
    fail(
        "the type of the output {} is not known. Set the dtype of the unknown operator's result "
        "that it comes from, or pass check=False",
        quote(graph.ports()[i].name));
  }
}

/// Nothing could infer what the user has said about them.
void declare_foreign_results(const ir::Graph& graph) {
  for (ir::Value* value : all_values(graph)) {
    if (is_foreign_result(*value) && value->declaration.type.empty())
      value->declaration.type = io::encode_type(value->type);
  }
}

}  // namespace

Sizes sizes_of(const ir::Type& type) {
  if (!type.shape) return std::nullopt;
  std::vector<Size> sizes;
  for (const sym::Expr& dim : *type.shape) {
    const auto unnamed = [](const sym::Expr& symbol) { return symbol.as_symbol()->name.empty(); };
    Size& size = sizes.emplace_back();
    if (dim.is_constant()) {
      size = *dim.constant();
    } else if (std::ranges::none_of(dim.symbols(), unnamed)) {
      size = sym::to_string(dim);
    }
  }
  return sizes;
}

void Editor::refresh() {
  if (stale_) ops::infer(*model_);
  stale_ = false;
}

/// Most edits leave a node's results as they were, and then the rest need not be inferred again.
void Editor::note_change(ir::Node& node) {
  if (stale_ || &node == &model_->graph().end()) return;
  stale_ = true;
  if (node.is(Op::Other) || node.graph().owner != nullptr || !node.subgraphs().empty()) return;
  std::vector<ir::Value> before;
  for (ir::Value* output : node.outputs()) {
    ir::Value& facts = before.emplace_back();
    if (output == nullptr) continue;
    facts.type = std::exchange(output->type, {});
    facts.contents = std::exchange(output->contents, {});
  }
  try {
    ops::infer(node);
  } catch (const Error&) {
    return;
  }
  stale_ =
      node.is(Op::Constant) ||
      !std::ranges::equal(node.outputs(), before, [](const ir::Value* now, const ir::Value& old) {
        return now == nullptr ||
               (now->type.kind == ir::Type::Kind::Tensor && now->dtype() == old.dtype() &&
                now->type.shape == old.type.shape && now->contents == old.contents);
      });
}

ir::Type Editor::declared_type(DType dtype, const Sizes& sizes, bool is_input) const {
  ir::Type type = ir::Type::tensor(dtype);
  if (!sizes) return type;
  ir::Shape axes;
  for (const ir::Value* value : is_input ? model_->graph().inputs() : all_values(model_->graph())) {
    if (value->has_shape()) axes.insert(axes.end(), value->shape().begin(), value->shape().end());
  }
  type.shape.emplace();
  for (const Size& size : *sizes) {
    sym::Expr dim = sym::Expr::unknown();
    if (const auto* fixed = std::get_if<int64_t>(&size); fixed != nullptr && *fixed >= 0) {
      dim = *fixed;
    } else if (const auto* name = std::get_if<std::string>(&size)) {
      const auto known = std::ranges::find_if(axes, [&](const sym::Expr& axis) {
        return !axis.is_constant() && sym::to_string(axis) == *name && *name != "?";
      });
      dim = known != axes.end() ? *known : axes.emplace_back(sym::Expr::symbol({.name = *name}));
    }
    type.shape->push_back(dim);
  }
  return type;
}

void Editor::set_type(ir::Value& value, DType dtype, const Sizes& sizes) {
  refresh();
  if (dtype == value.dtype() && sizes == sizes_of(value.type)) return;
  const bool is_input = value.producer() == nullptr && value.graph() == &model_->graph() &&
                        !value.default_value && value.sparse_initializer.empty();
  if (!is_input && !is_foreign_result(value)) {
    fail(
        "the type of {} is inferred, as {}. Only inputs and the results of unknown operators "
        "can be given one",
        quote(value.name), printable(to_string(value.type)));
  }
  if (is_input && dtype == DType::Unknown) fail("an input needs a data type");
  renew_symbols(*model_, value);
  value.type = declared_type(dtype, sizes, is_input);
  value.declaration.type.clear();
  stale_ = true;
}

std::unique_ptr<ir::Model> Editor::finish(const FinishOptions& options) {
  std::unique_ptr<ir::Model> copy = inferred_copy();
  drop_outdated_declarations(*copy, *original_);
  if (options.check) check_edits(*copy, *original_);
  declare_foreign_results(copy->graph());
  if (!options.value_info.value_or(verify::declares_inner_types(original_->graph())))
    verify::forget_inner_types(copy->graph());
  return copy;
}

}  // namespace onnxsmith::api::surgery
