// Which of ONNX Runtime's own operators an execution provider runs, and how to write one.
#pragma once

#include <cstddef>
#include <string_view>

#include "opt/vocabulary.h"

namespace onnxsmith::opt::fusion {

inline constexpr std::string_view kNoKernel = "the provider has no fused kernel for this type";

class Provider {
 public:
  /// One that we do not know has no kernels, and so gets standard operators.
  explicit Provider(std::string_view name);

  bool is_cpu() const { return is_cpu_; }
  bool is_cuda() const { return is_cuda_; }
  bool runs(std::string_view op_type, DType dtype) const;

 private:
  bool is_cpu_, is_cuda_;
};

bool is_contrib(const Node& node, std::string_view op_type);
/// Writes an operator of the domain com.microsoft, and imports that.
Values contrib(Builder& b, std::string_view op_type, Values inputs, ir::Attributes attributes = {},
               size_t outputs = 1);

}  // namespace onnxsmith::opt::fusion
