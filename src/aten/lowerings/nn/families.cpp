#include "aten/lowerings/nn/families.h"

namespace onnxsmith::aten {

void register_nn(Registry& registry) {
  register_activations(registry);
  register_attention(registry);
  register_class_losses(registry);
  register_convolutions(registry);
  register_dropout(registry);
  register_embeddings(registry);
  register_linear(registry);
  register_losses(registry);
  register_normalizations(registry);
  register_padding(registry);
  register_pools(registry);
  register_rearrangements(registry);
  register_recurrent(registry);
  register_upsampling(registry);
  register_vision(registry);
}

}  // namespace onnxsmith::aten
