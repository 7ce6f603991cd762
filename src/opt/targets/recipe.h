// A recipe writes one node in another way. It need not know what the table takes: the fitter keeps
// its result only if each new node fits, or has a recipe in turn.
#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <vector>

#include "emit/array.h"
#include "ops/views.h"
#include "opt/vocabulary.h"

namespace onnxsmith::opt::targets {

using emit::Array;

struct Table;

struct Draft {
  const Table& table;
  const Node& node;
  /// Writes in front of the node.
  Builder& b;
  /// Warnings, for what the new nodes take for granted.
  std::vector<std::string>& assumptions;

  Array input(size_t index = 0) const { return {b, node.input(index)}; }
  bool has(size_t index) const { return node.input(index) != nullptr; }
  const Shape& result_shape() const { return node.output()->shape(); }
  int64_t integer(std::string_view name, int64_t otherwise) const {
    return node.attributes.integer(name, otherwise);
  }
  /// The attribute "axis", not negative.
  int64_t axis(int64_t otherwise) const {
    return ops::normalize_axis(integer("axis", otherwise), input().rank());
  }
  /// The node's operator with other inputs and attributes.
  Values again(const Values& inputs, ir::Attributes attributes) const {
    return b.op(node.op(), inputs, std::move(attributes), node.outputs().size());
  }
  /// The node with one other input.
  Values with_input(size_t index, const Array& x) const {
    Values inputs = node.inputs();
    inputs.at(index) = x.value();
    return b.copy(node, inputs);
  }
};

/// The values that replace a node's outputs; none if the recipe does not apply.
struct Written {
  Written() = default;
  // NOLINTBEGIN(google-explicit-constructor): a recipe returns its formula as it is.
  Written(const Array& result) : values{result.value()} {}
  Written(Value* result) : values{result} {}
  Written(Values results) : values(std::move(results)) {}
  // NOLINTEND(google-explicit-constructor)

  Values values;
};

/// One that throws does not apply either.
using Recipe = std::function<Written(const Draft&)>;

/// Each operator's recipes, the best first.
class Recipes {
 public:
  void add(std::initializer_list<Op> ops,
           std::initializer_list<Written (*)(const Draft&)> recipes) {
    for (const Op op : ops) by_op_[op].insert(by_op_[op].end(), recipes.begin(), recipes.end());
  }
  std::vector<Recipe> find(Op op) const {
    return by_op_.contains(op) ? by_op_.at(op) : std::vector<Recipe>();
  }

 private:
  std::map<Op, std::vector<Recipe>> by_op_;
};

// Operators as other operators.
void add_pointwise_recipes(Recipes& all);
void add_layer_recipes(Recipes& all);
void add_layout_recipes(Recipes& all);
void add_window_recipes(Recipes& all);
void add_resize_recipes(Recipes& all);
/// As older opsets spell the node, and then as ONNX defines it. Opsets that have its operator count
/// only if that `may_stay`.
std::vector<Recipe> borrowed_recipes(const Node& node, bool may_stay);

/// What `write` makes of the node's inputs where the opset is `opset`, in the node's own opset.
Values write_in_opset(const Draft& d, int opset, const std::function<Values(const Draft&)>& write);

// The same operator, of another rank or type.
Written lower_rank(const Draft& d);
Written raise_rank(const Draft& d);
Written widen_type(const Draft& d);
Written narrow_type(const Draft& d);
Written compute_in_float(const Draft& d);

// Recipes that also serve as the remedy of a form.
Written decompose_instance_norm(const Draft& d);
Written spell_out_window(const Draft& d);
Written pad_before_window(const Draft& d);
Written resize_by_sizes(const Draft& d);
Written resize_by_scales(const Draft& d);
Written resize_each_axis(const Draft& d);

/// [all before the axis, the axis, all after it]
Shape around(const Shape& shape, int64_t axis);

}  // namespace onnxsmith::opt::targets
