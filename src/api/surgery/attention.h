// Attention blocks one at a time, for those who put TensorRT's plugins in place by hand.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "rewrite/rule.h"

namespace onnxsmith::api::surgery {

/// Unmasked attention whose keys and values are projections of the same tokens.
struct AttentionSite {
  /// The product with the values.
  ir::Node* root = nullptr;
  /// The projections. Where they are packed, they are one node.
  ir::Node *query = nullptr, *key = nullptr, *value = nullptr;
  /// The Transpose that gives [batch, length, heads, size]; null if there is none.
  ir::Node* last = nullptr;
  int64_t heads = 0, head_size = 0;
  /// Whether the queries come from the same tokens too.
  bool is_self = false;
  bool has_bias = false;
};

/// In order, in an inferred model.
std::vector<AttentionSite> find_attention(const ir::Model& model);

/// A rule for attention, changed so that the plugin gives the result of the last Transpose, and so
/// that nothing keeps the old nodes alive by measuring them.
rewrite::Rule leaving_no_trace(rewrite::Rule plugin_rule);

}  // namespace onnxsmith::api::surgery
