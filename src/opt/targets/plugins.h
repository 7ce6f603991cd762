// Puts the plugins of `ops/plugins.h` in place of norms and attention. The rules need no others
// before them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ops/plugins.h"
#include "opt/vocabulary.h"

namespace onnxsmith::opt::targets {

struct PluginOptions {
  /// The GPU's compute capability, such as 86; 0 if it is not known.
  int sm = 0;
  /// Whether float32 is cast to float16 and back around the plugins that take only that. If not,
  /// the engine's builder has to.
  bool casts = true;
};

/// One for each plugin, in the order of `ops::Plugin`.
Rules plugin_rules(const PluginOptions& options = {});

/// The sizes that plugins limit.
struct PluginSizes {
  Expr batch, channels;
  Expr keys, head_size;
};
/// The limit that is known to be broken; empty if there is none.
std::string_view broken_limit(ops::Plugin plugin, const PluginSizes& sizes, int sm);
/// The same, for a plugin's node and the layout of its inputs.
std::string_view broken_limit(const Node& node, int sm);

/// The limits that the model's plugins are not known to keep, and what they ignore.
std::vector<std::string> plugin_warnings(const ir::Model& model, int sm = 0);

Outcome insert_group_norm_plugin(Builder& b, Node& node, const PluginOptions& options);
Outcome insert_layer_norm_plugin(Builder& b, Node& node);

}  // namespace onnxsmith::opt::targets
