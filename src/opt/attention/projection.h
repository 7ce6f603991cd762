#pragma once

#include <optional>
#include <span>

#include "opt/attention/block.h"

namespace onnxsmith::opt::attention {

/// The projection that gives a view of [batch, heads, length, size], for a block of these nodes.
std::optional<Projection> as_projection(const View& heads, std::span<const Node* const> block);

}  // namespace onnxsmith::opt::attention
