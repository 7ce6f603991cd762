#include "quant/equalize.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "ops/views.h"
#include "tensor/recipes.h"

namespace onnxsmith::quant {
namespace {

using ir::Op;

bool same_channels(const ir::Value& a, const ir::Value& b) {
  return a.has_shape() && b.has_shape() && a.rank() > 1 && b.rank() > 1 && a.dim(1) == b.dim(1);
}

/// The inputs whose factors along axis 1 pass through a node to its one output.
ir::Values passing_inputs(const ir::Node& node) {
  const ir::Value* x = node.input(0);
  if (x == nullptr || node.outputs().size() != 1 || !same_channels(*x, *node.output())) return {};
  const ir::Value& y = *node.output();
  bool passes = false;
  switch (node.op()) {
    case Op::Relu:
    case Op::LeakyRelu:
    case Op::MaxPool:
    case Op::AveragePool:
    case Op::GlobalMaxPool:
    case Op::GlobalAveragePool:
      passes = true;
      break;
    case Op::Flatten:
    case Op::Reshape:
    case Op::Squeeze:
      passes = x->dim(0) == y.dim(0);
      break;
    case Op::ReduceMean: {
      const auto reduce = ops::as_reduce(node);
      passes = reduce && !reduce->axes.empty() && reduce->axes[0] > 1;
      break;
    }
    case Op::Add: {
      const ir::Value& other = *node.input(1);
      const bool fits = same_channels(other, y) && other.rank() == x->rank();
      return fits ? node.inputs() : ir::Values();
    }
    default:
      break;
  }
  return passes ? ir::Values{node.input(0)} : ir::Values();
}

/// Layers, by their indices.
struct Group {
  std::vector<size_t> writers, readers;
};

class GroupFinder {
 public:
  explicit GroupFinder(std::span<const Layer> layers) : layers_(layers) {
    for (size_t i = 0; i < layers.size(); ++i) {
      for (const Part& part : layers[i].parts) layer_of_[part.node] = i;
    }
  }

  /// Nothing if the value was seen before, or if a factor would leak out of its group.
  std::optional<Group> find(const ir::Value& start) {
    if (!seen_.insert(&start).second) return std::nullopt;
    Group group;
    bool closed = true;
    for (pending_ = {&start}; !pending_.empty();) {
      const ir::Value& value = *pending_.back();
      pending_.pop_back();
      closed = follow_producer(value, group) && closed;
      for (const ir::Use& use : value.uses()) closed = follow_use(value, use, group) && closed;
    }
    // The order of uses is arbitrary, and that of sums must not be.
    std::ranges::sort(group.readers);
    group.readers.erase(std::ranges::unique(group.readers).begin(), group.readers.end());
    return closed && !group.readers.empty() ? std::optional(group) : std::nullopt;
  }

 private:
  void reach(const ir::Value* value) {
    if (seen_.insert(value).second) pending_.push_back(value);
  }

  bool follow_producer(const ir::Value& value, Group& group) {
    const ir::Node* producer = value.producer();
    if (producer == nullptr) return false;
    if (const auto found = layer_of_.find(producer->id()); found != layer_of_.end()) {
      group.writers.push_back(found->second);
      return layers_[found->second].kind == Kind::Convolution;
    }
    const ir::Values inputs = passing_inputs(*producer);
    for (const ir::Value* input : inputs) reach(input);
    return !inputs.empty();
  }

  bool follow_use(const ir::Value& value, const ir::Use& use, Group& group) {
    const ir::Node& node = *use.node;
    if (node.is(Op::Shape)) return true;
    if (&node.graph() != value.graph()) return false;
    if (const auto found = layer_of_.find(node.id()); found != layer_of_.end()) {
      group.readers.push_back(found->second);
      const bool reads_axis_1 = node.is(Op::Conv) || (value.has_shape() && value.rank() == 2);
      return use.index == 0 && reads_axis_1 && node.attributes.real("alpha", 1) == 1;
    }
    if (std::ranges::count(passing_inputs(node), &value) == 0) return false;
    reach(node.output());
    return true;
  }

  std::span<const Layer> layers_;
  std::unordered_map<size_t, size_t> layer_of_;
  std::unordered_set<const ir::Value*> seen_;
  std::vector<const ir::Value*> pending_;
};

/// Where all weights of a layer share a grid, writers and readers meet halfway.
std::vector<float> balance_weights(const Group& group, std::span<const Layer> layers) {
  constexpr float kLeastShare = 0.03F;
  const size_t count = layers[group.readers[0]].channels();
  std::vector<float> written(count), read(count), factors;
  for (const size_t index : group.writers) {
    const auto rows = tensor::channel_moments(layers[index].parts[0].matrix, 0).channels;
    for (size_t i = 0; i < count; ++i)
      written[i] = std::max({written[i], rows[i].high, -rows[i].low});
  }
  for (const size_t index : group.readers) {
    const std::vector<float> peaks = input_peaks(layers[index]);
    for (size_t i = 0; i < count; ++i) read[i] = std::max(read[i], peaks[i]);
  }
  const float most_written = std::ranges::max(written);
  const float most_read = std::ranges::max(read);
  for (size_t i = 0; most_written > 0 && most_read > 0 && i < count; ++i) {
    factors.push_back(std::sqrt(std::max(written[i] / most_written, kLeastShare) /
                                std::max(read[i] / most_read, kLeastShare)));
  }
  return factors;
}

void set_constant(ir::Node& node, size_t index, const Tensor& tensor) {
  node.set_input(index, node.graph().model().new_constant(tensor, node.input(index)->name));
}

void write_back(ir::Model& model, Part part, const std::vector<float>& input_factors,
                const std::vector<float>& output_factors) {
  ir::Node& node = model.node(part.node);
  if (!input_factors.empty()) part.matrix = scale_inputs(part, input_factors);
  if (!output_factors.empty()) {
    const Tensor factors = float_vector(output_factors);
    part.matrix = tensor::divide(part.matrix, tensor::reshape(factors, {part.outputs(), 1}));
    if (!part.bias.empty()) set_constant(node, 2, tensor::divide(float_vector(part.bias), factors));
  }
  set_constant(node, 1, as_weights(node, part.matrix));
}

}  // namespace

std::vector<bool> equalize(ir::Model& model, std::span<const Layer> layers,
                           std::span<const Halves> inputs, const Style& style) {
  constexpr Freedom kFree = {.least_gain = 1.05};
  std::vector<bool> handled(layers.size());
  std::vector<std::vector<float>> input_factors(layers.size()), output_factors(layers.size());
  GroupFinder finder(layers);
  for (const Layer& layer : layers) {
    if (layer.kind != Kind::Convolution) continue;
    const std::optional<Group> group = finder.find(model.value(layer.parts[0].sum));
    if (!group) continue;
    std::vector<Reader> readers;
    for (const size_t index : group->readers) readers.push_back({&layers[index], &inputs[index]});
    const std::vector<float> factors = style.per_tensor
                                           ? balance_weights(*group, layers)
                                           : choose_smoothing(readers, kFree, style).factors;
    for (const size_t index : group->writers) output_factors[index] = factors;
    for (const size_t index : group->readers) {
      input_factors[index] = factors;
      handled[index] = true;
    }
  }
  for (size_t i = 0; i < layers.size(); ++i) {
    if (input_factors[i].empty() && output_factors[i].empty()) continue;
    for (const Part& part : layers[i].parts)
      write_back(model, part, input_factors[i], output_factors[i]);
  }
  return handled;
}

}  // namespace onnxsmith::quant
