// An operator in another type, between Casts. Those of neighbours cancel.
#include <algorithm>
#include <array>

#include "base/error.h"
#include "ops/schema.h"
#include "opt/targets/flaw.h"
#include "opt/targets/recipe.h"

namespace onnxsmith::opt::targets {
namespace {

/// Their data's type is that of an attribute, or the very thing that they read.
bool is_bound_to_type(const Node& node) {
  constexpr std::array kBound = {Op::BitCast,        Op::BitShift,         Op::Cast,
                                 Op::CastLike,       Op::ConstantOfShape,  Op::OneHot,
                                 Op::QuantizeLinear, Op::DequantizeLinear, Op::QLinearConv,
                                 Op::QLinearMatMul,  Op::ConvInteger,      Op::MatMulInteger};
  return std::ranges::count(kBound, node.op()) > 0 || node.input(data_input(node)) == nullptr;
}

/// Constants that int32 does not hold are bounds, such as Slice's "to the end", or else an error.
Value* convert(const Draft& d, size_t index, DType to) {
  const Tensor* constant = d.node.input(index)->constant();
  if (constant == nullptr || constant->dtype() != DType::Int64 || holds_exactly(to, DType::Int64))
    return d.input(index).to(to).value();
  const bool is_bound = d.node.is(Op::Clip) || d.node.is(Op::Min) || d.node.is(Op::Max) ||
                        (d.node.is(Op::Slice) && index > 0);
  const int64_t limit = to == DType::Int32 ? INT32_MAX : 1 << 24;
  Ints numbers = constant->to_ints();
  for (int64_t& number : numbers) {
    const int64_t held = std::clamp(number, -limit - 1, limit);
    const bool is_endless = number >= INT64_MAX - 1 || number <= INT64_MIN + 1;
    if (held != number && !is_endless && !is_bound) unsupported("a constant is too large");
    number = held;
  }
  return d.b.constant(Tensor::from_ints(to, constant->dims(), numbers));
}

Written compute_in(const Draft& d, DType dtype) {
  const Node& node = d.node;
  if (is_bound_to_type(node) || !computes_in(d.table, node, dtype) ||
      !d.b.supports(node.op(), dtype))
    return {};
  const std::string_view data = ops::input_type_variable(node.op(), node.opset(), data_input(node));
  Values inputs = node.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (d.has(i) && ops::input_type_variable(node.op(), node.opset(), i) == data)
      inputs[i] = convert(d, i, dtype);
    if (has_too_wide_indices(d.table, node, i)) inputs[i] = convert(d, i, DType::Int32);
  }
  if (inputs == node.inputs()) return {};
  Values results = d.b.copy(node, inputs);
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i] != nullptr)
      results[i] = Array(d.b, results[i]).to(node.output(i)->dtype()).value();
  }
  return results;
}

DType data_type(const Draft& d) {
  return d.has(data_input(d.node)) ? d.input(data_input(d.node)).dtype() : DType::Unknown;
}

/// The type in which the target can stand in for one that it lacks altogether.
DType stand_in(const Table& table, DType dtype) {
  if (takes(table.types, dtype)) return dtype;
  for (const DType other : {DType::Int32, DType::Int64, DType::Float32}) {
    if (takes(table.types, other) && holds_exactly(other, dtype)) return other;
  }
  return dtype == DType::Int64 ? DType::Int32 : dtype == DType::Float64 ? DType::Float32 : dtype;
}

/// Splits off the step to or from the missing type, so that it can meet its inverse.
Written recast(const Draft& d) {
  const Array x = d.input();
  const DType to = d.node.output()->dtype();
  const DType between = stand_in(d.table, to);
  const bool is_last_step = x.dtype() == between || between == to;
  return is_last_step || holds_exactly(between, to) ? Written() : x.to(between).to(to);
}

}  // namespace

Written widen_type(const Draft& d) {
  const DType dtype = data_type(d);
  if (!is_arithmetic(dtype)) return {};
  for (const DType wide : {DType::Int32, DType::Int64, DType::Float32}) {
    // Only integers wrap around and truncate.
    const bool keeps_meaning = is_float(wide) == is_float(dtype) || dtype == DType::Bool;
    if (wide == dtype || !holds_exactly(wide, dtype) || !keeps_meaning) continue;
    if (Written written = compute_in(d, wide); !written.values.empty()) return written;
  }
  return {};
}

Written narrow_type(const Draft& d) {
  const DType dtype = d.node.is(Op::Cast) ? d.node.output()->dtype() : data_type(d);
  const DType narrow = computes_in(d.table, d.node, dtype) ? dtype : stand_in(d.table, dtype);
  d.assumptions.emplace_back(
      dtype == DType::Float64 && narrow != dtype
          ? "the target lacks float64, so that is computed in float32"
          : "the target lacks int64, so that is computed in int32, which must hold all values");
  return d.node.is(Op::Cast) ? recast(d) : compute_in(d, narrow);
}

Written compute_in_float(const Draft& d) {
  if (!is_integer(data_type(d)) || (d.node.is(Op::Mod) && d.integer("fmod", 0) == 0)) return {};
  d.assumptions.push_back(formatted(
      "the target has no {} of {}, so that is computed in float32, which is exact up to 16777216",
      d.node.type_name(), name(data_type(d))));
  return compute_in(d, DType::Float32);
}

}  // namespace onnxsmith::opt::targets
