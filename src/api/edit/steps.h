// The steps of `edit`. Each takes an inferred model, which it leaves as it is and which outlives
// it.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "api/edit.h"
#include "api/edit/check.h"
#include "api/edit/names.h"

namespace onnxsmith::api::editing {

struct Step {
  /// Inferred.
  std::unique_ptr<ir::Model> model;
  /// Says how `model` differs from the original, or nothing. It may put a model in its place that
  /// does not.
  std::function<std::string(Checker& checker, std::unique_ptr<ir::Model>& model)> check;
};

struct Request {
  const EditOptions& options;
  Aliases aliases;
  /// For changes and warnings.
  EditResult& result;
};

/// Outputs and inputs at other tensors. Nothing if none were asked for.
std::optional<Step> cut(const ir::Model& original, const Request& request);

/// Other shapes for the inputs. Nothing if none were asked for.
std::optional<Step> resize(const ir::Model& original, const Request& request);

/// Other layouts, types and names at the ends, and metadata.
Step adapt(const ir::Model& original, const Request& request);

/// Takes out of the graph's list the initializers that `original` reads and it no longer does.
void drop_orphaned_weights(ir::Graph& graph, const ir::Model& original);

}  // namespace onnxsmith::api::editing
