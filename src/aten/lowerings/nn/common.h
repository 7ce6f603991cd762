// What the lowerings of neural network layers share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "aten/call.h"

namespace onnxsmith::aten {

/// The first argument, which schemas call "input" or "self".
Value* input_of(const Call& call);
/// Whether the operator's name holds `part`.
bool is_named(const Call& call, std::string_view part);
/// The 2 of "max_pool2d".
int64_t spatial_rank(const Call& call);
/// An argument with one entry for each of `count` axes; a single one stands for all. Empty if it is
/// absent or empty.
Shape sizes_per_axis(const Call& call, std::string_view name, size_t count);
/// The same for constants of at least `least`, with `otherwise` in the place of an empty result.
Ints per_axis(const Call& call, std::string_view name, const Ints& otherwise, int64_t least);

/// Gives an input without a batch axis one, and takes it from the results again.
class Batch {
 public:
  Batch(Builder& b, Value* x, int64_t spatial);

  Value* input() const { return input_; }
  Value* restore(Value* result) const;

 private:
  Builder& b_;
  bool added_;
  Value* input_;
};

/// x @ weight^T + bias. The bias may be null.
Value* linear(Builder& b, Value* x, Value* weight, Value* bias);

}  // namespace onnxsmith::aten
