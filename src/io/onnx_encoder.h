#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "io/tensor_proto.h"
#include "io/wire.h"
#include "ir/model.h"

namespace onnxsmith::io {

struct Weight {
  const Tensor& tensor;
  /// Empty unless it is an initializer of the main graph.
  std::string_view main_graph_name;
};

struct EncodeOptions {
  /// Asked for each tensor that is large enough to be external data. Nothing keeps it in the model.
  std::function<std::optional<ExternalPlace>(const Weight&)> place;
  bool inferred_value_info = true;
};

/// The ModelProto, with holes for weights. Gives values and nodes the names that they have in it.
wire::Message encode_model(ir::Model& model, const EncodeOptions& options = {});

}  // namespace onnxsmith::io
