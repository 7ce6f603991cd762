// Calls of the model's own functions give way to their bodies, so that other rules see inside.
#include <algorithm>
#include <unordered_map>

#include "ops/infer/inference.h"
#include "ops/schema.h"
#include "opt/structure/inliner.h"
#include "rewrite/memo.h"

namespace onnxsmith::opt::structure {
namespace {

constexpr size_t kMostInlinedNodes = 1'000'000;
constexpr int kDeepestCall = 100;

/// How many nodes a function comes to once all its calls are inlined.
class InlinedSizes {
 public:
  /// One that calls itself has too many.
  size_t of(const ir::Function& function, int depth = 0) {
    const auto [entry, is_new] = sizes_.emplace(function.body, kMostInlinedNodes);
    if (!is_new || depth > kDeepestCall) return entry->second;
    size_t size = 0;
    for (const Node* node : ir::all_nodes(*function.body)) {
      const ir::Function* called = ir::find_function(*node);
      size =
          std::min(size + 1 + (called != nullptr ? of(*called, depth + 1) : 0), kMostInlinedNodes);
    }
    return sizes_[function.body] = size;
  }

 private:
  std::unordered_map<const ir::Graph*, size_t> sizes_;
};

const ir::OpsetImport* find_import(const std::vector<ir::OpsetImport>& imports,
                                   std::string_view domain) {
  const auto found = std::ranges::find(imports, domain, &ir::OpsetImport::domain);
  return found != imports.end() ? &*found : nullptr;
}

/// Why a node of the function would mean something else in the caller; empty if it would not.
std::string_view find_conflict(const Node& inner, const ir::Function& function, const Node& call) {
  for (const ir::Attribute& attribute : inner.attributes) {
    const bool is_branch = attribute.name.ends_with("_branch") || attribute.name == "body";
    if (is_branch && ops::referenced_attribute(attribute))
      return "it takes a graph as an attribute";
  }
  if (!inner.is(Op::Other)) {
    const bool same = ops::since_version(inner.op(), inner.opset()) ==
                      ops::since_version(inner.op(), call.opset());
    return same ? "" : "an operator in it has another form in the model's opset";
  }
  const ir::OpsetImport* own = find_import(function.opset_imports, inner.domain);
  const ir::OpsetImport* outer = find_import(call.graph().model().opset_imports, inner.domain);
  const bool differs = own != nullptr && outer != nullptr && own->version != outer->version;
  return differs && ir::find_function(inner) == nullptr
             ? "it imports another version of a domain than the model"
             : "";
}

bool returns_missing_argument(const ir::Function& function, const Node& call) {
  const Values& inputs = function.body->inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (call.input(i) == nullptr && inputs[i]->is_graph_output()) return true;
  }
  return false;
}

Outcome inline_function(Builder& b, Node& node) {
  const ir::Function* function = ir::find_function(node);
  if (function == nullptr) return no_match();
  const ir::Graph& body = *function->body;
  if (node.inputs().size() > body.inputs().size() ||
      node.outputs().size() > body.outputs().size() || returns_missing_argument(*function, node)) {
    return refuse("the call does not fit the function's signature");
  }
  if (!node.subgraphs().empty()) return refuse("it takes a graph as an attribute");
  if (rewrite::Memo::get<InlinedSizes>().of(*function) >= kMostInlinedNodes) {
    return refuse("it calls itself, or comes to a million nodes");
  }
  if (const auto obstacle = obstacle_to_copying(body); !obstacle.empty()) return refuse(obstacle);
  const std::vector<Node*> nodes = ir::all_nodes(body);
  for (const Node* inner : nodes) {
    if (const auto conflict = find_conflict(*inner, *function, node); !conflict.empty())
      return refuse(conflict);
  }

  std::vector<ir::OpsetImport>& imports = b.model().opset_imports;
  for (const Node* inner : nodes) {
    const ir::OpsetImport* own = find_import(function->opset_imports, inner->domain);
    if (inner->is(Op::Other) && own != nullptr && find_import(imports, own->domain) == nullptr)
      imports.push_back(*own);
  }
  return replace(node, Inliner(b, *function).inline_body(body, node.inputs()));
}

}  // namespace

void add_function_rules(Rules& rules) {
  rules.push_back({"inline_function",
                   "A call of one of the model's functions -> its body",
                   Exactness::Exact,
                   {Op::Other},
                   inline_function});
}

}  // namespace onnxsmith::opt::structure
