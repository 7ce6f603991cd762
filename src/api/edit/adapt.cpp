// Gives the ends of a model other layouts, types and names, and sets its metadata. It is checked by
// doing to the tensors outside the model what the new nodes do inside.
#include <algorithm>
#include <set>

#include "api/edit/images.h"
#include "api/edit/steps.h"
#include "api/inputs.h"
#include "api/name_lists.h"
#include "base/error.h"
#include "emit/arithmetic.h"
#include "io/metadata.h"
#include "io/type_proto.h"
#include "ops/infer.h"
#include "opt/pipeline.h"
#include "verify/given.h"

namespace onnxsmith::api::editing {
namespace {

using ir::Op;
using Strings = std::vector<std::string>;

/// For a model that has no standard operator yet, such as a tree ensemble.
constexpr int kOpsetForCasts = 9;

emit::Builder builder_at_start(ir::Graph& graph) {
  return emit::Builder(graph.first() != nullptr ? *graph.first() : graph.end());
}

void convert_images(ir::Graph& graph, std::span<const ImageInput> images) {
  emit::Builder b = builder_at_start(graph);
  for (const ImageInput& image : images) {
    ir::Value& input = **std::ranges::find(graph.inputs(), image.name(), &ir::Value::name);
    // A stand-in keeps the readers apart from the new nodes, even from one that equals a reader.
    ir::Value* stand_in = graph.add_loose_value({}, input.type);
    input.replace_with(stand_in);
    stand_in->replace_with(image.convert(b, input));
  }
}

/// Lets the first layers take in the arithmetic of the nodes from `first_new_node` on.
bool fold_into_layers(ir::Model& model, size_t first_new_node) {
  rewrite::Rule rule =
      *std::ranges::find(opt::all_rules(), "merge_into_next_layer", &rewrite::Rule::name);
  rule.apply = [first_new_node, apply = rule.apply](emit::Builder& b, ir::Node& layer) {
    const ir::Node* step = layer.input(0)->producer();
    return step != nullptr && step->id() >= first_new_node ? apply(b, layer) : rewrite::no_match();
  };
  rewrite::Journal journal;
  rewrite::run(model, {&rule, 1}, journal);
  return !journal.steps.empty();
}

bool takes_int32(const ir::Use& use, const ir::Value& input) {
  const ir::Node& node = *use.node;
  if (node.is(Op::Gather) || node.is(Op::GatherElements))
    return use.index == 1 && node.input(0) != &input;
  return node.is(Op::Cast) || node.is(Op::Shape) || &node == &input.graph()->end();
}

void declare_int32(std::string& declared, const ir::Type& inferred) {
  ir::Type type = declared.empty() ? inferred : io::TypeDecoder().decode_input(declared);
  type.dtype = DType::Int32;
  declared = io::encode_type(type);
}

Strings narrow_integers(ir::Graph& graph) {
  Strings names;
  std::vector<size_t> wide_outputs;
  for (size_t i = 0; i < graph.ports().size(); ++i) {
    const ir::Type& type = graph.outputs()[i]->type;
    const DType declared = io::TypeDecoder().decode(graph.ports()[i].declaration.type).dtype;
    if ((type.dtype != DType::Unknown ? type.dtype : declared) == DType::Int64)
      wide_outputs.push_back(i);
  }
  for (ir::Value* input : graph.inputs()) {
    if (input->dtype() != DType::Int64 || input->default_value) continue;
    names.push_back(input->name);
    std::vector<ir::Use> uses = input->uses();
    std::erase_if(uses, [&](const ir::Use& use) { return takes_int32(use, *input); });
    declare_int32(input->declaration.type, input->type);
    input->type.dtype = DType::Int32;
    input->contents.reset();
    emit::Builder b = builder_at_start(graph);
    ir::Value* wide = uses.empty() ? nullptr : emit::cast(b, input, DType::Int64);
    for (const auto& [node, index] : uses) node->set_input(index, wide);
  }
  emit::Builder b(graph);
  for (const size_t i : wide_outputs) {
    ir::Value* narrow = emit::cast(b, graph.outputs()[i], DType::Int32);
    graph.end().set_input(i, narrow);
    declare_int32(graph.port(i).declaration.type, narrow->type);
    names.push_back(graph.ports()[i].name);
  }
  return names;
}

std::optional<sym::Expr> find_axis(const ir::Graph& graph, const std::string& name) {
  for (const ir::Value* input : graph.inputs()) {
    for (const sym::Expr& dim : input->type.shape.value_or(ir::Shape())) {
      if (dim.as_symbol() != nullptr && dim.as_symbol()->name == name) return dim;
    }
  }
  return std::nullopt;
}

void rename(ir::Model& model, const EditOptions& options) {
  ir::Graph& graph = model.graph();
  const Names names(graph);
  std::map<std::string, std::string> tensors;
  std::vector<sym::Binding> axes;
  std::set<std::string> taken;
  for (const auto& [from, to] : options.renames) {
    if (to.empty()) fail("the new name of {} is empty", quote(from));
    if (!taken.insert(to).second) fail("{} is the new name of two things", quote(to));
    if (const auto axis = names.find(from) == nullptr ? find_axis(graph, from) : std::nullopt) {
      axes.push_back({*axis, sym::Expr::symbol({.name = to})});
      if (from != to && find_axis(graph, to)) fail("the model already has an axis {}", quote(to));
      continue;
    }
    names.at(from);
    if (!tensors.emplace(from, to).second) fail("{} is renamed twice", quote(from));
  }
  for (const auto& [from, to] : tensors) {
    if (names.find(to) != nullptr && !tensors.contains(to))
      fail("{} cannot be renamed to {}: the model has a tensor of that name. Rename that one too",
           quote(from), quote(to));
    names.at(from).name = to;
  }
  for (size_t i = 0; i < graph.ports().size(); ++i) {
    if (const auto found = tensors.find(graph.ports()[i].name); found != tensors.end())
      graph.port(i).name = found->second;
  }
  bind_sizes(model, axes);
  ops::infer(model);
  if (!axes.empty()) declare_output_sizes(model);
}

void set_metadata(ir::Model& model, const EditOptions& options) {
  io::Metadata metadata = io::metadata_of(model);
  for (const auto& [key, value] : options.metadata) {
    if (key.empty()) fail("a key of the metadata is empty");
    const auto found = std::ranges::find(metadata, key, &io::Metadata::value_type::first);
    if (value && found != metadata.end()) {
      found->second = *value;
    } else if (value) {
      metadata.emplace_back(key, *value);
    } else if (std::erase_if(metadata, [&](const auto& entry) { return entry.first == key; }) ==
               0) {
      Strings keys;
      for (const auto& entry : metadata) keys.push_back(entry.first);
      fail("the metadata has no key {}.{}", quote(key), suggest(key, keys));
    }
  }
  if (!options.metadata.empty()) io::set_metadata(model, metadata);
}

std::string check_adapted(Checker& checker, const ir::Model& original, const ir::Model& edited,
                          std::span<const ImageInput> images) {
  std::map<std::string, std::string> new_names;
  for (const ir::Value* input : edited.graph().inputs())
    new_names[original.value(input->id()).name] = input->name;
  const auto prepare = [&](verify::Sample sample, verify::Subject& subject) {
    Trial trial;
    for (auto& [name, tensor] : sample.inputs) {
      const std::string stem(new_names.contains(name) ? name : verify::without_subscript(name));
      trial.inputs.push_back({new_names.at(stem) + name.substr(stem.size()), tensor});
      const auto image = std::ranges::find(images, name, &ImageInput::name);
      if (image == images.end()) continue;
      trial.inputs.back().tensor = image->image_for(tensor);
      tensor = image->value_for(trial.inputs.back().tensor);
    }
    trial.expected = subject.run(sample);
    return trial;
  };
  return checker.compare({original, edited, original.graph(), prepare});
}

void tell(const EditOptions& options, const Strings& narrowed, EditResult& result) {
  if (!narrowed.empty())
    result.changes.push_back("Changed from int64 to int32: " + quote_all(narrowed));
  if (options.int32 && narrowed.empty())
    result.warnings.emplace_back("no input or output is int64");
  for (const auto& [from, to] : options.renames)
    result.changes.push_back(formatted("Renamed {} to {}", quote(from), quote(to)));
  for (const auto& [key, value] : options.metadata)
    result.changes.push_back(
        formatted("{} the metadata {}", value ? "Set" : "Removed", quote(key)));
}

}  // namespace

Step adapt(const ir::Model& original, const Request& request) {
  const EditOptions& options = request.options;
  const std::vector<ImageInput> images =
      ImageInput::choose(original.graph(), options.image, request.aliases);
  std::unique_ptr<ir::Model> model = original.clone();
  if (model->opset() == 0) model->graph().opset = kOpsetForCasts;
  convert_images(model->graph(), images);
  for (const ImageInput& image : images) request.result.changes.push_back(image.description());
  const Strings narrowed = options.int32 ? narrow_integers(model->graph()) : Strings();
  rename(*model, options);
  set_metadata(*model, options);
  tell(options, narrowed, request.result);

  std::shared_ptr<const ir::Model> unfolded = images.empty() ? nullptr : model->clone();
  if (unfolded && !fold_into_layers(*model, original.node_count())) unfolded.reset();
  drop_orphaned_weights(model->graph(), original);
  return {std::move(model),
          [&original, images, unfolded](Checker& checker, std::unique_ptr<ir::Model>& edited) {
            std::string difference = check_adapted(checker, original, *edited, images);
            if (difference.empty() || !unfolded) return difference;
            // Folding rounds at other points, which is enough to move a quantized or sorted result.
            edited = unfolded->clone();
            return check_adapted(checker, original, *edited, images);
          }};
}

}  // namespace onnxsmith::api::editing
