#pragma once

#include "aten/registry.h"

namespace onnxsmith::aten {

void register_nn(Registry& registry);

void register_activations(Registry& registry);
void register_attention(Registry& registry);
void register_class_losses(Registry& registry);
void register_convolutions(Registry& registry);
void register_dropout(Registry& registry);
void register_embeddings(Registry& registry);
void register_linear(Registry& registry);
void register_losses(Registry& registry);
void register_normalizations(Registry& registry);
void register_padding(Registry& registry);
void register_pools(Registry& registry);
void register_rearrangements(Registry& registry);
void register_recurrent(Registry& registry);
void register_upsampling(Registry& registry);
void register_vision(Registry& registry);

}  // namespace onnxsmith::aten
