// What the rule of an operator works with. A rule reads the node's inputs and states what it knows
// about the outputs; it throws only if the node can never run.
#pragma once

#include <array>
#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

#include "base/error.h"
#include "ir/model.h"
#include "ops/arguments.h"
#include "ops/views.h"
#include "sym/interval.h"

namespace onnxsmith::ops {

using ir::Op;
using ir::Shape;
using ir::Type;
using sym::Expr;

struct Facts {
  Type type;
  std::optional<Elements> contents;
};

inline Facts facts_of(const ir::Value& value) { return {value.type, value.contents}; }

/// The state of one walk through a graph and all that it calls.
struct Walk {
  /// How many trials enclose the node. Their facts are thrown away, so they define no symbols.
  int trials = 0;
  /// How many more nodes may be visited on trial. Nested loops and calls multiply the work.
  int64_t budget = 0;
  bool learned = false;
};

class Inference {
 public:
  Inference(ir::Node& node, Walk& walk);

  ir::Node& node;
  const ir::Attributes& attributes;
  Walk& walk;
  /// Symbols with a larger id were made for this node.
  const uint64_t newest_old_symbol;
  /// One for each output of the node, and at least one.
  std::vector<Facts> outputs;

  bool has(size_t index) const { return node.input(index) != nullptr; }
  /// Throws if it is left out.
  const ir::Value& input(size_t index) const;
  DType dtype(size_t index = 0) const { return input(index).dtype(); }
  /// Null if the rank is not known. Throws if it is outside the bounds.
  const Shape* shape(size_t index = 0, size_t min_rank = 0, size_t max_rank = SIZE_MAX) const;
  /// The shape of an input that must have this rank, with new symbols if it is not known.
  Shape shape_of_rank(size_t index, size_t rank) const;
  /// Null if they are not known.
  const Elements* contents(size_t index = 0) const;
  /// The elements of a short list of integers, with new symbols if only its length is known.
  std::optional<Elements> list(size_t index) const;
  /// The one element of an integer tensor, or a new symbol.
  Expr scalar(size_t index) const;
  /// An axis that an attribute names.
  size_t axis(int64_t otherwise, size_t rank, std::string_view attribute = "axis") const;
  /// The element type that an attribute names.
  DType dtype_attribute(std::string_view name, DType otherwise) const;

  /// Does nothing for an output that the node lacks.
  void set(size_t index, DType dtype, std::optional<Shape> shape = std::nullopt);
  /// The first output has the first input's element type and this shape.
  void set_shape(std::optional<Shape> shape) { set(0, dtype(), std::move(shape)); }
  /// Sets the first output's contents from the position of each element, if it is small enough.
  template <typename Element>
  void fill(const Element& element);

 private:
  std::optional<Ints> small_output_dims() const;
};

/// Steps through the positions in a tensor in row-major order. False after the last.
bool advance(Ints& position, const Ints& dims);

template <typename Element>
void Inference::fill(const Element& element) {
  const auto dims = small_output_dims();
  if (!dims) return;
  Elements elements;
  Ints position(dims->size());
  do {
    elements.push_back(element(position));
  } while (advance(position, *dims));
  outputs[0].contents = std::move(elements);
}

/// The element of a value with contents, which broadcasts. Throws if there is none.
const Expr& element_at(const ir::Value& value, std::span<const int64_t> position);

Shape unknown_shape(size_t rank);
/// Of a shape of this rank, if that is known.
std::optional<Shape> unknown_like(const Shape* shape);
Shape concatenated(std::initializer_list<std::span<const Expr>> parts);
/// The more telling of two sizes that must be equal. Throws if they cannot be.
Expr same_size(const Expr& a, const Expr& b);
Shape broadcast_shapes(std::span<const Expr> a, std::span<const Expr> b);
bool mentions_anonymous(const Expr& expr);
bool mentions_newer(const Expr& expr, uint64_t symbol_id);

/// Whether an element of this type holds the integer. Where ranges do not tell, it presumes that a
/// modest multiple of an axis's length fits in 32 bits, and any modest polynomial in 64.
bool fits(const Expr& expr, DType dtype);

struct Ratio {
  Expr numerator;
  Expr denominator = 1;
};
/// The elements of a small float tensor that is computed from integers without rounding.
std::optional<std::vector<Ratio>> exact_floats(const ir::Value& value);
/// Those of a small float tensor, converted to integers as Cast does.
std::optional<Elements> truncated_floats(const ir::Value& value);
/// Absent unless it is a fraction of small integers.
std::optional<Ratio> to_ratio(double number);
/// Rounds towards 0, if the signs are known or nothing remains.
std::optional<Expr> truncating_div(const Expr& a, const Expr& b);

/// Infers each node. One that can never run keeps what it had.
void infer_graph(ir::Graph& graph, Walk& walk);
/// Drops what is known about a value, but for the rank of a Loop's iteration number and condition:
/// ONNX Runtime takes that from their declaration.
void forget(ir::Value& value);
/// Gives a value what is better in `facts`. Symbols above `newest_old_symbol` tell nothing new.
void learn(ir::Value& value, Facts facts, uint64_t newest_old_symbol, Walk& walk);
/// Leaves of `facts` what also holds for `other`. Bare symbols above `newest_old_symbol` stand for
/// anything. Says whether something changed.
bool generalize(Facts& facts, const Facts& other, uint64_t newest_old_symbol);
/// The type of a sequence's element. Anonymous sizes may differ between elements, so they are new.
Type one_element(const Type& sequence);
Type container_of(Type::Kind kind, Type element);

/// Whether the symbol is the size of an axis of one of the main graph's inputs.
bool sizes_an_input(const ir::Model& model, const Expr& symbol);
/// New symbols for those sizes of an inferred model's inputs with which it cannot run at 0.
std::vector<sym::Binding> find_positive_sizes(const ir::Model& model);

using Rule = void (*)(Inference&);

class Rules {
 public:
  void add(std::initializer_list<Op> ops, Rule rule) {
    for (const Op op : ops) rules_.at(static_cast<size_t>(op)) = rule;
  }
  Rule find(Op op) const { return rules_[static_cast<size_t>(op)]; }

 private:
  std::array<Rule, ir::kOpCount> rules_{};
};

void add_control_flow_rules(Rules& rules);
void add_elementwise_rules(Rules& rules);
void add_generator_rules(Rules& rules);
void add_indexing_rules(Rules& rules);
void add_layer_rules(Rules& rules);
void add_reduction_rules(Rules& rules);
void add_reshaping_rules(Rules& rules);
void add_sequence_rules(Rules& rules);
void add_spatial_rules(Rules& rules);

void infer_call(Inference& in, const ir::Function& function);
/// Asks libonnx, which knows some other domains too.
void infer_from_schema(Inference& in);
/// The attribute of the enclosing function that this one stands for, if it is such a reference.
std::optional<std::string> referenced_attribute(const ir::Attribute& attribute);

}  // namespace onnxsmith::ops
