#include "aten/lowerings/math/families.h"

namespace onnxsmith::aten {

void register_math(Registry& registry) {
  math::register_arithmetic(registry);
  math::register_complex(registry);
  math::register_creation(registry);
  math::register_cumulative(registry);
  math::register_einsum(registry);
  math::register_fourier(registry);
  math::register_gamma(registry);
  math::register_gradients(registry);
  math::register_logic(registry);
  math::register_products(registry);
  math::register_random(registry);
  math::register_reductions(registry);
  math::register_rounding(registry);
  math::register_searching(registry);
  math::register_sorting(registry);
  math::register_transcendental(registry);
}

}  // namespace onnxsmith::aten
