// Sizes for dynamic axes. Axes that the graph needs to be equal, as the two sides of an Add, get
// equal sizes, and all others different ones, so that a rewrite cannot mix them up unnoticed.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace onnxsmith::verify {

using Sizes = std::vector<sym::Binding>;

std::optional<int64_t> evaluate(const sym::Expr& expr, const Sizes& sizes);

/// How large to make each kind of free axis.
struct Extent {
  int64_t batch = 1, length = 1, image = 1;
  /// Whether further axes of a kind differ from the first.
  bool distinct = false;
  bool operator==(const Extent&) const = default;
};

class SizeChooser {
 public:
  /// `shapes` are those of the inputs, and `fixed` the sizes that the user chose.
  SizeChooser(const ir::Graph& graph, std::span<const ir::Shape> shapes, Sizes fixed);

  bool has_choice() const { return !free_.empty(); }
  /// For every symbol in the shapes.
  Sizes choose(const Extent& extent) const;
  /// With the symbols' examples, if all free ones have one.
  std::optional<Sizes> examples() const;

 private:
  enum class Kind : uint8_t { Batch, Length, Image };
  struct Axis {
    sym::Expr symbol;
    Kind kind = Kind::Batch;
  };

  void require_equal(const sym::Expr& a, const sym::Expr& b);
  void require_broadcast(const ir::Node& node);
  void read_requirements(const ir::Node& node);
  Sizes complete(Sizes chosen) const;

  std::vector<Axis> free_;
  /// In terms of the free symbols.
  Sizes bound_;
};

}  // namespace onnxsmith::verify
