// Fixes, renames and frees the inputs' axes. The original runs only at its own size, so a new batch
// size is checked by giving it the rows a batch at a time. Any other freed axis is compared at its
// old size, and must run at another.
#include <algorithm>

#include "api/edit/freeing.h"
#include "api/edit/sizes.h"
#include "api/edit/steps.h"
#include "base/error.h"
#include "io/type_proto.h"
#include "ops/infer.h"
#include "tensor/recipes.h"
#include "verify/noise.h"

namespace onnxsmith::api::editing {
namespace {

using Freed = std::vector<FreedAxis>;

/// Of a larger batch, the original runs on the first parts and on the last.
constexpr int64_t kMostParts = 4;

bool is_axis(const sym::Expr& dim, const FreedAxis& axis) {
  return dim.as_symbol() != nullptr && dim.as_symbol()->name == axis.name();
}

/// What the file declared may hold the old sizes anywhere.
void declare_afresh(ir::Graph& graph) {
  const auto restate = [](std::string& declared, const ir::Type& inferred) {
    ir::Type type = io::TypeDecoder().decode(declared);
    if (type.kind == ir::Type::Kind::Other || declared.empty()) return;
    if (type.shape) std::ranges::fill(*type.shape, sym::Expr::unknown());
    if (inferred.shape || inferred.element) type = inferred;
    declared = io::encode_type(type);
  };
  const auto restate_ports = [&](ir::Graph& part) {
    for (size_t i = 0; i < part.ports().size(); ++i)
      restate(part.port(i).declaration.type, part.outputs()[i]->type);
  };
  restate_ports(graph);
  for (const ir::Node* node : ir::all_nodes(graph)) {
    for (ir::Value* output : node->outputs()) {
      if (output != nullptr) restate(output->declaration.type, output->type);
    }
    for (ir::Graph* subgraph : node->subgraphs()) {
      restate_ports(*subgraph);
      for (ir::Value* input : subgraph->inputs()) restate(input->declaration.type, input->type);
    }
  }
}

/// A copy in which the axes that were freed only on the way have their new sizes.
std::unique_ptr<ir::Model> fixed_again(const ir::Model& free, const Freed& freed,
                                       size_t first_new_node) {
  std::unique_ptr<ir::Model> model = free.clone();
  std::vector<sym::Binding> sizes;
  for (const FreedAxis& axis : freed) {
    if (axis.becomes) sizes.push_back({axis.symbol, *axis.becomes});
  }
  bind_sizes(*model, sizes);
  ops::infer(*model);
  fold_known_sizes(*model, first_new_node);
  declare_afresh(model->graph());
  return model;
}

/// Runs the original on parts of a batch, each of its own batch size.
class BatchSplitter {
 public:
  BatchSplitter(const ir::Graph& graph, const FreedAxis& batch) : graph_(graph), batch_(batch) {}

  Trial operator()(const verify::Sample& sample, verify::Subject& original) const {
    int64_t rows = 0;
    for (const NamedTensor& input : sample.inputs) {
      if (const auto axis = axis_of(input.name)) rows = input.tensor.dims()[*axis];
    }
    Ints starts;
    for (int64_t start = 0; start < rows; start += batch_.was) {
      if (std::ssize(starts) == kMostParts) starts.pop_back();
      starts.push_back(start);
    }
    Trial trial{.inputs = sample.inputs};
    for (const int64_t start : starts) {
      verify::Sample part = sample;
      for (auto& [name, tensor] : part.inputs) {
        if (const auto axis = axis_of(name)) tensor = filled_part(tensor, *axis, start);
      }
      const Tensors outputs = original.run(part);
      trial.expected.insert(trial.expected.end(), outputs.begin(), outputs.end());
    }
    trial.pair = [starts, rows, step = batch_.was](const Tensors& expected, const Tensors& actual) {
      Tensors repeated;
      for (size_t i = 0; i < starts.size(); ++i)
        repeated.insert(repeated.end(), actual.begin(), actual.end());
      std::vector<Pair> pairs = pair_in_order(expected, repeated);
      for (size_t i = 0; i < pairs.size(); ++i)
        narrow(pairs[i], starts[i / actual.size()], step, rows);
      return pairs;
    };
    return trial;
  }

 private:
  std::optional<int64_t> axis_of(const std::string& name) const {
    const auto input = std::ranges::find(graph_.inputs(), name, &ir::Value::name);
    for (int64_t axis = 0;
         input != graph_.inputs().end() && (*input)->has_shape() && axis < (*input)->rank();
         ++axis) {
      if (is_axis((*input)->dim(axis), batch_)) return axis;
    }
    return std::nullopt;
  }

