// MatMul, Gemm and Einsum, read alike.
#pragma once

#include <optional>

#include "opt/vocabulary.h"

namespace onnxsmith::opt::attention {

/// Transpose(factor * left right, result_order)
struct Product {
  struct Factor {
    Value* value = nullptr;
    /// The Transpose that makes a stack of matrices of it.
    Ints order;
  };

  Factor left, right;
  double factor = 1;
  Ints result_order;

  /// The same, as the transpose of right^T left^T.
  Product flipped() const;
};

std::optional<Product> as_product(const Node& node);

}  // namespace onnxsmith::opt::attention
