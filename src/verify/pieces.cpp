#include "verify/pieces.h"

#include <algorithm>
#include <unordered_set>

#include "base/memory.h"
#include "base/progress.h"

namespace onnxsmith::verify {
namespace {

/// A weight is in memory as it is evaluated, as ONNX Runtime copies it, and widened if it is
/// narrow.
constexpr uint64_t kCopiesOfWeights = 4;

ir::Values reads(const ir::Node& node) {
  ir::Values values = ir::captured_values(node);
  std::ranges::copy_if(node.inputs(), std::back_inserter(values),
                       [](const ir::Value* input) { return input != nullptr; });
  return values;
}

uint64_t weight_bytes(const ir::Value& value) {
  if (value.constant() != nullptr) return value.constant()->byte_size();
  return value.default_value ? value.default_value->byte_size() : 0;
}

/// Only tensors of a known type can be fed to the next piece.
bool can_cross(const ir::Value& value) {
  return value.type.kind == ir::Type::Kind::Tensor && value.dtype() != DType::Unknown;
}

/// Where each piece begins in `nodes`.
std::vector<size_t> choose_starts(const std::vector<ir::Node*>& nodes, uint64_t most_bytes) {
  const ir::Graph& graph = nodes.front()->graph();
  std::vector<size_t> last_read(graph.model().value_count());
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const ir::Value* value : reads(*nodes[i])) last_read[value->id()] = i;
  }
  for (const ir::Value* output : graph.outputs()) last_read[output->id()] = nodes.size();

  std::vector<size_t> starts = {0};
  std::unordered_set<const ir::Value*> held;
  uint64_t held_bytes = 0;
  size_t earliest_cut = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const ir::Values values = reads(*nodes[i]);
    uint64_t more = 0;
    for (const ir::Value* value : values) more += held.contains(value) ? 0 : weight_bytes(*value);
    if (more > 0 && held_bytes > 0 && held_bytes + more > most_bytes && i >= earliest_cut) {
      starts.push_back(i);
      held.clear();
      held_bytes = 0;
    }
    for (const ir::Value* value : values)
      held_bytes += held.insert(value).second ? weight_bytes(*value) : 0;
    for (const ir::Value* output : nodes[i]->outputs()) {
      if (output != nullptr && !can_cross(*output))
        earliest_cut = std::max(earliest_cut, last_read[output->id()] + 1);
    }
  }
  return starts;
}

std::string crossing_name(const ir::Value& value) {
  return formatted("onnxsmith:piece:{}", value.id());
}

/// The nodes from `begin` up to `end`.
std::unique_ptr<ir::Model> piece_of(const ir::Model& model, size_t begin, size_t end) {
  auto piece = model.clone();
  ir::Graph& graph = piece->graph();
  const std::vector<ir::Node*> nodes = graph.nodes();
  if (end < nodes.size()) {
    std::unordered_set<const ir::Value*> read_later(graph.outputs().begin(), graph.outputs().end());
    for (const ir::Node* node : std::span(nodes).subspan(end)) {
      for (const ir::Value* value : reads(*node)) read_later.insert(value);
    }
    while (!graph.outputs().empty()) graph.remove_output(graph.outputs().size() - 1);
    for (const ir::Node* node : std::span(nodes).subspan(begin, end - begin)) {
      for (ir::Value* output : node->outputs()) {
        if (!read_later.contains(output)) continue;
        output->declaration = {};
        graph.add_output(output, {.name = crossing_name(*output)});
      }
    }
  }
  for (const ir::Node* node : std::span(nodes).first(begin)) {
    for (ir::Value* output : node->outputs()) {
      if (output != nullptr)
        output->replace_with(
            graph.add_input(crossing_name(*output), ir::Type::tensor(output->dtype())));
    }
  }
  ir::remove_dead_nodes(graph);
  std::erase_if(graph.initializers, [](const ir::Value* value) { return value->unused(); });
  for (size_t i = graph.inputs().size(); i-- > 0;) {
    if (graph.inputs()[i]->unused()) graph.remove_input(i);
  }
  return piece;
}

/// A sequence is fed as "name[0]", "name[1]", ...
bool takes(const ir::Model& piece, std::string_view name) {
  const std::string_view stem = name.substr(0, name.rfind('['));
  return std::ranges::any_of(piece.graph().inputs(), [&](const ir::Value* input) {
    return input->name == name || (input->type.element && input->name == stem);
  });
}

}  // namespace

std::vector<std::unique_ptr<ir::Model>> cut_into_pieces(const ir::Model& model,
                                                        uint64_t most_bytes) {
  const std::vector<ir::Node*> nodes = model.graph().nodes();
  if (nodes.empty()) return {};
  std::vector<size_t> bounds = choose_starts(nodes, most_bytes);
  if (bounds.size() == 1) return {};
  bounds.push_back(nodes.size());
  std::vector<std::unique_ptr<ir::Model>> pieces;
  for (size_t i = 0; i + 1 < bounds.size(); ++i) {
    auto piece = piece_of(model, bounds[i], bounds[i + 1]);
    if (!piece->graph().outputs().empty()) pieces.push_back(std::move(piece));
  }
  return pieces;
}

PiecewiseSession::PiecewiseSession(ir::Model& model, const run::SessionOptions& options)
    : options_(options), pieces_(cut_into_pieces(model, available_memory() / kCopiesOfWeights)) {
  if (pieces_.empty()) whole_.emplace(model, options);
}

std::vector<NamedTensor> PiecewiseSession::run(std::span<const NamedTensor> inputs,
                                               std::optional<double> most_seconds) const {
  if (whole_) return whole_->run(inputs, most_seconds);
  Progress progress("Running the model in pieces", pieces_.size());
  std::vector<NamedTensor> known(inputs.begin(), inputs.end());
  std::vector<NamedTensor> outputs;
  for (auto piece = pieces_.begin(); piece != pieces_.end(); ++piece, progress.advance()) {
    known.insert(known.end(), outputs.begin(), outputs.end());
    std::erase_if(known, [&](const NamedTensor& tensor) {
      return std::none_of(piece, pieces_.end(),
                          [&](const auto& later) { return takes(*later, tensor.name); });
    });
    std::vector<NamedTensor> feeds;
    std::ranges::copy_if(known, std::back_inserter(feeds),
                         [&](const NamedTensor& tensor) { return takes(**piece, tensor.name); });
    outputs = run::Session(**piece, options_).run(feeds, most_seconds);
  }
  return outputs;
}

}  // namespace onnxsmith::verify
