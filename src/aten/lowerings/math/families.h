#pragma once

#include "aten/registry.h"

namespace onnxsmith::aten {

void register_math(Registry& registry);

namespace math {

void register_arithmetic(Registry& registry);
void register_complex(Registry& registry);
void register_creation(Registry& registry);
void register_cumulative(Registry& registry);
void register_einsum(Registry& registry);
void register_fourier(Registry& registry);
void register_gamma(Registry& registry);
void register_gradients(Registry& registry);
void register_logic(Registry& registry);
void register_products(Registry& registry);
void register_random(Registry& registry);
void register_reductions(Registry& registry);
void register_rounding(Registry& registry);
void register_searching(Registry& registry);
void register_sorting(Registry& registry);
void register_transcendental(Registry& registry);

}  // namespace math
}  // namespace onnxsmith::aten
