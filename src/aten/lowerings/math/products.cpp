// Products of vectors and matrices.
#include <cmath>
#include <numbers>

#include "aten/lowerings/math/common.h"
#include "aten/lowerings/numbers.h"
#include "emit/arithmetic.h"
#include "emit/layout.h"
#include "emit/scan.h"

namespace onnxsmith::aten::math {
namespace {

/// The tensor arguments, in order. The operators here name them all differently.
std::vector<Array> factors(Builder& b, const Call& call) {
  std::vector<Array> tensors;
  for (const NamedDatum& argument : call.arguments()) {
    if (Value* tensor = argument.datum.tensor()) tensors.emplace_back(b, tensor);
  }
  return tensors;
}

/// `self` and the one other tensor argument, in a common type.
std::pair<Array, Array> two_factors(Builder& b, const Call& call) {
  const std::vector<Array> tensors = factors(b, call);
  if (tensors.size() != 2) fail("it takes two tensors, but has {}", tensors.size());
  const DType dtype = call.dtype("out_dtype", result_type({tensors[0], tensors[1]}));
  const size_t self = tensors[0].value() == call.tensor("self") ? 0 : 1;
  return {tensors[self].to(dtype), tensors[1 - self].to(dtype)};
}

Datum product(Builder& b, const Call& call) {
  const auto [x, y] = two_factors(b, call);
  return matmul(x, y);
}

Datum integer_product(Builder& b, const Call& call) {
  const auto [x, y] = two_factors(b, call);
  return matmul(x.to(DType::Int32), y.to(DType::Int32));
}

/// beta * self + alpha * product. A beta of 0 ignores `self`, even where that is NaN.
Array add_product(Builder& b, const Call& call, const Array& product) {
  const Array term = scaled(product, call["alpha"]);
  if (call["beta"].number() == 0) return term;
  return term + scaled(input(b, call, "self", term.dtype()), call["beta"]);
}

Array product_of(Builder& b, const Call& call, std::string_view left, std::string_view right) {
  const DType dtype = call.dtype("out_dtype", common_type(call, {left, right}));
  return matmul(input(b, call, left, dtype), input(b, call, right, dtype));
}

Datum addmm(Builder& b, const Call& call) {
  const Array left = input(b, call, "mat1");
  const DType dtype = left.dtype();
  ir::Attributes attributes;
  bool suits_gemm = is_float(dtype) && !call.has("out_dtype") && call["beta"].number() != 0;
  for (const std::string_view name : {"alpha", "beta"}) {
    const auto factor = call.has(name) ? call[name].number() : 1;
    // The attributes are float32.
    suits_gemm &= factor && (dtype != DType::Float64 || static_cast<float>(*factor) == *factor);
    if (factor && factor != 1) attributes.set(name, static_cast<float>(*factor));
  }
  if (!suits_gemm) return add_product(b, call, product_of(b, call, "mat1", "mat2"));
  return b.op(Op::Gemm, {left.value(), call.tensor("mat2"), to_tensor(b, call["self"], dtype)},
              attributes);
}

Datum addbmm(Builder& b, const Call& call) {
  const Array left = input(b, call, "batch1");
  const Array right = input(b, call, "batch2");
  const Expr depth = left.dim(0) * left.dim(2);
  const Array rows = left.swap_axes(0, 1).reshape({left.dim(1), depth});
  return add_product(b, call, matmul(rows, right.reshape({depth, right.dim(2)})));
}

Datum addr(Builder& b, const Call& call) {
  const DType result = common_type(call, {"self", "vec1", "vec2"});
  const Array column = input(b, call, "vec1", working_type(result)).unsqueeze({1});
  return add_product(b, call, column * input(b, call, "vec2", working_type(result))).to(result);
}

/// The rows up to each offset meet their own matrix, as tokens meet their experts. Rows after the
/// last offset give zeros.
Datum grouped_product(Builder& b, const Call& call) {
  const Array x = input(b, call, call.has("input") ? "input" : "self");
  const Array matrices = input(b, call, call.has("weight") ? "weight" : "mat2");
  const DType dtype = call.dtype("out_dtype", x.dtype());
  if (call.has("bias")) unsupported("a grouped product with a bias has no form");
  if (!call.has("offs")) return matmul(x, matrices).to(dtype);
  const auto groups = matrices.dim(0).constant();
  if (x.rank() != 2 || matrices.rank() != 3 || !groups) {
    unsupported(
        "a grouped product must split the rows of one matrix among a fixed number of others");
  }
  const Array offsets = input(b, call, "offs", DType::Int64);
  Values parts;
  Expr start = 0;
  for (int64_t group = 0; group < *groups; ++group) {
    const Expr end = element_of(b, offsets.select(0, group).value());
    parts.push_back(matmul(x.slice(0, start, end), matrices.select(0, group)).value());
    start = end;
  }
  const Shape shape = {x.dim(0), matrices.dim(2)};
  parts.push_back(emit::full(b, shape, 0, x.dtype()).slice(0, start, emit::kToEnd).value());
  return x.with(emit::concat(b, parts, 0)).reshape(shape).to(dtype);
}

Datum outer(Builder& b, const Call& call) {
  const auto [x, y] = two_factors(b, call);
  return x.unsqueeze({1}) * y;
}

Datum vecdot(Builder& b, const Call& call) {
  const Array terms = input(b, call, "x") * input(b, call, "y");
  return terms.sum(wrap_axes(terms, {call.integer("dim", -1)}));
}

Datum cross(Builder& b, const Call& call, int64_t axis) {
  const auto [x, y] = operands(b, call);
  const Array next(b, b.ints({1, 2, 0}));
  const Array previous(b, b.ints({2, 0, 1}));
  return x.gather(axis, next) * y.gather(axis, previous) -
         x.gather(axis, previous) * y.gather(axis, next);
}

Datum cross_at_first_triple(Builder& b, const Call& call) {
  if (call.has("dim")) return cross(b, call, call.integer("dim"));
  const Array x = input(b, call);
  for (const int64_t axis : all_axes(x)) {
    const auto triple = sym::decide_equal(x.dim(axis), 3);
    if (!triple) unsupported("torch.cross picks its axis by a dynamic size; give it `dim`");
    if (*triple) return cross(b, call, axis);
  }
  fail("a cross product needs an axis of size 3");
}

Datum kron(Builder& b, const Call& call) {
  auto [x, y] = operands(b, call);
  while (x.rank() < y.rank()) x = x.unsqueeze({0});
  while (y.rank() < x.rank()) y = y.unsqueeze({0});
  Ints even;
  Ints odd;
  Shape shape;
  for (const int64_t axis : all_axes(x)) {
    even.push_back(2 * axis);
    odd.push_back(2 * axis + 1);
    shape.push_back(x.dim(axis) * y.dim(axis));
  }
  return (x.unsqueeze(odd) * y.unsqueeze(even)).reshape(shape);
}

Datum chain(Builder& b, const Call& call) {
  const Values matrices = call.required_tensors(call.has("tensors") ? "tensors" : "matrices");
  Array result(b, matrices.at(0));
  for (size_t i = 1; i < matrices.size(); ++i) result = matmul(result, result.with(matrices[i]));
  return result;
}

Array matrix_power(const Array& x, int64_t exponent) {
  if (exponent < 0)
    unsupported("a negative matrix power needs an inverse, which ONNX cannot compute");
  if (exponent == 0) return x.positions(-2).equals(x.positions(-1)).to(x.dtype()).expand(x.shape());
  if (exponent == 1) return x;
  const Array root = matrix_power(x, exponent / 2);
  return exponent % 2 == 0 ? matmul(root, root) : matmul(matmul(root, root), x);
}

/// exp(x) = exp(x / 2^n)^(2^n), with the n that brings the norm of each matrix below 1.
Datum matrix_exponential(Builder& b, const Call& call) {
  constexpr int kMostSquarings = 40;
  const Array x = input(b, call);
  if (bits(x.dtype()) < 32)
    unsupported("PyTorch's own result is not reliable in 16 bits; use float32");
  if (sym::product(x.shape()) == 0) return x;
  const Array norm = extremum(x.reduce(Op::ReduceL1, {-2}, true), {-1}, true, true);
  const Array squarings = (maximum(norm, 1).apply(Op::Log) * std::numbers::log2e).apply(Op::Ceil);
  const Array small = x * power(2, -squarings);
  // The series and its squares leave out the identity, which would round away their digits.
  const int terms = x.dtype() == DType::Float64 ? 18 : 10;
  Array rest = small / terms;
  for (int k = terms - 1; k > 0; --k) rest = (small + matmul(small, rest)) / k;
  for (int k = 0; k < kMostSquarings; ++k) {
    rest = where(squarings > k, 2 * rest + matmul(rest, rest), rest);
  }
  return where(squarings > kMostSquarings, NAN, rest + matrix_power(x, 0));
}

Datum determinant(Builder& b, const Call& call) {
  const Array x = input(b, call, call.has("A") ? "A" : "self");
  require_rank(x.value(), 2, INT64_MAX);
  if (sym::product(x.shape()) != 0) return x.apply(Op::Det);
  return emit::full(b, {x.shape().begin(), x.shape().end() - 2}, 1, x.dtype());
}

Datum trace(Builder& b, const Call& call) {
  const Array x = input(b, call);
  const Array diagonal = Array(b, emit::iota(b, sym::min(x.dim(0), x.dim(1)))) * (x.dim(1) + 1);
  return x.flatten().gather(0, diagonal).to(accumulated(x.dtype())).sum({0});
}

/// The powers of each element, rising along a new last axis.
Array powers(Builder& b, const Call& call) {
  const Array given = at_least_vector(input(b, call, "x"));
  const Array x = given.to(accumulated(given.dtype())).unsqueeze({-1});
  const Array exponents(b, emit::iota(b, call.size("N", given.dim(-1))));
  return emit::cumulative_product(where(exponents > 0, x, 1), -1);
}

/// One row for each variable, also if there is only one.
Array covariance(Builder& b, const Call& call) {
  const Array given = floating_input(b, call).precise();
  const Array x = given.rank() < 2 ? given.reshape({1, sym::product(given.shape())}) : given;
  Array weights = emit::full(b, {x.dim(1)}, 1, x.dtype());
  for (const std::string_view name : {"fweights", "aweights"}) {
    if (call.has(name)) weights = weights * input(b, call, name, x.dtype());
  }
  const Array weight = weights.sum({0});
  Array lost = x.like(call.real("correction", 1));
  if (call.has("aweights")) {
    lost = lost * (weights * input(b, call, "aweights", x.dtype())).sum({0}) / weight;
  }
  const Array centred = x - (x * weights).sum({1}, true) / weight;
  return matmul(centred, (centred * weights).swap_axes(0, 1)) / maximum(weight - lost, 0);
}

/// A single variable gives a scalar.
Datum as_statistic(Builder& b, const Call& call, const Array& matrix) {
  return (matrix.dim(0) == 1 ? matrix.reshape({}) : matrix).to(floating_input(b, call).dtype());
}

Datum corrcoef(Builder& b, const Call& call) {
  const Array matrix = covariance(b, call);
  const Array diagonal = matrix.flatten().gather(0, matrix.positions(1) * (matrix.dim(0) + 1));
  const Array deviation = diagonal.apply(Op::Sqrt);
  return as_statistic(b, call,
                      maximum(minimum(matrix / deviation.unsqueeze({1}) / deviation, 1), -1));
}

}  // namespace

void register_products(Registry& registry) {
  registry.add({"aten.matmul", "aten.linalg_matmul", "aten.mm", "aten.bmm", "aten.mv", "aten.dot",
                "aten.vdot"},
               product);
  registry.add("aten._int_mm", integer_product);
  registry.add({"aten._grouped_mm", "transformers.grouped_mm_fallback"}, grouped_product);
  registry.add("aten.addmm", addmm);
  registry.add("aten.addmv", [](Builder& b, const Call& call) -> Datum {
    return add_product(b, call, product_of(b, call, "mat", "vec"));
  });
  registry.add("aten.baddbmm", [](Builder& b, const Call& call) -> Datum {
    return add_product(b, call, product_of(b, call, "batch1", "batch2"));
  });
  registry.add("aten.addbmm", addbmm);
  registry.add("aten.addr", addr);
  registry.add({"aten.outer", "aten.ger"}, outer);
  registry.add("aten.linalg_vecdot", vecdot);
  registry.add("aten.cross", cross_at_first_triple);
  registry.add("aten.linalg_cross", [](Builder& b, const Call& call) {
    return cross(b, call, call.integer("dim", -1));
  });
  registry.add("aten.kron", kron);
  registry.add({"aten.linalg_multi_dot", "aten.chain_matmul"}, chain);
  registry.add({"aten.matrix_power", "aten.linalg_matrix_power"},
               [](Builder& b, const Call& call) -> Datum {
                 return matrix_power(input(b, call), call.integer("n"));
               });
  registry.add({"aten.matrix_exp", "aten.linalg_matrix_exp"}, matrix_exponential);
  registry.add({"aten.det", "aten.linalg_det"}, determinant);
  registry.add("aten.trace", trace);
  registry.add("aten.linalg_vander",
               [](Builder& b, const Call& call) -> Datum { return powers(b, call); });
  registry.add("aten.vander", [](Builder& b, const Call& call) -> Datum {
    return call.flag("increasing", false) ? powers(b, call) : powers(b, call).flip(-1);
  });
  registry.add("aten.cov", [](Builder& b, const Call& call) {
    return as_statistic(b, call, covariance(b, call));
  });
  registry.add("aten.corrcoef", corrcoef);
}

}  // namespace onnxsmith::aten::math
