// Sums, means, variances, extrema and norms over axes.
#include <cmath>

#include "aten/lowerings/math/common.h"
#include "emit/scan.h"

namespace onnxsmith::aten::math {
namespace {

bool keeps_dims(const Call& call) { return call.flag("keepdim", false); }

/// `self` in the type that a sum or product of it has.
Array summand(Builder& b, const Call& call) {
  const Array x = input(b, call);
  return x.to(call.dtype("dtype", accumulated(x.dtype())));
}

/// Integers add up as int64 and then wrap around, as ONNX Runtime would saturate them.
Array total(const Array& x, const Ints& axes, bool keep_dims) {
  return x.to(accumulated(x.dtype())).sum(axes, keep_dims).to(x.dtype());
}

Array without_nan(const Array& x) { return is_float(x.dtype()) ? where(x.is_nan(), 0, x) : x; }

Datum sum(Builder& b, const Call& call) {
  const Array x = summand(b, call);
  return total(x, reduced_axes(x, call), keeps_dims(call));
}

Datum nansum(Builder& b, const Call& call) {
  const Array x = without_nan(input(b, call));
  const DType dtype = call.dtype("dtype", accumulated(x.dtype()));
  return total(x.to(dtype), reduced_axes(x, call), keeps_dims(call));
}

Datum sum_to_size(Builder& b, const Call& call) {
  const Array x = input(b, call);
  const Shape sizes = call.sizes("size");
  const int64_t leading = x.rank() - std::ssize(sizes);
  Ints axes;
  for (const int64_t axis : all_axes(x)) {
    if (axis < leading || sizes.at(axis - leading) != x.dim(axis)) axes.push_back(axis);
  }
  // With nothing to sum, PyTorch keeps even a bool, unless a scalar is asked for.
  if (axes.empty() && !sizes.empty()) return x;
  return x.to(accumulated(x.dtype())).sum(axes, true).reshape(sizes);
}

Datum prod(Builder& b, const Call& call) {
  const Array given = summand(b, call);
  const Ints axes = reduced_axes(given, call);
  Array x = given.to(accumulated(given.dtype()));
  // ONNX Runtime multiplies integers as doubles, which round beyond 53 bits.
  if (!is_float(x.dtype()) && element_count(x, axes).constant() > 1) {
    for (const int64_t axis : axes) {
      x = emit::cumulative_product(x, axis).slice(axis, x.dim(axis) - 1, x.dim(axis));
    }
    return (keeps_dims(call) ? x : x.squeeze(axes)).to(given.dtype());
  }
  return x.reduce(Op::ReduceProd, axes, keeps_dims(call)).to(given.dtype());
}

Datum average(Builder& b, const Call& call) {
  const Array x = summand(b, call);
  return mean(x, reduced_axes(x, call), keeps_dims(call));
}

Datum nanmean(Builder& b, const Call& call) {
  const Array given = summand(b, call);
  const Array x = given.precise();
  const Ints axes = reduced_axes(x, call);
  const Array numbers = count(!x.is_nan(), axes, keeps_dims(call)).to(x.dtype());
  return (without_nan(x).sum(axes, keeps_dims(call)) / numbers).to(given.dtype());
}

template <bool kRoot, bool kWithMean>
Datum variance(Builder& b, const Call& call) {
  const Array given = input(b, call);
  const Array x = given.precise();
  const Ints axes = reduced_axes(x, call);
  const bool keep_dims = keeps_dims(call);
  const Datum correction =
      call.has("correction") ? call["correction"] : Datum(call.flag("unbiased", true));

  const Array centre = mean(x, axes, true);
  const Array deviation = x - centre;
  Array spread = deviation * deviation;
  if (correction.number() == 0) {
    spread = mean(spread, axes, keep_dims);
  } else {
    const Array freedom = element_count(x, axes) - x.with(to_tensor(b, correction, x.dtype()));
    spread = spread.sum(axes, keep_dims) / maximum(freedom, 0);
  }
  if (kRoot) spread = spread.apply(Op::Sqrt);
  if (!kWithMean) return spread.to(given.dtype());
  return Datum::List{spread.to(given.dtype()),
                     (keep_dims ? centre : centre.squeeze(axes)).to(given.dtype())};
}

Datum logsumexp(Builder& b, const Call& call) {
  const Array x = floating_input(b, call);
  return x.reduce(Op::ReduceLogSumExp, reduced_axes(x, call), keeps_dims(call));
}

template <bool kLargest>
Datum extreme(Builder& b, const Call& call) {
  const Array x = input(b, call);
  return extremum(x, reduced_axes(x, call), keeps_dims(call), kLargest);
}

template <bool kLargest>
Datum arg_extreme(Builder& b, const Call& call) {
  const Array x = input(b, call);
  if (call.has("dim") && x.rank() > 0) {
    return arg_extremum(x, wrap_axis(call.integer("dim"), x.rank()), keeps_dims(call), kLargest);
  }
  const Array index = arg_extremum(x.flatten(), 0, false, kLargest);
  return keeps_dims(call) ? index.unsqueeze(all_axes(x)) : index;
}

template <bool kLargest>
Datum extreme_and_index(Builder& b, const Call& call) {
  return Datum::List{extreme<kLargest>(b, call), arg_extreme<kLargest>(b, call)};
}

template <Array (*kQuantifier)(const Array&, const Ints&, bool)>
Datum quantify(Builder& b, const Call& call) {
  const Array x = input(b, call);
  // Unlike in other reductions, an empty list means no axes.
  const Ints axes = call.has("dim") ? wrap_axes(x, call.integers("dim")) : all_axes(x);
  const Array result = kQuantifier(x.to(DType::Bool), axes, keeps_dims(call));
  return x.dtype() == DType::UInt8 ? result.to(x.dtype()) : result;
}

Datum count_nonzero(Builder& b, const Call& call) {
  const Array x = input(b, call, "self", DType::Bool);
  return count(x, reduced_axes(x, call));
}

Array norm_input(Builder& b, const Call& call) {
  const Array x = input(b, call);
  return x.to(call.dtype("dtype", x.dtype()));
}

Datum norm(Builder& b, const Call& call) {
  const Array x = norm_input(b, call);
  const double order = call.real("p", call.real("ord", 2));
  return vector_norm(x, order, reduced_axes(x, call), keeps_dims(call));
}

Datum matrix_norm(Builder& b, const Call& call) {
  const Array x = norm_input(b, call);
  const Ints axes = wrap_axes(x, call.integers("dim", x.rank() == 1 ? Ints{0} : Ints{-2, -1}));
  const auto order = call["ord"].number();
  if (!order && call.text("ord", "fro") == "fro") return vector_norm(x, 2, axes, keeps_dims(call));
  if (!order || std::abs(*order) == 2) {
    unsupported("this matrix norm needs singular values, which ONNX cannot compute");
  }
  if (axes.size() != 2) fail("a matrix norm needs two axes");
  const bool of_rows = std::isinf(*order);
  const Array sums = x.reduce(Op::ReduceL1, {axes[of_rows ? 1 : 0]}, true);
  return vector_norm(sums, *order > 0 ? INFINITY : -INFINITY, axes, keeps_dims(call));
}

Datum linalg_norm(Builder& b, const Call& call) {
  const bool of_vectors =
      !call.has("ord") || (call["ord"].number() && reduced_axes(input(b, call), call).size() != 2);
  return of_vectors ? norm(b, call) : matrix_norm(b, call);
}

Datum dist(Builder& b, const Call& call) {
  const auto [x, y] = operands(b, call);
  const Array difference = x - y;
  return vector_norm(difference, call.real("p", 2), all_axes(difference), false);
}

Datum renorm(Builder& b, const Call& call) {
  const Array given = input(b, call);
  const Array x = given.precise();
  Ints others = all_axes(x);
  std::erase(others, wrap_axis(call.integer("dim"), x.rank()));
  const Array size = vector_norm(x, call.real("p"), others, true);
  const Array limit = input(b, call, "maxnorm", x.dtype());
  return (x * where(size > limit, limit / (size + 1e-7), 1)).to(given.dtype());
}

}  // namespace

Array vector_norm(const Array& x, double order, const Ints& axes, bool keep_dims) {
  if (order == 0) return count(x.to(DType::Bool), axes, keep_dims).to(x.dtype());
  if (axes.empty()) return absolute(x);
  if (order == 1) return x.reduce(Op::ReduceL1, axes, keep_dims);
  if (order == 2) return x.reduce(Op::ReduceL2, axes, keep_dims);
  if (order == INFINITY && element_count(x, axes) == 0) return x.sum(axes, keep_dims);
  if (std::isinf(order)) return extremum(absolute(x), axes, keep_dims, order > 0);
  return power(power(absolute(x.precise()), order).sum(axes, keep_dims), 1 / order).to(x.dtype());
}

Array mean(const Array& x, const Ints& axes, bool keep_dims) {
  const Expr count = element_count(x, axes);
  if (count.presumed_positive()) return x.reduce(Op::ReduceMean, axes, keep_dims);
  // ONNX Runtime's mean of nothing is 0, and PyTorch's is NaN.
  return (x.precise().sum(axes, keep_dims) / count).to(x.dtype());
}

Array extremum(const Array& x, const Ints& axes, bool keep_dims, bool largest) {
  const Array result = x.reduce(largest ? Op::ReduceMax : Op::ReduceMin, axes, keep_dims);
  if (!is_float(x.dtype()) || axes.empty()) return result;
  // ONNX Runtime's reductions skip NaN, but Min and Max do not. The sum of magnitudes bounds every
  // element, and is NaN just when one of them is.
  const Array bound = x.reduce(Op::ReduceL1, axes, keep_dims);
  return largest ? minimum(result, bound) : maximum(result, -bound);
}

Array arg_extremum(const Array& x, int64_t axis, bool keep_dims, bool largest) {
  const auto position = [&](Op op, const Array& of) {
    const ir::Attributes attributes = {{"axis", axis}, {"keepdims", int64_t{keep_dims}}};
    return x.with(x.builder().op(op, {of.value()}, attributes));
  };
  const Array result = position(largest ? Op::ArgMax : Op::ArgMin, x);
  if (!is_float(x.dtype())) return result;
  const Array has_nan = x.reduce(Op::ReduceL1, {axis}, keep_dims).is_nan();
  return where(has_nan, position(Op::ArgMax, x.is_nan().to(DType::Float32)), result);
}

Array any(const Array& x, const Ints& axes, bool keep_dims) {
  return axes.empty() ? x : x.to(DType::Int32).reduce(Op::ReduceMax, axes, keep_dims) > 0;
}

Array all(const Array& x, const Ints& axes, bool keep_dims) {
  return axes.empty() ? x : x.to(DType::Int32).reduce(Op::ReduceMin, axes, keep_dims) > 0;
}

Array count(const Array& x, const Ints& axes, bool keep_dims) {
  return x.to(DType::Int64).sum(axes, keep_dims);
}

void register_reductions(Registry& registry) {
  registry.add("aten.sum", sum);
  registry.add("aten.nansum", nansum);
  registry.add("aten.sum_to_size", sum_to_size);
  registry.add("aten.prod", prod);
  registry.add("aten.mean", average);
  registry.add("aten.nanmean", nanmean);
  registry.add("aten.var", variance<false, false>);
  registry.add("aten.std", variance<true, false>);
  registry.add("aten.var_mean", variance<false, true>);
  registry.add("aten.std_mean", variance<true, true>);
  registry.add({"aten.logsumexp", "aten.special_logsumexp"}, logsumexp);

  registry.add({"aten.amax", "aten.max.default"}, extreme<true>);
  registry.add({"aten.amin", "aten.min.default"}, extreme<false>);
  registry.add({"aten.aminmax", "aten._aminmax"}, [](Builder& b, const Call& call) -> Datum {
    return Datum::List{extreme<false>(b, call), extreme<true>(b, call)};
  });
  registry.add("aten.argmax", arg_extreme<true>);
  registry.add("aten.argmin", arg_extreme<false>);
  registry.add("aten.max.dim", extreme_and_index<true>);
  registry.add("aten.min.dim", extreme_and_index<false>);
  registry.add({"aten.any", "aten._is_any_true"}, quantify<any>);
  registry.add({"aten.all", "aten._is_all_true"}, quantify<all>);
  registry.add("aten.count_nonzero", count_nonzero);

  registry.add({"aten.norm", "aten.frobenius_norm", "aten.linalg_vector_norm"}, norm);
  registry.add("aten.linalg_matrix_norm", matrix_norm);
  registry.add("aten.linalg_norm", linalg_norm);
  registry.add("aten.dist", dist);
  registry.add("aten.renorm", renorm);
}

}  // namespace onnxsmith::aten::math
