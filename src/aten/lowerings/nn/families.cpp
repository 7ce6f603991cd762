#include "aten/lowerings/nn/families.h"

namespace onnxsmith::aten {

void register_nn(Registry& registry) {
  register_activations(registry);
  register_attention(registry);
  register_convolutions(registry);
  register_dropout(registry);
  register_linear(registry);
  register_normalizations(registry);
  register_padding(registry);
  register_pools(registry);
  register_upsampling(registry);
}

}  // namespace onnxsmith::aten
