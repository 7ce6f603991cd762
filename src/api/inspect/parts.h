// The steps of `inspect`. Models are inferred.
#pragma once

#include "api/inspect.h"
#include "api/report.h"
#include "ir/model.h"

namespace onnxsmith::api {

std::vector<Port> input_ports(const ir::Graph& graph);
/// What the file declares fills in where inference knows less.
std::vector<Port> output_ports(const ir::Graph& graph);

ReportTable port_table(const std::vector<Port>& inputs, const std::vector<Port>& outputs);

/// Sets the weights' bytes, the multiply-adds, their sizes and the modules.
void count_costs(const ir::Model& model, const InspectOptions& options, Overview& overview,
                 std::vector<std::string>& warnings);

std::vector<Difference> find_differences(const Overview& first, const Overview& second);

/// `model` is the one to draw.
void write_inspection_report(const std::string& path, const InspectResult& result,
                             const ir::Model& model);

}  // namespace onnxsmith::api
