// What a tensor is made of; private to this layer.
//
// A recipe yields a flat sequence of elements, so a reshape changes only its dimensions. Permuting,
// slicing and broadcasting are pushed down to the stored bytes, where they become strides. Casts,
// arithmetic and concatenation are then left on top, and read their operands in order.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "tensor/simd.h"
#include "tensor/tensor.h"

namespace onnxsmith {
namespace tensor {

/// One axis of a result: `count` elements of the source's `axis`, from `start`, `step` apart.
struct Pick {
  int64_t axis;
  int64_t count;
  int64_t start = 0;
  int64_t step = 1;
};
/// Names each axis of the source once.
using Picks = std::vector<Pick>;

}  // namespace tensor

class Recipe {
 public:
  Recipe(DType dtype, Ints dims);
  Recipe(const Recipe&) = delete;
  Recipe& operator=(const Recipe&) = delete;
  virtual ~Recipe() = default;

  /// Writes `count` elements, at least one, from element `first`. For elements narrower than a
  /// byte, both count bytes.
  virtual void read(int64_t first, int64_t count, std::byte* out) const = 0;
  virtual std::optional<Buffer> stored() const { return std::nullopt; }
  /// Whether both are known to yield the same sequence without being read.
  virtual bool same_as(const Recipe&) const { return false; }

  virtual Tensor reshaped(Ints dims) const = 0;
  /// Nothing if the picks cannot be pushed into this recipe.
  virtual std::optional<Tensor> picked(const tensor::Picks&) const { return std::nullopt; }

  const DType dtype;
  const Ints dims;
  const int64_t size;
  /// The bytes of one unit of `read`.
  const int64_t width;
  /// Reads are fastest when they start and end at multiples of this.
  int64_t grain = 1;
  /// The recipes that one read visits, and the longest chain among them.
  int64_t steps = 1;
  int64_t depth = 1;

 protected:
  void add_operand(const Tensor& operand);
};

namespace tensor {

struct Axis {
  int64_t count;
  int64_t stride;
  friend bool operator==(const Axis&, const Axis&) = default;
};

/// Where a flat sequence lies among the elements of another. Its axes need not be a tensor's own.
struct Layout {
  std::vector<Axis> axes;
  int64_t offset = 0;
  friend bool operator==(const Layout&, const Layout&) = default;
};

// These check nothing: tensor.cpp and recipes.cpp do.
Tensor make_stored(DType dtype, Ints dims, Buffer data);
Tensor make_strided(DType dtype, Ints dims, const Layout& layout, Buffer data);
/// For a source that the picks cannot be pushed into: it is evaluated whole while it is read.
Tensor make_gathered(const Tensor& source, const Picks& picks);
/// The result is `rows` rows, each made of one row of every part.
Tensor make_joined(Ints dims, int64_t rows, std::vector<Tensor> parts);
Tensor make_cast(const Tensor& source, DType to);
Tensor make_combined(Arithmetic operation, const Tensor& a, const Tensor& b);

Tensor pick(const Tensor& x, const Picks& picks);
Ints picked_dims(const Picks& picks);

/// Uninitialized memory.
using Scratch = std::unique_ptr<std::byte[]>;
inline Scratch scratch(int64_t bytes) { return std::make_unique_for_overwrite<std::byte[]>(bytes); }

/// The number of elements to read at once: about `wanted`, and a multiple of the grain.
inline int64_t block_length(const Recipe& recipe, int64_t wanted) {
  return std::max<int64_t>(wanted / recipe.grain, 1) * recipe.grain;
}

/// Calls `visit(first, count)` on the pieces of a range, cut at multiples of `block`.
template <typename Visitor>
void for_each_block(int64_t first, int64_t count, int64_t block, const Visitor& visit) {
  for (const int64_t end = first + count; first < end;) {
    const int64_t length = std::min(block - first % block, end - first);
    visit(first, length);
    first += length;
  }
}

/// How many bytes one thread evaluates at a time.
inline constexpr int64_t kBlockBytes = 1 << 20;
/// A recipe whose grain would be longer than this many elements has none.
inline constexpr int64_t kLongestGrain = 4 << 20;

}  // namespace tensor
}  // namespace onnxsmith
