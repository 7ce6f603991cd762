// What the files of losses and distances share.
#pragma once

#include <string_view>

#include "aten/lowerings/math/common.h"

namespace onnxsmith::aten {

using emit::Array;

/// The tensor arguments of a loss, in the type in which it is computed.
class Loss {
 public:
  /// The values of the argument "reduction".
  static constexpr int64_t kNone = 0, kMean = 1, kSum = 2;

  /// The result has the type to which `promoting` promote.
  Loss(Builder& b, const Call& call, math::Names promoting);
  /// The same, but float32 in the place of an integer type.
  static Loss of_floats(Builder& b, const Call& call, math::Names promoting);

  Array operator[](std::string_view name) const;
  /// Times the argument "weight", if there is one.
  Array weighted(const Array& losses) const;
  /// As the argument "reduction" asks, in the type of the result.
  Array reduced(const Array& losses) const;
  /// The same, where a mean divides by `total`.
  Array reduced(const Array& losses, const emit::Operand& total) const;
  DType dtype() const { return dtype_; }

 private:
  Builder& b_;
  const Call& call_;
  DType dtype_;
};

}  // namespace onnxsmith::aten
