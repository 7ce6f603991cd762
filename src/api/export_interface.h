// The names and inputs under which an exported model presents itself.
#pragma once

#include "api/export.h"
#include "ir/model.h"

namespace onnxsmith::api {

/// Applies `input_names` and `output_names`. Throws if there are too many, or two come out equal.
void name_ports(ir::Graph& graph, const ExportOptions& options);

/// Applies `output_axes`.
void name_output_axes(ir::Graph& graph, const ExportOptions& options);

/// Makes each named float constant an input that has it as its default.
void expose_weights(ir::Model& model);

}  // namespace onnxsmith::api
