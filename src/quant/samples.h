// The user's arrays, cut into samples and read once. Only a bounded number stay in memory.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "ir/graph.h"

namespace onnxsmith::quant {

/// A copy that shares no memory with the original.
Tensor detached(const Tensor& tensor);

/// The inputs of one run.
struct Batch {
  std::vector<NamedTensor> inputs;
  /// How many samples were joined along the first axis.
  int64_t samples = 1;
};

/// Gives arrays that hold samples along their first axis, and nothing at the end.
using Stream = std::function<std::optional<std::vector<NamedTensor>>()>;

class Samples {
 public:
  /// The seed shuffles the samples within each set of arrays. Throws if there is none, or if one
  /// does not fit the graph, which must outlive this.
  Samples(const ir::Graph& graph, Stream stream, uint64_t seed);

  /// The first few of those that calibrate.
  const std::vector<Batch>& first() const { return first_; }
  /// Visits all that calibrate, which ends the stream.
  void for_each(const std::function<void(const Batch&)>& visit);

  /// Those that never calibrate, in small batches where the model allows. If there is only one
  /// sample, it stands in.
  std::vector<Batch> held_out() const;
  /// About how many `for_each` will visit, unless the stream has more arrays to give.
  size_t known_count() const { return first_.size() + pending_.size(); }
  int64_t held_out_count() const { return std::ssize(held_out_); }
  int64_t calibration_count() const { return read_ - held_out_count(); }

 private:
  /// An array, and how samples are cut from it.
  struct Column {
    NamedTensor array;
    /// How much of the first axis each takes; 0 if they all share the array.
    int64_t step = 0;
    bool drops_axis = false;
  };

  std::optional<std::vector<NamedTensor>> next_set();
  bool read_arrays();
  std::optional<Batch> next_sample();
  std::optional<Batch> next_to_calibrate();

  const ir::Graph& graph_;
  Stream stream_;
  uint64_t seed_;
  /// Arrays that are each a set of their own, the last first.
  std::vector<NamedTensor> queued_;
  std::vector<Column> columns_;
  /// The samples of `columns_` that are still to come.
  Ints pending_;
  bool joinable_ = true;
  int64_t read_ = 0;
  std::vector<Batch> first_, held_out_;
};

}  // namespace onnxsmith::quant
