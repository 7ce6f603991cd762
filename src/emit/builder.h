// The builder writes nodes, infers their shapes, and folds shape arithmetic as it goes. The other
// headers of this layer say how each opset spells an operation, as functions that take the builder.
// Lowerings and rules call those, and never look at the opset themselves.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/model.h"

namespace onnxsmith::emit {

using ir::Attributes;
using ir::Op;
using ir::Shape;
using ir::Value;
using ir::Values;
using sym::Expr;

class Builder {
 public:
  /// Writes at the end of `graph`.
  explicit Builder(ir::Graph& graph);
  /// Writes in front of `node`, with its origin and lineage.
  explicit Builder(ir::Node& node);

  ir::Graph& graph() const { return anchor_->graph(); }
  ir::Model& model() const { return graph().model(); }
  /// New nodes go in front of this one.
  ir::Node& anchor() const { return *anchor_; }
  int opset() const { return graph().opset; }
  const std::shared_ptr<const ir::Origin>& origin() const { return origin_; }
  void set_origin(std::shared_ptr<const ir::Origin> origin) { origin_ = std::move(origin); }

  /// Whether the opset has the operator, and ONNX Runtime a kernel, for a first input of this type.
  bool supports(Op op, DType dtype) const;

  /// Writes an operator whose inputs and attributes are the same at every opset that has it. The
  /// result may be a constant, or the output of an equal node. A type that the operator lacks is
  /// computed in a wider one. Throws `Unsupported`, with the lowest opset that works, otherwise.
  Value* op(Op op, const Values& inputs, Attributes attributes = {});
  Values op(Op op, const Values& inputs, Attributes attributes, size_t outputs);
  /// A node like `node`, of any operator, with other inputs. It takes over the subgraphs.
  Values copy(const ir::Node& node, const Values& inputs);

  Value* constant(const Tensor& tensor);
  /// Of rank 0.
  Value* scalar(double value, DType dtype);
  Value* scalar_like(const Value* like, double value) { return scalar(value, like->dtype()); }
  /// An int64 vector.
  Value* ints(const Ints& values);

  // These compute symbolic integers at run time, from the values that define their symbols. They
  // throw `Unsupported` unless `can_compute`.

  /// An int64 vector.
  Value* vector(std::span<const Expr> elements);
  /// Of rank 0, exact for any int64.
  Value* integer(const Expr& expr, DType dtype = DType::Int64);
  bool can_compute(const Expr& expr) const;
  /// Offers a dimension of `value` as the cheapest way to compute that size from now on.
  void offer_size(Value* value, int64_t axis);

 private:
  Values place(Op op, const Values& inputs, Attributes attributes, size_t outputs);
  ir::Node* insert(Op op, const Values& inputs, Attributes attributes, size_t outputs);
  Value* compute(const Expr& expr);
  Value* compute(const sym::Factor& factor);
  std::optional<ir::SymbolSource> find_source(const Expr& expr) const;
  Value* read(const ir::SymbolSource& source);

  struct Offer {
    Expr size;
    ir::SymbolSource source;
  };

  ir::Node* anchor_;
  std::shared_ptr<const ir::Origin> origin_;
  std::vector<Offer> offers_;
};

/// The tensor of a constant that is small enough to fold at once, else null. Larger ones are left
/// to the folding rule, which weighs what they would add to the file.
const Tensor* small_constant(const Value* value);

}  // namespace onnxsmith::emit
