// A constant tensor is bytes that live somewhere else, or a recipe over other tensors. A recipe
// costs nothing to build. It is evaluated in blocks when it is read, so that a weight is never
// copied on its way from PyTorch's storage or a mapped file to the output.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "base/files.h"

namespace onnxsmith {

using Ints = std::vector<int64_t>;

/// The product of `dims`. Throws if one is negative or the product overflows.
int64_t element_count(std::span<const int64_t> dims);

class Recipe;

/// An immutable handle, cheap to copy and safe to read from several threads. Elements are in
/// row-major order; those narrower than a byte are packed as in ONNX's `raw_data`.
class Tensor {
 public:
  /// An empty float32 vector.
  Tensor();
  explicit Tensor(std::shared_ptr<const Recipe> recipe);

  /// Throws unless `data` has exactly the size that the type and dimensions need.
  static Tensor view(DType dtype, Ints dims, Buffer data);
  /// Strides and offset count elements. Throws if an element would lie outside `data`.
  static Tensor strided(DType dtype, Ints dims, Ints strides, int64_t offset, Buffer data);
  static Tensor copy_of(DType dtype, Ints dims, Bytes data);
  static Tensor strings(Ints dims, std::vector<std::string> values);
  /// The values converted to an arithmetic `dtype`.
  static Tensor from_ints(DType dtype, Ints dims, std::span<const int64_t> values);
  static Tensor from_doubles(DType dtype, Ints dims, std::span<const double> values);

  DType dtype() const;
  const Ints& dims() const;
  int64_t rank() const { return static_cast<int64_t>(dims().size()); }
  int64_t size() const;
  /// For strings, the sum of their lengths.
  uint64_t byte_size() const;

  /// The elements, if they already lie in memory in order.
  std::optional<Buffer> stored() const;
  /// The elements, evaluated on all cores unless they are stored.
  Buffer bytes() const;
  /// Evaluates `out.size()` bytes from byte `offset`, on the calling thread. Both are multiples of
  /// the element's size.
  void read(uint64_t offset, std::span<std::byte> out) const;

  /// The elements of an arithmetic tensor, converted.
  Ints to_ints() const;
  std::vector<double> to_doubles() const;
  const std::vector<std::string>& to_strings() const;
  /// The value that every element of a non-empty arithmetic tensor has, if a double holds it
  /// exactly. Stops at the first difference.
  std::optional<double> uniform_value() const;

  /// Equal tensors have equal fingerprints. It reads a bounded sample of the elements.
  uint64_t fingerprint() const;
  /// Same type, dimensions and bits. Reads nothing if both are the same recipe over the same bytes.
  friend bool operator==(const Tensor& a, const Tensor& b);

  const std::shared_ptr<const Recipe>& recipe() const { return recipe_; }

 private:
  std::shared_ptr<const Recipe> recipe_;
};

/// "float32[2, 3]"
std::string to_string(const Tensor& tensor);

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

}  // namespace onnxsmith