  /// A last part that is too short goes on with the first rows.
  Tensor filled_part(const Tensor& tensor, int64_t axis, int64_t start) const {
    std::vector<Tensor> pieces;
    for (int64_t missing = batch_.was; missing > 0; start = 0) {
      const int64_t count = std::min(missing, tensor.dims()[axis] - start);
      pieces.push_back(tensor::slice(tensor, axis, start, count));
      missing -= count;
    }
    return tensor::concat(pieces, axis);
  }

  /// Keeps the rows from `start` on that both have. An output without a batch axis stays whole.
  static void narrow(Pair& pair, int64_t start, int64_t step, int64_t rows) {
    Tensor& expected = pair.expected.tensor;
    if (expected.rank() != pair.actual.rank() || !tensor::can_rearrange(expected.dtype())) return;
    for (int64_t axis = 0; axis < expected.rank(); ++axis) {
      const int64_t size = expected.dims()[axis];
      if (size == pair.actual.dims()[axis]) continue;
      const int64_t per_row = size / step;
      if (per_row * step != size || per_row * rows != pair.actual.dims()[axis]) return;
      const int64_t count = std::min(step, rows - start) * per_row;
      expected = tensor::slice(expected, axis, 0, count);
      pair.actual = tensor::slice(pair.actual, axis, start * per_row, count);
      return;
    }
  }

  const ir::Graph& graph_;
  const FreedAxis& batch_;
};

Trial same_inputs(const verify::Sample& sample, verify::Subject& original) {
  return {.inputs = sample.inputs, .expected = original.run(sample)};
}

std::string check_freed(Checker& checker, const ir::Model& original, const ir::Model& free,
                        const ir::Model& edited, const Freed& freed) {
  // Random numbers fall to other rows in another batch.
  const auto batch =
      verify::is_random(original) ? freed.end() : std::ranges::find_if(freed, &FreedAxis::is_batch);
  std::map<std::string, int64_t> old_sizes;
  std::map<std::string, int64_t> new_sizes;
  std::vector<std::string> untried;
  bool is_comparable = true;
  for (auto axis = freed.begin(); axis != freed.end(); ++axis) {
    if (axis == batch) {
      if (axis->becomes) old_sizes[axis->name()] = *axis->becomes;
      continue;
    }
    old_sizes[axis->name()] = axis->was;
    is_comparable &= !axis->becomes;
    if (axis->becomes) continue;
    new_sizes[axis->name()] = other_size(*axis);
    untried.push_back(formatted("{}={}", axis->name(), axis->was));
  }

  Experiment experiment{original, is_comparable ? edited : free, free.graph(), same_inputs,
                        old_sizes};
  if (batch != freed.end()) experiment.prepare = BatchSplitter(free.graph(), *batch);
  if (std::string difference = checker.compare(experiment); !difference.empty()) {
    if (batch == freed.end()) return difference;
    return difference +
           ". The original was given the rows in batches of its own size, so the model mixes them, "
           "or holds the batch size "
           "in a form that was not found. Export it again with a dynamic axis. If the first axis "
           "is no batch, pass --no-verify";
  }
  if (is_comparable && untried.empty()) return {};
  if (checker.has_compared()) {
    if (std::string failure = checker.try_to_run(edited, new_sizes); !failure.empty())
      return failure + ". Export the model again with the size that you need";
  }
  if (is_comparable) {
    checker.warn(formatted("compared at {} only, as the original runs at no other size",
                           join(untried, ", ")));
  } else {
    checker.leave_unverified(
        "the original does not run at the new size. The result does, and its graph matches at the "
        "old one");
  }
  return {};
}

}  // namespace

std::optional<Step> resize(const ir::Model& original, const Request& request) {
  if (request.options.shapes.empty()) return std::nullopt;
  std::unique_ptr<ir::Model> model = original.clone();
  const Freed freed = change_shapes(*model, request.options.shapes, request.aliases);
  std::shared_ptr<ir::Model> free;
  if (freed.empty()) {
    ops::infer(*model);
    declare_output_sizes(*model);
  } else {
    model = follow_freed_axes(*model, freed);
    drop_orphaned_weights(model->graph(), original);
    declare_afresh(model->graph());
    free = std::move(model);
    model = fixed_again(*free, freed, original.node_count());
  }

  bool changed = false;
  for (const ir::Value* input : model->graph().inputs()) {
    const std::string was = to_string(original.value(input->id()).type);
    if (was == to_string(input->type)) continue;
    changed = true;
    request.result.changes.push_back(
        formatted("Changed {} from {} to {}", quote(input->name), was, to_string(input->type)));
  }
  if (!changed)
    request.result.warnings.emplace_back(
        "the shapes were already as asked. To free a fixed axis, give it a name or -1");
  return Step{std::move(model),
              [&original, free, freed](Checker& checker, std::unique_ptr<ir::Model>& edited) {
                if (free) return check_freed(checker, original, *free, *edited, freed);
                return checker.compare({original, *edited, edited->graph(), same_inputs});
              }};
}

}  // namespace onnxsmith::api::editing
