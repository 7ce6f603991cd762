#include "tensor/simd_targets.h"

#include <cstdlib>

#if HWY_TARGETS & HWY_AVX2
namespace onnxsmith::tensor {

bool has_avx2() {
  // Every processor with these has the rest of Highway's AVX2 target too.
  static const bool found = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                            __builtin_cpu_supports("bmi2") &&
                            std::getenv("ONNXSMITH_BASELINE_CPU") == nullptr;
  return found;
}

}  // namespace onnxsmith::tensor
#endif
