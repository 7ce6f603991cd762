#include "api/report/graph.h"

#include <unordered_map>

#include "base/text.h"
#include "io/module_path.h"

namespace onnxsmith::api {
namespace {

constexpr size_t kMostElementsShown = 16;
constexpr size_t kMostLettersShown = 200;
/// The page recurses on modules.
constexpr size_t kDeepestModule = 32;

std::string spell(int64_t number) { return formatted("{}", number); }
std::string spell(float number) { return formatted("{}", number); }
std::string spell(const std::string& text) { return text.substr(0, kMostLettersShown); }
std::string spell(const Tensor& tensor) { return to_string(tensor); }
std::string spell(const ir::Graph* graph) { return formatted("{} nodes", graph->size()); }
std::string spell(const ir::OpaqueAttribute& /*attribute*/) { return {}; }

template <typename T>
std::string spell(const std::vector<T>& items) {
  std::vector<std::string> parts;
  for (size_t i = 0; i < std::min(items.size(), kMostElementsShown); ++i)
    parts.push_back(spell(items[i]));
  if (parts.size() < items.size()) parts.emplace_back("...");
  return "[" + join(parts, ", ") + "]";
}

std::string spell_type(const ir::Value& value) {
  std::string text = (value.constant() != nullptr ? "constant " : "") + ir::to_string(value.type);
  if (!value.contents || value.contents->size() > kMostElementsShown) return text;
  std::vector<std::string> parts;
  for (const sym::Expr& element : *value.contents) parts.push_back(to_string(element));
  return text + " = " + join(parts, ", ");
}

/// Reports are passed around, so they name the file without its folder.
std::string source_line(const ir::Node& node) {
  if (!node.origin) return {};
  const std::string& source = node.origin->source;
  return source.substr(source.rfind('/', source.find(':')) + 1);
}

class GraphEncoder {
 public:
  explicit GraphEncoder(const std::string& marked_tensor) : marked_tensor_(marked_tensor) {}

  Json run(const ir::Graph& graph) {
    for (ir::Value* input : graph.inputs()) add("input", input->name, {}, {input})["port"] = true;
    add_nodes(graph, {});
    for (size_t i = 0; i < graph.ports().size(); ++i) {
      if (!marked_ && graph.ports()[i].name == marked_tensor_) marked_ = nodes_.size();
      add("output", graph.ports()[i].name, {graph.outputs()[i]}, {})["port"] = true;
    }
    return {
        {"nodes", std::move(nodes_)}, {"values", std::move(values_)}, {"marked", or_null(marked_)}};
  }

 private:
  Json indices(const ir::Values& values) {
    Json list = Json::array();
    for (const ir::Value* value : values) {
      if (value == nullptr) continue;
      const auto [entry, is_new] = index_of_.emplace(value, index_of_.size());
      if (is_new) values_.push_back({{"name", value->name}, {"type", spell_type(*value)}});
      list.push_back(entry->second);
    }
    return list;
  }

  Json& add(std::string_view op, const std::string& name, const ir::Values& inputs,
            const ir::Values& outputs) {
    for (const ir::Value* output : outputs) {
      if (output != nullptr && !marked_tensor_.empty() && output->name == marked_tensor_)
        marked_ = nodes_.size();
    }
    return nodes_.emplace_back(Json{{"op", op},
                                    {"name", name},
                                    {"inputs", indices(inputs)},
                                    {"outputs", indices(outputs)},
                                    {"module", Json::array()},
                                    {"attributes", Json::array()}});
  }

  void add_nodes(const ir::Graph& graph, const std::vector<std::string>& enclosing) {
    for (const ir::Node* node : graph.nodes()) {
      std::vector<std::string> module = enclosing;
      std::ranges::move(io::module_path(*node), std::back_inserter(module));
      module.resize(std::min(module.size(), kDeepestModule));

      ir::Values inputs = node->inputs();
      Json attributes = Json::array();
      for (const ir::Attribute& attribute : node->attributes) {
        const auto spell_any = [](const auto& value) { return spell(value); };
        attributes.push_back(Json::array({attribute.name, std::visit(spell_any, attribute.value)}));
        if (const auto* const* body = std::get_if<ir::Graph*>(&attribute.value)) {
          std::vector<std::string> inner = module;
          inner.push_back(formatted("{} {}", attribute.name, ++subgraphs_));
          add_nodes(**body, inner);
          std::ranges::copy((*body)->outputs(), std::back_inserter(inputs));
        }
      }
      Json& added = add(node->type_name(), node->name, inputs, node->outputs());
      added["module"] = module;
      added["attributes"] = std::move(attributes);
      added["source"] = source_line(*node);
    }
  }

  const std::string& marked_tensor_;
  std::optional<size_t> marked_;
  size_t subgraphs_ = 0;
  Json nodes_ = Json::array(), values_ = Json::array();
  std::unordered_map<const ir::Value*, size_t> index_of_;
};

}  // namespace

Json encode_graph(const ir::Model& model, const std::string& marked_tensor) {
  return GraphEncoder(marked_tensor).run(model.graph());
}

}  // namespace onnxsmith::api
