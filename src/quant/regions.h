// Which tensors stay in integers between static layers. A convolution has an integer kernel only
// if its result is rounded too, and the sums, pools and copies that follow then need not leave
// integers either.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "quant/layers.h"
#include "quant/options.h"

namespace onnxsmith::quant {

enum class Form : uint8_t { Float, Static, Dynamic, Weights8, Weights4 };

/// One for each layer.
using Plan = std::vector<Form>;

/// A node without weights that can work on integers.
struct Link {
  size_t node = 0;
  /// The float tensors that it reads, and those that it gives, after any activation.
  std::vector<size_t> inputs, outputs;
  /// It only moves elements, so its results keep the grid of its input.
  bool keeps_grid = false;
};

struct Regions {
  /// By value: all readers see it rounded.
  std::vector<bool> rounded;
  /// By value: a float tensor of which static layers or links read a rounded copy.
  std::vector<bool> entered;
  std::vector<const Link*> links;
};

class RegionFinder {
 public:
  /// `smoothed` says which layers round a smoothed copy of their input. The layers must outlive
  /// this, and it must outlive what it finds.
  RegionFinder(const ir::Model& model, std::span<const Layer> layers, std::vector<bool> smoothed,
               const Style& style);

  /// Both sets only grow as more layers become static.
  Regions find(const Plan& plan) const;

 private:
  void link_everything(const ir::Model& model);

  std::span<const Layer> layers_;
  std::vector<bool> smoothed_;
  Style style_;
  size_t value_count_;
  /// In the order of the graph.
  std::vector<Link> links_;
  /// With `Style::all_integer`, the values that are rounded whatever the plan.
  std::vector<bool> always_;
};

}  // namespace onnxsmith::quant
