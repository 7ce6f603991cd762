// One node on its way from one opset to another.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <string_view>
#include <unordered_map>

#include "base/error.h"
#include "emit/array.h"
#include "emit/builder.h"

namespace onnxsmith::opt::opset {

using emit::Array;
using ir::Op;
using ir::Shape;
using ir::Value;
using ir::Values;
using sym::Expr;

/// The node already lies in a graph of the new opset, but still has the form of the old one.
struct Move {
  ir::Node& node;
  emit::Builder b;
  int from = 0;
  int to = 0;
  /// Set where the new form is exact only while no axis of an input is empty.
  bool needs_filled_inputs = false;

  /// Whether the move crosses the change that `opset` brought, in that direction.
  bool rises_to(int opset) const { return from < opset && to >= opset; }
  bool falls_below(int opset) const { return from >= opset && to < opset; }
  bool crosses(int opset) const { return rises_to(opset) || falls_below(opset); }
  /// Whether the new opset has the operator for the type of the node's first input.
  bool has_operator() const { return b.supports(node.op(), node.input(0)->dtype()); }

  Array input(size_t index) { return {b, node.input(index)}; }
  int64_t integer(std::string_view name, int64_t otherwise) const {
    return node.attributes.integer(name, otherwise);
  }
  /// The attribute "axis", not negative.
  int64_t axis(int64_t otherwise) const;
  /// The elements of an input. Throws, calling it `what`, if it is not constant.
  Ints constant(size_t index, std::string_view what) const;
  /// The one element of an integer input, which need not be constant.
  Expr scalar(size_t index);
};

/// Either edits the node in place and gives nothing, or gives the values that replace its outputs.
/// It handles only what changed its meaning or place: attributes that the new opset lacks, negative
/// axes and types are seen to afterwards. Throws `Unsupported` where no exact form exists.
using Respelling = Values (*)(Move& move);

class Respellings {
 public:
  void add(std::initializer_list<Op> ops, Respelling respelling) {
    for (const Op op : ops) by_op_[op] = respelling;
  }
  Respelling find(Op op) const { return by_op_.contains(op) ? by_op_.at(op) : nullptr; }

 private:
  std::unordered_map<Op, Respelling> by_op_;
};

void add_arithmetic(Respellings& all);
void add_einsum(Respellings& all);
void add_fourier(Respellings& all);
void add_indexing(Respellings& all);
void add_layers(Respellings& all);
void add_layout(Respellings& all);
void add_resize(Respellings& all);

// For lists of integers that are an attribute in older opsets and an input in newer ones.
void attribute_to_input(Move& move, std::string_view name, size_t input);
void input_to_attribute(Move& move, size_t input, std::string_view name);

/// Gives the node the form of its graph's opset, or replaces it. Gives `needs_filled_inputs`.
bool move_node(ir::Node& node, int from);

}  // namespace onnxsmith::opt::opset
