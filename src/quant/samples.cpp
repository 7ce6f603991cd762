#include "quant/samples.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "base/error.h"
#include "tensor/recipes.h"
#include "verify/given.h"

namespace onnxsmith::quant {
namespace {

constexpr int64_t kHeldOutPeriod = 3;
constexpr size_t kMostFirst = 16;
constexpr size_t kMostHeldOut = 32;
constexpr uint64_t kMostBytesKept = 32 << 20;
/// A range that is found at run time widens with the batch, so the error is measured on several.
constexpr size_t kHeldOutBatch = 4;

bool has_room(const std::vector<Batch>& kept, size_t most) {
  if (kept.size() >= most) return false;
  uint64_t bytes = 0;
  for (const Batch& batch : kept) {
    for (const NamedTensor& input : batch.inputs) bytes += input.tensor.byte_size();
  }
  return kept.size() < 2 || bytes < kMostBytesKept;
}

ir::Values required_inputs(const ir::Graph& graph) {
  ir::Values inputs = graph.inputs();
  std::erase_if(inputs, [](const ir::Value* input) {
    return input->default_value || input->type.kind == ir::Type::Kind::Optional;
  });
  return inputs;
}

/// Null where the name or the rank is not known. `fit_inputs` reports a wrong name.
const ir::Shape* shape_of_input(const ir::Graph& graph, const std::string& name) {
  const auto named = std::ranges::find(graph.inputs(), name, &ir::Value::name);
  const ir::Value* input = named != graph.inputs().end() ? *named : nullptr;
  if (input == nullptr) {
    const ir::Values required = required_inputs(graph);
    const size_t position = verify::unnamed_position(name).value_or(required.size());
    if (position < required.size()) input = required[position];
  }
  return input != nullptr && input->has_shape() ? &input->shape() : nullptr;
}

Tensor rows_of(const Tensor& array, int64_t first, int64_t count) {
  if (array.dtype() != DType::String) return tensor::slice(array, 0, first, count);
  const int64_t row = array.size() / array.dims()[0];
  const auto start = array.to_strings().begin() + first * row;
  Ints dims = array.dims();
  dims[0] = count;
  return Tensor::strings(dims, {start, start + count * row});
}

void require_all_inputs(const ir::Graph& graph, const Batch& batch) {
  for (const ir::Value* input : required_inputs(graph)) {
    const auto feeds = [&](const NamedTensor& given) {
      return given.name == input->name || verify::without_subscript(given.name) == input->name;
    };
    if (std::ranges::none_of(batch.inputs, feeds)) {
      fail("the samples have no array for input {}. Calibration needs one for every input",
           quote(input->name));
    }
  }
}

bool can_join(const Batch& a, const Batch& b) {
  return std::ranges::equal(a.inputs, b.inputs, [](const NamedTensor& x, const NamedTensor& y) {
    return x.name == y.name && x.tensor.dims() == y.tensor.dims() &&
           tensor::can_rearrange(x.tensor.dtype());
  });
}

Batch join(std::span<const Batch> samples) {
  Batch joined{.inputs = samples[0].inputs, .samples = std::ssize(samples)};
  for (size_t i = 0; samples.size() > 1 && i < joined.inputs.size(); ++i) {
    std::vector<Tensor> parts;
    for (const Batch& sample : samples) parts.push_back(sample.inputs[i].tensor);
    joined.inputs[i].tensor = tensor::concat(parts, 0);
  }
  return joined;
}

}  // namespace

Tensor detached(const Tensor& tensor) {
  if (tensor.dtype() == DType::String) return tensor;
  std::string bytes(tensor.byte_size(), '\0');
  tensor.read(0, std::as_writable_bytes(std::span(bytes)));
  return Tensor::view(tensor.dtype(), tensor.dims(), Buffer::own(std::move(bytes)));
}

Samples::Samples(const ir::Graph& graph, Stream stream, uint64_t seed)
    : graph_(graph), stream_(std::move(stream)), seed_(seed) {
  while (has_room(first_, kMostFirst)) {
    std::optional<Batch> sample = next_to_calibrate();
    if (!sample) break;
    first_.push_back(*std::move(sample));
  }
  if (first_.empty()) fail("there are no samples to calibrate on");
}

void Samples::for_each(const std::function<void(const Batch&)>& visit) {
  for (const Batch& sample : first_) visit(sample);
  while (const std::optional<Batch> sample = next_to_calibrate()) visit(*sample);
}

std::vector<Batch> Samples::held_out() const {
  if (held_out_.empty()) return first_;
  std::vector<Batch> batches;
  for (std::span<const Batch> rest = held_out_; !rest.empty();) {
    size_t count = 1;
    while (joinable_ && count < std::min(kHeldOutBatch, rest.size()) &&
           can_join(rest[0], rest[count]))
      ++count;
    batches.push_back(join(rest.first(count)));
    rest = rest.subspan(count);
  }
  return batches;
}

std::optional<std::vector<NamedTensor>> Samples::next_set() {
  if (queued_.empty()) {
    std::optional<std::vector<NamedTensor>> set = stream_ ? stream_() : std::nullopt;
    if (!set) stream_ = nullptr;
    // Several arrays without names cannot stand for the inputs of a model that has one.
    const auto is_batch = [&](const NamedTensor& array) {
      return verify::unnamed_position(array.name) &&
             array.tensor.rank() == set->at(0).tensor.rank();
    };
    if (!set || set->size() < 2 || required_inputs(graph_).size() != 1 ||
        !std::ranges::all_of(*set, is_batch))
      return set;
    queued_.assign(set->rbegin(), set->rend());
  }
  std::vector<NamedTensor> one = {{.tensor = queued_.back().tensor}};
  queued_.pop_back();
  return one;
}

bool Samples::read_arrays() {
  columns_.clear();
  std::optional<std::vector<NamedTensor>> arrays = next_set();
  if (!arrays) return false;
  int64_t count = 1;
  std::string counted;
  for (NamedTensor& array : *arrays) {
    const ir::Shape* shape = shape_of_input(graph_, array.name);
    const int64_t rank = shape != nullptr ? std::ssize(*shape) : array.tensor.rank();
    if (array.tensor.rank() == rank - 1) {
      Ints dims = array.tensor.dims();
      dims.insert(dims.begin(), 1);
      array.tensor = tensor::reshape(array.tensor, dims);
    }
    const bool stacked = array.tensor.rank() == rank + 1;
    const auto fixed =
        shape != nullptr && rank > 0 && !stacked ? shape->front().constant() : std::nullopt;
    const int64_t step = fixed.value_or(1);
    const int64_t length = array.tensor.rank() > 0 ? array.tensor.dims()[0] : 0;
    const bool is_cut = array.tensor.rank() > 0 && step > 0 && (length >= step || length == 0);
    const int64_t own = is_cut ? length / step : 1;
    if (own != 1 && count != 1 && own != count) {
      fail(
          "{} holds {} samples, but {} holds {}. The first axis counts samples: where an input "
          "has no batch axis, stack its samples along a new one",
          quote(counted), count, quote(array.name), own);
    }
    if (own != 1) {
      count = own;
      counted = array.name;
    }
    joinable_ = joinable_ && is_cut && !stacked && !fixed;
    columns_.push_back({std::move(array), own != 1 ? step : 0, stacked});
  }
  if (count > 1 && std::ranges::count(columns_, 0, &Column::step) > 0) joinable_ = false;

  // Files are often sorted, by class for one. The standard's own shuffle differs between libraries.
  pending_.resize(count);
  std::iota(pending_.begin(), pending_.end(), 0);
  std::mt19937_64 random(seed_);
  for (size_t i = pending_.size(); i > 1; --i) std::swap(pending_[i - 1], pending_[random() % i]);
  return true;
}

std::optional<Batch> Samples::next_sample() {
  while (pending_.empty()) {
    if (!read_arrays()) return std::nullopt;
  }
  const int64_t index = pending_.back();
  pending_.pop_back();
  std::vector<NamedTensor> inputs;
  for (const auto& [array, step, drops_axis] : columns_) {
    Tensor sample = step > 0 ? rows_of(array.tensor, index * step, step) : array.tensor;
    if (drops_axis)
      sample = tensor::reshape(sample, {sample.dims().begin() + 1, sample.dims().end()});
    // The caller may reuse its memory for the next item.
    inputs.push_back({array.name, detached(sample)});
    // The system maps the pages around those that were read, too.
    if (array.tensor.dtype() == DType::String) continue;
    if (const std::optional<Buffer> stored = array.tensor.stored()) stored->release();
  }
  Batch batch{.inputs = verify::fit_inputs(graph_, inputs)};
  require_all_inputs(graph_, batch);
  return batch;
}

std::optional<Batch> Samples::next_to_calibrate() {
  while (std::optional<Batch> sample = next_sample()) {
    if (read_++ % kHeldOutPeriod != 1 || !has_room(held_out_, kMostHeldOut)) return sample;
    held_out_.push_back(*std::move(sample));
  }
  return std::nullopt;
}

}  // namespace onnxsmith::quant
