// Moves a model's outputs and inputs to other tensors. It is checked by running the original with
// those tensors as outputs, and feeding the result what the original computed at the cuts.
#include <algorithm>
#include <deque>

#include "api/edit/steps.h"
#include "api/name_lists.h"
#include "base/error.h"
#include "emit/layout.h"
#include "io/type_proto.h"
#include "ops/infer.h"

namespace onnxsmith::api::editing {
namespace {

using Strings = std::vector<std::string>;

bool holds(const Strings& names, std::string_view name) {
  return std::ranges::count(names, name) > 0;
}

Strings wanted_outputs(const ir::Graph& graph, const Names& names, const EditOptions& options) {
  Strings outputs =
      options.keep_outputs.empty() ? output_names(graph) : names.resolve(options.keep_outputs);
  for (const std::string& name : names.resolve(options.add_outputs)) {
    if (!holds(outputs, name)) outputs.push_back(name);
  }
  for (const std::string& name : names.resolve(options.remove_outputs)) {
    if (!holds(outputs, name))
      fail("{} is no output. The outputs are {}", quote(name), quote_all(outputs));
    std::erase(outputs, name);
  }
  if (outputs.empty()) fail("the model would have no output left");
  return outputs;
}

/// Where inference knows less than the file, as behind an unknown operator, the file is trusted.
ir::Type type_at_end(const ir::Value& value, const std::string& name, Strings& warnings) {
  const ir::Type declared = io::TypeDecoder().decode_input(value.declaration.type);
  ir::Type type = io::encode_type(value.type).empty() ? declared : value.type;
  if (io::encode_type(type).empty()) {
    unsupported(
        "the type of {} is not known. Declare it in the model's value_info, or choose another "
        "tensor",
        quote(name));
  }
  if (!type.shape) type.shape = declared.shape;
  if (type.kind == ir::Type::Kind::Tensor && !type.shape)
    warnings.push_back(
        formatted("the rank of {} is not known, which ONNX's checker objects to", quote(name)));
  return type;
}

void set_outputs(ir::Graph& graph, const Strings& wanted, Strings& warnings) {
  const Names names(graph);
  const std::vector<ir::OutputPort> ports = graph.ports();
  while (!graph.ports().empty()) graph.remove_output(graph.ports().size() - 1);
  for (const std::string& name : wanted) {
    ir::Value& value = names.at(name);
    const auto old = std::ranges::find(ports, name, &ir::OutputPort::name);
    graph.add_output(&value,
                     old != ports.end()
                         ? *old
                         : ir::OutputPort{name,
                                          {io::encode_type(type_at_end(value, name, warnings)),
                                           value.declaration.extras}});
  }
}

void add_inputs(ir::Graph& graph, const Strings& cuts, Strings& warnings) {
  const Names names(graph);
  for (const std::string& name : cuts) {
    ir::Value& value = names.at(name);
    if (std::ranges::count(graph.inputs(), &value) > 0) continue;
    ir::Value* input = graph.add_input(name, type_at_end(value, name, warnings));
    input->declaration.extras = value.declaration.extras;
    value.replace_with(input);
    value.name.clear();
  }
}

/// By id, the values whose elements the outputs need, and not only their shapes.
std::vector<bool> find_read_values(const ir::Graph& graph) {
  std::vector<bool> read(graph.model().value_count());
  for (const ir::Node* node = &graph.end(); node != nullptr; node = node->previous()) {
    const auto is_read = [&](const ir::Value* value) {
      return value != nullptr && read[value->id()];
    };
    if (node->is(ir::Op::Shape) ||
        (node != &graph.end() && std::ranges::none_of(node->outputs(), is_read)))
      continue;
    for (const ir::Values& values : {node->inputs(), ir::captured_values(*node)}) {
      for (const ir::Value* value : values) {
        if (value != nullptr) read[value->id()] = true;
      }
    }
  }
  return read;
}

/// Null unless the size is fixed or one of these values has it.
ir::Value* measure(emit::Builder& b, const sym::Expr& size, const ir::Values& sources) {
  if (size.is_constant()) return b.ints({*size.constant()});
  for (ir::Value* source : sources) {
    for (int64_t axis = 0; source->has_shape() && axis < source->rank(); ++axis) {
      if (source->dim(axis) == size)
        return emit::slice(b, b.op(ir::Op::Shape, {source}), 0, axis, axis + 1);
    }
  }
  return nullptr;
}

/// Later layers often take a size from a tensor before the cut, which would keep all that it needs.
void measure_after_cut(ir::Graph& graph) {
  const std::vector<bool> read = find_read_values(graph);
  ir::Values sources = graph.inputs();
  std::erase_if(sources, [&](const ir::Value* input) { return !read[input->id()]; });
  for (ir::Node* node : graph.nodes()) {
    if (!node->is(ir::Op::Shape) || read[node->input(0)->id()]) continue;
    ir::Value* sizes = node->output();
    if (!sizes->contents || sizes->contents->empty() || sizes->is_graph_output()) continue;
    emit::Builder b(*node);
    ir::Values parts;
    for (const sym::Expr& size : *sizes->contents) parts.push_back(measure(b, size, sources));
    if (std::ranges::count(parts, nullptr) == 0) sizes->replace_with(emit::concat(b, parts, 0));
  }
}

/// Each size that was a formula over the old inputs becomes an axis of its own, as in the file.
void restate_inputs(ir::Model& model) {
  io::TypeDecoder decoder;
  std::deque<std::string> encoded;  // The decoder keeps views of them.
  for (ir::Value* input : model.graph().inputs()) {
    const std::string& declared = input->declaration.type;
    input->type = decoder.decode_input(
        encoded.emplace_back(declared.empty() ? io::encode_type(input->type) : declared));
  }
  ops::infer(model);
}

void remove_orphaned_inputs(ir::Graph& graph, const ir::Model& original, const Strings& cuts,
                            EditResult& result) {
  Strings removed;
  Strings still_needed;
  for (size_t i = graph.inputs().size(); i-- > 0;) {
    ir::Value* input = graph.inputs()[i];
    if (holds(cuts, input->name)) {
      if (input->unused())
        fail("no output depends on {}, so it cannot be an input", quote(input->name));
    } else if (!input->unused()) {
      if (!input->default_value) still_needed.insert(still_needed.begin(), input->name);
    } else if (!original.value(input->id()).unused()) {
      if (!input->default_value) removed.insert(removed.begin(), input->name);
      std::erase(graph.initializers, input);
      graph.remove_input(i);
    }
  }
  if (!removed.empty())
    result.changes.push_back("Removed inputs that nothing reads any more: " + quote_all(removed));
  if (!cuts.empty() && !still_needed.empty())
    result.changes.push_back("Kept inputs that are read past the cut: " + quote_all(still_needed));
}

Tensors named(const Tensors& tensors, const Strings& names) {
  Tensors chosen;
  for (const std::string& name : names) {
    const bool is_whole = std::ranges::count(tensors, name, &NamedTensor::name) > 0;
    for (const NamedTensor& tensor : tensors) {
      // Sequences and maps come in parts.
      const bool is_part = tensor.name.starts_with(name + "[") || tensor.name == name + ".keys" ||
                           tensor.name == name + ".values";
      if (is_whole ? tensor.name == name : is_part) chosen.push_back(tensor);
      if (is_whole && tensor.name == name) break;
    }
  }
  return chosen;
}

std::string check_cut(Checker& checker, const ir::Model& original, const ir::Model& edited,
                      const Strings& cuts) {
  const Strings outputs = output_names(edited.graph());
  Strings watched = outputs;
  std::ranges::copy_if(cuts, std::back_inserter(watched),
                       [&](const std::string& name) { return !holds(outputs, name); });
  const std::unique_ptr<ir::Model> reference = original.clone();
  Strings told_already;
  set_outputs(reference->graph(), watched, told_already);
  ir::remove_dead_nodes(reference->graph());
  const auto prepare = [&](const verify::Sample& sample, verify::Subject& subject) {
    const Tensors computed = subject.run(sample);
    Tensors known = sample.inputs;
    const Tensors at_cuts = named(computed, cuts);
    known.insert(known.end(), at_cuts.begin(), at_cuts.end());
    return Trial{.inputs = named(known, names_of(edited.graph().inputs())),
                 .expected = named(computed, outputs)};
  };
  return checker.compare({*reference, edited, original.graph(), prepare});
}

}  // namespace

void drop_orphaned_weights(ir::Graph& graph, const ir::Model& original) {
  std::erase_if(graph.initializers, [&](const ir::Value* weight) {
    return weight->unused() && !weight->default_value && !original.value(weight->id()).unused();
  });
}

std::optional<Step> cut(const ir::Model& original, const Request& request) {
  const EditOptions& options = request.options;
  if (options.keep_outputs.empty() && options.add_outputs.empty() &&
      options.remove_outputs.empty() && options.cut_inputs.empty()) {
    return std::nullopt;
  }
  const Names names(original.graph(), request.aliases);
  const Strings outputs = wanted_outputs(original.graph(), names, options);
  const Strings cuts = names.resolve(options.cut_inputs);

  std::unique_ptr<ir::Model> model = original.clone();
  ir::Graph& graph = model->graph();
  set_outputs(graph, outputs, request.result.warnings);
  add_inputs(graph, cuts, request.result.warnings);
  if (!cuts.empty()) measure_after_cut(graph);
  ir::remove_dead_nodes(graph);
  if (outputs != output_names(original.graph()))
    request.result.changes.push_back("Set the outputs to " + quote_all(outputs));
  if (!cuts.empty()) request.result.changes.push_back("Cut at " + quote_all(cuts));
  remove_orphaned_inputs(graph, original, cuts, request.result);
  drop_orphaned_weights(graph, original);
  restate_inputs(*model);
  return Step{std::move(model),
              [&original, cuts](Checker& checker, std::unique_ptr<ir::Model>& edited) {
                return check_cut(checker, original, *edited, cuts);
              }};
}

}  // namespace onnxsmith::api::editing
