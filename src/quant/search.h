// The search for the cheapest plan within an error budget:
//
//   calibrate -> try each way to find ranges -> rank the layers -> keep the worst in float
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "quant/judge.h"
#include "quant/regions.h"

namespace onnxsmith::quant {

struct RankedLayer {
  /// Of its nodes, or else of their results.
  std::string name;
  std::string type;
  /// With it alone quantized. Absent if it was not tried, as it would gain nothing.
  std::optional<double> error;
  /// Its share of the cost of all layers in float.
  double share = 0;
  Form form = Form::Float;
};

struct Outcome {
  /// Not inferred.
  std::unique_ptr<ir::Model> model;
  Measured measured;
  int64_t measured_samples = 0;
  /// The worst first.
  std::vector<RankedLayer> layers;
  /// Set if a layer is static.
  std::optional<Ranges> ranges;
  /// Set if no layer is quantized.
  std::string why_not;
};

/// `simplified` computes what `source` does, and both are inferred. With `Style::all_integer`, the
/// result may be over the budget.
Outcome search(const ir::Model& source, std::unique_ptr<ir::Model> simplified, Samples& samples,
               const Options& options);

}  // namespace onnxsmith::quant
