// Parameters, bytes and multiply-adds, in all and by module.
#include <algorithm>
#include <unordered_set>

#include "api/inputs.h"
#include "api/inspect/parts.h"
#include "base/text.h"
#include "io/module_path.h"
#include "ops/arguments.h"
#include "ops/cost.h"
#include "ops/infer.h"
#include "opt/pipeline.h"

namespace onnxsmith::api {
namespace {

constexpr int64_t kTypicalImageSide = 224;
constexpr int64_t kTypicalLength = 128;
/// A name may hold any number of slashes, and each level repeats those above it.
constexpr size_t kDeepestModule = 32;

int64_t saturated_sum(int64_t a, int64_t b) { return b > INT64_MAX - a ? INT64_MAX : a + b; }

std::vector<sym::Binding> choose_sizes(const ir::Graph& graph, const InspectOptions& options,
                                       Overview& overview) {
  std::vector<sym::Binding> sizes;
  for (const ir::Value* input : graph.inputs()) {
    for (int64_t axis = 0; input->has_shape() && axis < input->rank(); ++axis) {
      const sym::Expr& dim = input->dim(axis);
      if (dim.as_symbol() == nullptr || std::ranges::count(sizes, dim, &sym::Binding::symbol) > 0)
        continue;
      const std::string& name = dim.as_symbol()->name;
      const auto asked = options.symbolic_dims.find(name);
      const int64_t typical = axis == 0           ? 1
                              : input->rank() < 4 ? kTypicalLength
                                                  : kTypicalImageSide;
      const int64_t size = asked != options.symbolic_dims.end() ? asked->second : typical;
      sizes.push_back({dim, size});
      overview.sizes.emplace_back(name.empty() ? formatted("{}[{}]", input->name, axis) : name,
                                  size);
    }
  }
  return sizes;
}

/// A copy at fixed sizes, with its small constants folded. It knows the shapes that follow from
/// arithmetic which inference cannot do, such as a padding that is computed in floats.
std::unique_ptr<ir::Model> at_sizes(const ir::Model& model, std::span<const sym::Binding> sizes) {
  std::unique_ptr<ir::Model> copy = model.clone();
  bind_sizes(*copy, sizes);
  ops::infer(*copy);
  std::vector<rewrite::Rule> rules;
  for (rewrite::Rule rule : opt::all_rules()) {
    if (rule.name == "fold_constants") {
      rule.apply = [fold = rule.apply](emit::Builder& b, ir::Node& node) {
        const bool is_small = std::ranges::all_of(node.inputs(), [](const ir::Value* input) {
          return input == nullptr || emit::small_constant(input) != nullptr;
        });
        return is_small ? fold(b, node) : rewrite::no_match();
      };
    } else if (rule.name != "lift_constant" && rule.name != "fold_inferred") {
      continue;
    }
    rules.push_back(std::move(rule));
  }
  rewrite::Journal journal;
  rewrite::run(*copy, rules, journal);
  return copy;
}

std::optional<int64_t> number_of(const std::optional<sym::Expr>& work,
                                 std::span<const sym::Binding> sizes) {
  return work ? sym::substitute(*work, sizes).constant() : std::nullopt;
}

class ModuleTree {
 public:
  explicit ModuleTree(size_t depth) : depth_(std::min(depth, kDeepestModule)) {}

  void add(const std::vector<std::string>& path, const ModuleCost& cost) {
    size_t at = 0;
    for (size_t level = 0;; ++level) {
      ModuleCost& sum = entries_[at].cost;
      sum.nodes += cost.nodes;
      sum.parameters += cost.parameters;
      sum.bytes += cost.bytes;
      sum.multiply_adds = saturated_sum(sum.multiply_adds, cost.multiply_adds);
      if (level == std::min(path.size(), depth_)) return;
      at = child(at, path[level]);
    }
  }

  const ModuleCost& total() const { return entries_[0].cost; }

