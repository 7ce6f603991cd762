// Products, norms and reductions, as other operators.
#include <algorithm>
#include <limits>

#include "emit/normalization.h"
#include "ops/arguments.h"
#include "opt/targets/recipe.h"
#include "tensor/recipes.h"

namespace onnxsmith::opt::targets {
namespace {

float epsilon_of(const Draft& d) { return d.node.attributes.real("epsilon", 1e-5F); }

Array times(const Array& x, double factor) { return factor == 1 ? x : x * factor; }

Written gemm_by_matmul(const Draft& d) {
  const auto operand = [&](size_t index, std::string_view flag) {
    return d.integer(flag, 0) != 0 ? d.input(index).swap_axes(0, 1) : d.input(index);
  };
  if (d.integer("transA", 0) != 0 && d.input().rank() != 2) return {};
  const Array left = operand(0, "transA");
  const Array product =
      times(matmul(left, operand(1, "transB")), d.node.attributes.real("alpha", 1));
  const float beta = d.node.attributes.real("beta", 1);
  return d.has(2) && beta != 0 ? product + times(d.input(2), beta) : product;
}

/// The first operand of a product with a matrix, as a matrix.
std::optional<Array> as_rows(const Draft& d) {
  if (d.input(1).rank() != 2) return std::nullopt;
  const Shape view = around(d.input().shape(), d.input().rank() - 1);
  return d.input().reshape({view[0], view[1]});
}

Written matmul_by_gemm(const Draft& d) {
  const auto rows = as_rows(d);
  if (!rows) return {};
  Value* bias = d.b.opset() < 11 ? emit::full(d.b, {1}, 0, rows->dtype()).value() : nullptr;
  return rows->with(d.b.op(Op::Gemm, {rows->value(), d.node.input(1), bias}))
      .reshape(d.result_shape());
}

Written matmul_by_conv(const Draft& d) {
  const auto rows = as_rows(d);
  if (!rows || !is_float(rows->dtype())) return {};
  const auto as_pixels = [](const Array& x) {
    return x.reshape({x.dim(0), x.dim(1), 1, 1}).value();
  };
  const Values inputs = {as_pixels(*rows), as_pixels(d.input(1).swap_axes(0, 1))};
  return rows->with(d.b.op(Op::Conv, inputs, {{"kernel_shape", Ints{1, 1}}}))
      .reshape(d.result_shape());
}

Written batch_norm(const Draft& d) {
  if (d.node.outputs().size() > 1 || d.integer("training_mode", 0) != 0) return {};
  const Array x = d.input();
  const auto parameter = [&](size_t index) { return d.input(index).precise(); };
  const Array deviation = (parameter(4) + epsilon_of(d)).apply(Op::Sqrt);
  const Array gain = parameter(1) / deviation;
  const Array moved = parameter(3) * gain;
  const Array offset = parameter(2) - moved;
  Value* scale = emit::along_channels(d.b, gain.value(), x.rank());
  return emit::scale_and_shift(d.b, x.value(), scale,
                               emit::along_channels(d.b, offset.value(), x.rank()));
}

Written lp_norm(const Draft& d) {
  const Array x = d.input().precise();
  const Ints axes = {d.axis(-1)};
  const Array norm = d.integer("p", 2) == 1 ? x.apply(Op::Abs).sum(axes, true)
                                            : (x * x).sum(axes, true).apply(Op::Sqrt);
  // A vector of zeros stays one.
  return (x / maximum(norm, std::numeric_limits<float>::min())).to(d.input().dtype());
}

Written softmax(const Draft& d) {
  const Ints axes =
      d.b.opset() < 13 ? emit::axes_from(d.axis(1), d.input().rank()) : Ints{d.axis(-1)};
  const Array x = d.input() - d.input().reduce(Op::ReduceMax, axes, true);
  const Array powers = x.apply(Op::Exp);
  const Array total = powers.sum(axes, true);
  return d.node.is(Op::Softmax) ? powers / total : x - total.apply(Op::Log);
}

Written hardmax(const Draft& d) {
  const Array given = d.input();
  const bool flattens = d.b.opset() < 13;
  const Shape view = around(given.shape(), d.axis(flattens ? 1 : -1));
  const Array x = given.reshape(flattens ? Shape{view[0], view[1] * view[2], 1} : view);
  const Array best = x.with(d.b.op(Op::ArgMax, {x.value()}, {{"axis", 1}}));
  return best.equals(x.positions(1)).to(x.dtype()).reshape(given.shape());
}

Written global_pool_by_reduce(const Draft& d) {
  const Op op = d.node.is(Op::GlobalMaxPool) ? Op::ReduceMax : Op::ReduceMean;
  return d.input().reduce(op, emit::axes_from(2, d.input().rank()), true);
}

Written global_pool_by_window(const Draft& d) {
  const auto kernel = sym::constants(std::span(d.input().shape()).subspan(2));
  if (!kernel) return {};
  const Op op = d.node.is(Op::GlobalMaxPool) ? Op::MaxPool : Op::AveragePool;
  return d.b.op(op, {d.node.input(0)}, {{"kernel_shape", *kernel}});
}

Written reduce_by_global_pool(const Draft& d) {
  const auto reduce = ops::as_reduce(d.node);
  Array x = d.input();
  if (!reduce || reduce->axes.empty() || !is_float(x.dtype())) return {};
  if (x.rank() != 4 || reduce->axes != Ints{2, 3}) {
    Ints order = ops::all_axes(x.rank());
    std::ranges::stable_partition(
        order, [&](int64_t axis) { return std::ranges::count(reduce->axes, axis) == 0; });
    x = x.transpose(order);
    const Shape view = around(x.shape(), x.rank() - std::ssize(reduce->axes));
    x = x.reshape({view[0], 1, view[1], view[2]});
  }
  return x.apply(d.node.is(Op::ReduceMax) ? Op::GlobalMaxPool : Op::GlobalAveragePool)
      .reshape(d.result_shape());
}

Expr reduced_count(const Array& x, const Ints& axes) {
  Expr count = 1;
  for (const int64_t axis : axes) count = count * x.dim(axis);
  return count;
}

Written reduce_by_another(const Draft& d) {
  const auto reduce = ops::as_reduce(d.node);
  if (!reduce || reduce->axes.empty()) return {};
  const Array x = d.input();
  const auto by = [&](Op op, const Array& terms) {
    return terms.reduce(op, reduce->axes, reduce->keep_dims);
  };
  const Expr count = reduced_count(x, reduce->axes);
  if (d.node.is(Op::ReduceMean)) return by(Op::ReduceSum, x) / count;
  if (!is_float(x.dtype())) return {};
  if (!d.node.is(Op::ReduceSum))
    return -by(d.node.is(Op::ReduceMax) ? Op::ReduceMin : Op::ReduceMax, -x);
  // The sum of no elements is 0, but their mean may be NaN.
  if (count == 0) return emit::full(d.b, d.result_shape(), 0, x.dtype());
  const Array sum = by(Op::ReduceMean, x) * count;
  return sym::known_less(0, count) ? sum : where(x.like(count) > 0, sum, 0);
}

/// For a target that cannot choose.
Written sum_of_filled_axes(const Draft& d) {
  const auto reduce = ops::as_reduce(d.node);
  const Array x = d.input();
  if (!reduce || reduce->axes.empty() || !is_float(x.dtype())) return {};
  const Expr count = reduced_count(x, reduce->axes);
  if (count == 0 || sym::known_less(0, count)) return {};
  d.assumptions.emplace_back(
      "the target computes ReduceSum from a mean, so the summed axes must not be empty");
  return x.reduce(Op::ReduceMean, reduce->axes, reduce->keep_dims) * count;
}

}  // namespace

Written decompose_instance_norm(const Draft& d) {
  const Array x = d.input();
  Value* standard =
      emit::standardize(d.b, x.value(), emit::axes_from(2, x.rank()), epsilon_of(d)).values;
  const auto by_channel = [&](size_t index) {
    Shape shape(x.rank(), 1);
    shape.at(1) = d.input(index).dim(0);
    const Tensor* constant = d.node.input(index)->constant();
    return constant != nullptr ? d.b.constant(tensor::reshape(*constant, *sym::constants(shape)))
                               : d.input(index).reshape(shape).value();
  };
  Value* scale = by_channel(1);
  return emit::scale_and_shift(d.b, x.with(standard).to(x.dtype()).value(), scale, by_channel(2));
}

void add_layer_recipes(Recipes& all) {
  using enum Op;
  all.add({Gemm}, {gemm_by_matmul});
  all.add({MatMul}, {matmul_by_gemm, matmul_by_conv});
  all.add({BatchNormalization}, {batch_norm});
  all.add({InstanceNormalization}, {decompose_instance_norm});
  all.add({LpNormalization}, {lp_norm});
  all.add({Softmax, LogSoftmax}, {softmax});
  all.add({Hardmax}, {hardmax});
  all.add({GlobalAveragePool, GlobalMaxPool}, {global_pool_by_reduce, global_pool_by_window});
  all.add({ReduceMax, ReduceMean}, {reduce_by_global_pool});
  all.add({ReduceMax, ReduceMean, ReduceMin, ReduceSum}, {reduce_by_another});
  all.add({ReduceSum}, {sum_of_filled_axes});
}

}  // namespace onnxsmith::opt::targets
