#include "aten/lowerings/math/common.h"

#include "ops/arguments.h"

namespace onnxsmith::aten::math {

Array input(Builder& b, const Call& call, std::string_view name) { return {b, call.tensor(name)}; }

Array input(Builder& b, const Call& call, std::string_view name, DType dtype) {
  return {b, to_tensor(b, call[name], dtype)};
}

Array floating_input(Builder& b, const Call& call) {
  return input(b, call, "self", floating(common_type(call, {"self"})));
}

DType common_type(const Call& call, Names names) {
  Datum::List arguments;
  for (const std::string_view name : names) arguments.push_back(call[name]);
  return result_type(arguments);
}

std::pair<Array, Array> operands(Builder& b, const Call& call, DType dtype) {
  return {input(b, call, "self", dtype), input(b, call, "other", dtype)};
}

std::pair<Array, Array> operands(Builder& b, const Call& call) {
  return operands(b, call, common_type(call));
}

DType accumulated(DType dtype) { return is_float(dtype) ? dtype : DType::Int64; }

std::pair<Shape, DType> layout_of(const Call& call, DType otherwise) {
  const Value* model = call.optional_tensor("self");
  return {call.has("size") ? call.sizes("size") : call.tensor("self")->shape(),
          call.dtype("dtype", model != nullptr ? model->dtype() : otherwise)};
}

Array scaled(const Array& x, const Datum& factor) {
  if (factor.is_none() || factor.number() == 1) return x;
  return x * x.with(to_tensor(x.builder(), factor, x.dtype()));
}

Ints all_axes(const Array& x) { return ops::all_axes(x.rank()); }

Ints wrap_axes(const Array& x, Ints axes) {
  for (int64_t& axis : axes) axis = wrap_axis(axis, x.rank());
  return x.rank() == 0 ? Ints{} : axes;
}

Ints reduced_axes(const Array& x, const Call& call) {
  const Ints axes = call.integers("dim", {});
  return axes.empty() ? all_axes(x) : wrap_axes(x, axes);
}

Expr element_count(const Array& x, const Ints& axes) {
  Expr count = 1;
  for (const int64_t axis : axes) count = count * x.dim(axis);
  return count;
}

Array at_least_vector(const Array& x) { return x.rank() == 0 ? x.unsqueeze({0}) : x; }

}  // namespace onnxsmith::aten::math