  std::vector<ModuleCost> list() const {
    std::vector<ModuleCost> listed;
    for (std::vector<size_t> pending = {0}; !pending.empty();) {
      const Entry& entry = entries_[pending.back()];
      pending.pop_back();
      if (entry.cost.depth > 0) listed.push_back(entry.cost);
      pending.insert(pending.end(), entry.children.rbegin(), entry.children.rend());
    }
    return listed;
  }

 private:
  struct Entry {
    ModuleCost cost;
    std::vector<size_t> children;
  };

  size_t child(size_t parent, const std::string& name) {
    const auto [found, is_new] = places_.try_emplace({parent, name}, entries_.size());
    if (is_new) {
      const ModuleCost& outer = entries_[parent].cost;
      ModuleCost cost{.name = parent == 0 ? name : outer.name + "." + name,
                      .depth = outer.depth + 1};
      entries_.push_back({.cost = std::move(cost)});
      entries_[parent].children.push_back(found->second);
    }
    return found->second;
  }

  size_t depth_;
  std::vector<Entry> entries_ = std::vector<Entry>(1);
  std::map<std::pair<size_t, std::string>, size_t> places_;
};

class WeightCounter {
 public:
  /// Those that it has not seen yet.
  ModuleCost count(const ir::Values& values) {
    ModuleCost cost;
    for (const ir::Value* value : values) {
      if (value == nullptr) continue;
      const auto tensor = value->default_value ? value->default_value : ops::constant_tensor(value);
      if (!tensor || !seen_.insert(value).second) continue;
      cost.parameters += tensor->size();
      cost.bytes += static_cast<int64_t>(tensor->byte_size());
    }
    return cost;
  }

 private:
  std::unordered_set<const ir::Value*> seen_;
};

}  // namespace

void count_costs(const ir::Model& model, const InspectOptions& options, Overview& overview,
                 std::vector<std::string>& warnings) {
  const ir::Graph& graph = model.graph();
  const std::vector<sym::Binding> sizes = choose_sizes(graph, options, overview);
  ModuleTree modules(options.depth.value_or(kDeepestModule));
  WeightCounter weights;
  sym::Expr formula;
  std::unique_ptr<ir::Model> fixed;
  std::vector<const ir::Node*> uncounted;
  bool works_in_subgraph = false;
  for (const ir::Node* node : ir::all_nodes(graph)) {
    ModuleCost cost = weights.count(node->inputs());
    cost.nodes = 1;
    const std::optional<sym::Expr> work = ops::multiply_adds(*node);
    std::optional<int64_t> number = number_of(work, sizes);
    if (!number) {
      if (!fixed) fixed = at_sizes(model, sizes);
      number = number_of(ops::multiply_adds(fixed->node(node->id())), {});
    }
    if (number) {
      cost.multiply_adds = std::max<int64_t>(*number, 0);
      formula = formula + work.value_or(sym::Expr::unknown());
      works_in_subgraph |= *number > 0 && &node->graph() != &graph;
    } else {
      uncounted.push_back(node);
    }
    modules.add(io::module_path(*node), cost);
  }
  for (const ir::Values& rest : {graph.initializers, graph.outputs()})
    modules.add({}, weights.count(rest));

  overview.modules = modules.list();
  overview.weight_bytes = modules.total().bytes;
  overview.multiply_adds = modules.total().multiply_adds;
  const auto is_named = [](const sym::Expr& symbol) { return !symbol.as_symbol()->name.empty(); };
  if (uncounted.empty() && !works_in_subgraph && std::ranges::all_of(formula.symbols(), is_named))
    overview.multiply_adds_formula = to_string(formula);
  if (!uncounted.empty()) {
    warnings.push_back(
        formatted("the multiply-adds leave out {} node{} whose shapes are not known, first {}",
                  uncounted.size(), uncounted.size() == 1 ? "" : "s", describe(*uncounted[0])));
  }
  if (works_in_subgraph)
    warnings.emplace_back("the multiply-adds count each branch and each loop's body once");
}

}  // namespace onnxsmith::api
