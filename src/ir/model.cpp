#include "ir/model.h"

#include <deque>
#include <limits>
#include <memory_resource>
#include <unordered_map>
#include <utility>

namespace onnxsmith::ir {
namespace {

constexpr uint64_t kLargestSharedConstant = 1024;  // bytes

bool has_contents(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  return tensor.size() <= kMaxContents && is_arithmetic(dtype) && !is_float(dtype) &&
         dtype != DType::UInt64;
}

}  // namespace

struct Model::Storage {
  // Alone, a deque allocates these one by one, and each step of a walk would miss the cache.
  std::pmr::monotonic_buffer_resource value_memory, node_memory;
  std::pmr::deque<Value> values{&value_memory};
  std::pmr::deque<Node> nodes{&node_memory};
  std::deque<Graph> graphs;
  std::unordered_multimap<uint64_t, Value*> shared_constants;
  std::unordered_map<uint64_t, SymbolSource> sources;
};

Model::Model(int opset) : storage_(std::make_unique<Storage>()), graph_(new_graph(opset)) {
  if (opset != 0) opset_imports.push_back({.version = opset});
}

Model::~Model() = default;

Graph* Model::new_graph(int opset) {
  Graph& graph = storage_->graphs.emplace_back();
  graph.model_ = this;
  graph.opset = opset;
  Node* end = graph.return_ = new_node(graph, Op::Return);
  end->next_ = end->previous_ = end;
  end->position_ = std::numeric_limits<uint64_t>::max();
  return &graph;
}

Node* Model::new_node(Graph& graph, Op op) {
  Node& node = storage_->nodes.emplace_back();
  node.lineage = node.id_ = storage_->nodes.size() - 1;
  node.op_ = op;
  node.graph_ = &graph;
  return &node;
}

Value* Model::new_value(Graph* graph) {
  Value& value = storage_->values.emplace_back();
  value.id_ = storage_->values.size() - 1;
  value.graph_ = graph;
  return &value;
}

Value* Model::new_constant(Tensor tensor, std::string name) {
  Value* value = new_value(nullptr);
  value->name = std::move(name);
  value->type = Type::tensor(tensor.dtype(), to_shape(tensor.dims()));
  if (has_contents(tensor)) value->contents = to_shape(tensor.to_ints());
  value->constant_ = std::move(tensor);
  return value;
}

Value* Model::shared_constant(const Tensor& tensor) {
  if (tensor.byte_size() > kLargestSharedConstant) return new_constant(tensor);
  const uint64_t key = tensor.fingerprint();
  for (auto [at, end] = storage_->shared_constants.equal_range(key); at != end; ++at) {
    if (*at->second->constant() == tensor) return at->second->current();
  }
  return storage_->shared_constants.emplace(key, new_constant(tensor))->second;
}

size_t Model::node_count() const { return storage_->nodes.size(); }
size_t Model::value_count() const { return storage_->values.size(); }
Node& Model::node(size_t id) const { return storage_->nodes.at(id); }
Value& Model::value(size_t id) const { return storage_->values.at(id); }

void Model::define_symbols(Value& value) {
  const auto define = [&](const std::optional<Shape>& exprs, bool is_element) {
    for (size_t i = 0; exprs && i < exprs->size(); ++i) {
      const sym::Symbol* symbol = (*exprs)[i].as_symbol();
      if (symbol == nullptr || source((*exprs)[i])) continue;
      storage_->sources[symbol->id] = {&value, static_cast<int64_t>(i), is_element};
    }
  };
  define(value.type.shape, false);
  define(value.contents, true);
}

std::optional<SymbolSource> Model::source(const sym::Expr& symbol) const {
  const auto found = storage_->sources.find(symbol.as_symbol()->id);
  if (found == storage_->sources.end()) return std::nullopt;
  SymbolSource source = found->second;
  source.value = source.value->current();
  const Node* producer = source.value->producer();
  const bool removed =
      producer != nullptr ? producer->removed()
                          : source.value->graph() == nullptr && source.value->constant() == nullptr;
  return removed ? std::nullopt : std::optional(source);
}

std::unique_ptr<Model> Model::clone() const {
  auto copy = std::make_unique<Model>(0);
  copy->ir_version = ir_version;
  copy->producer_name = producer_name;
  copy->producer_version = producer_version;
  copy->opset_imports = opset_imports;
  copy->functions = functions;
  copy->extras = extras;
  copy->graph_ = graph_;
  Storage& to = *copy->storage_;
  to.values = storage_->values;
  to.nodes = storage_->nodes;
  to.graphs = storage_->graphs;
  to.shared_constants = storage_->shared_constants;
  to.sources = storage_->sources;

  // Everything is copied, but still points into this model.
  std::unordered_map<const Graph*, Graph*> graphs = {{nullptr, nullptr}};
  for (size_t i = 0; i < to.graphs.size(); ++i) graphs[&storage_->graphs[i]] = &to.graphs[i];
  const auto move_graph = [&](Graph*& graph) { graph = graphs.at(graph); };
  const auto move_node = [&](Node*& node) {
    if (node != nullptr) node = &to.nodes[node->id()];
  };
  const auto move_value = [&](Value*& value) {
    if (value != nullptr) value = &to.values[value->id()];
  };
  const auto move_values = [&](Values& values) {
    for (Value*& value : values) move_value(value);
  };
  const auto move_attributes = [&](Attributes& attributes) {
    for (Attribute& attribute : attributes) {
      if (auto* one = std::get_if<Graph*>(&attribute.value)) move_graph(*one);
      if (auto* many = std::get_if<std::vector<Graph*>>(&attribute.value)) {
        for (Graph*& graph : *many) move_graph(graph);
      }
    }
  };

  for (Value& value : to.values) {
    move_node(value.producer_);
    move_graph(value.graph_);
    move_value(value.replacement_);
    for (Use& use : value.uses_) move_node(use.node);
  }
  for (Node& node : to.nodes) {
    move_graph(node.graph_);
    move_values(node.inputs_);
    move_values(node.outputs_);
    move_node(node.next_);
    move_node(node.previous_);
    move_attributes(node.attributes);
  }
  for (Graph& graph : to.graphs) {
    graph.model_ = copy.get();
    move_node(graph.owner);
    move_node(graph.return_);
    move_values(graph.inputs_);
    move_values(graph.initializers);
  }
  for (Function& function : copy->functions) {
    move_graph(function.body);
    move_attributes(function.defaults);
  }
  for (auto& [key, value] : to.shared_constants) move_value(value);
  for (auto& [id, source] : to.sources) move_value(source.value);
  move_graph(copy->graph_);
  return copy;
}

const Function* find_function(const Node& call) {
  if (!call.is(Op::Other)) return nullptr;
  for (const Function& function : call.graph().model().functions) {
    if (function.name == call.op_type && function.domain == call.domain &&
        function.overload == call.overload) {
      return &function;
    }
  }
  return nullptr;
}

}  // namespace onnxsmith::ir
