#include "emit/normalization.h"

#include "aten/lowerings/nn/common.h"
#include "aten/lowerings/nn/families.h"
#include "aten/promotion.h"
#include "base/error.h"
#include "emit/array.h"
#include "emit/floats.h"
#include "emit/layout.h"

namespace onnxsmith::aten {
namespace {

using emit::Array;
using emit::axes_from;
using emit::Standardized;

// An input and its parameters in one type: half-precision inputs may have float32 parameters.
struct Operands {
  Operands(Builder& b, const Call& call)
      : result(input_of(call)->dtype()),
        dtype(result_type({input_of(call), call["weight"], call["bias"], call["running_mean"]})),
        x(cast(b, input_of(call), dtype)),
        weight(parameter(b, call, "weight")),
        bias(parameter(b, call, "bias")),
        epsilon(call.real("eps", 1e-5)) {
    if (!is_float(dtype)) unsupported("it cannot normalize {}", name(dtype));
  }

  Value* parameter(Builder& b, const Call& call, std::string_view name) const {
    return call.has(name) ? cast(b, call.tensor(name), dtype) : nullptr;
  }

  DType result, dtype;
  Value* x;
  Value* weight;
  Value* bias;
  double epsilon;
};

int64_t first_normalized_axis(const Call& call) {
  const int64_t count = std::ssize(call.sizes("normalized_shape"));
  if (count == 0) fail("normalized_shape is empty");
  require_rank(input_of(call), count, INT64_MAX);
  return -count;
}

// The result with the mean and the reciprocal deviation, as the "native" operators give them.
Values with_statistics(Builder& b, Value* result, const Standardized& standard, DType dtype) {
  Value* reciprocal = b.op(Op::Reciprocal, {standard.deviation});
  return {result, cast(b, standard.mean, dtype), cast(b, reciprocal, dtype)};
}

Datum lower_layer_norm(Builder& b, const Call& call) {
  const Operands in(b, call);
  const int64_t axis = first_normalized_axis(call);
  Value* result = cast(b, layer_norm(b, in.x, axis, in.weight, in.bias, in.epsilon), in.result);
  if (!is_named(call, "native")) return result;
  return with_statistics(b, result, standardize(b, in.x, axes_from(axis, 0), in.epsilon), in.dtype);
}

Datum lower_rms_norm(Builder& b, const Call& call) {
  const Operands in(b, call);
  const int64_t axis = first_normalized_axis(call);
  const double eps = call.real("eps", epsilon(emit::working_type(in.result)));
  Value* result = cast(b, rms_norm(b, in.x, axis, in.weight, eps), in.result);
  if (!is_named(call, "fused")) return result;
  Value* x = to_working_type(b, in.x);
  Value* square = reduce(b, Op::ReduceMean, mul(b, x, x), axes_from(axis, 0), true);
  return Values{result, b.op(Op::Reciprocal, {b.op(Op::Sqrt, {shifted(b, square, eps)})})};
}

Datum lower_group_norm(Builder& b, const Call& call) {
  const Operands in(b, call);
  require_rank(in.x, 2, INT64_MAX);
  const bool native = is_named(call, "native");
  const int64_t groups = per_axis(call, native ? "group" : "num_groups", {0}, 1)[0];
  Value* result = cast(b, group_norm(b, in.x, groups, in.weight, in.bias, in.epsilon), in.result);
  if (!native) return result;
  const Expr each = floor_div(call.size("C"), groups) * call.size("HxW");
  Value* grouped = reshape(b, in.x, {call.size("N"), groups, each});
  Values results = with_statistics(b, result, standardize(b, grouped, {2}, in.epsilon), in.dtype);
  for (const size_t index : {1, 2}) results[index] = squeeze(b, results[index], {2});
  return results;
}

Value* by_running_statistics(Builder& b, const Call& call, const Operands& in) {
  const Shape channels = {in.x->dim(1)};
  Value* result = b.op(
      Op::BatchNormalization,
      {in.x, or_filled(b, in.weight, 1, in.dtype, channels),
       or_filled(b, in.bias, 0, in.dtype, channels), cast(b, call.tensor("running_mean"), in.dtype),
       cast(b, call.tensor("running_var"), in.dtype)},
      {{"epsilon", static_cast<float>(in.epsilon)}});
  return cast(b, result, in.result);
}

Value* with_affine(Builder& b, const Standardized& standard, const Operands& in) {
  const int64_t rank = in.x->rank();
  Value* result = scale_and_shift(b, standard.values, along_channels(b, in.weight, rank),
                                  along_channels(b, in.bias, rank));
  return cast(b, result, in.result);
}

// Appends the running statistics after this batch. Each instance counts alike, if they are apart.
void append_running_statistics(Builder& b, const Call& call, const Standardized& standard,
                               const Expr& count, Values& results) {
  const double momentum = call.real("momentum", 0.1);
  const auto append = [&](std::string_view name, const Array& observed) {
    Ints others = axes_from(0, observed.rank());
    std::erase(others, 1);
    const Array running(b, call.tensor(name));
    const Array kept = running.to(observed.dtype()) * (1 - momentum);
    const Array moved = kept + observed.reduce(Op::ReduceMean, others) * momentum;
    results.push_back(moved.to(running.dtype()).value());
  };
  append("running_mean", Array(b, standard.mean));
  append("running_var", Array(b, standard.variance) * count / (count - 1));
}

Expr plane_size(const Value* x) { return sym::product(std::span(x->shape()).subspan(2)); }

// The result, the batch's mean and reciprocal deviation, and, if there are running statistics,
// their new values. ONNX's own training mode would store the biased variance.
Values by_batch_statistics(Builder& b, const Call& call, const Operands& in) {
  Ints axes = axes_from(0, in.x->rank());
  std::erase(axes, 1);
  const Standardized standard = standardize(b, in.x, axes, in.epsilon);
  Values results = with_statistics(b, with_affine(b, standard, in), standard, in.dtype);
  for (const size_t index : {1, 2}) results[index] = squeeze(b, results[index], axes);
  if (call.has("running_mean")) {
    append_running_statistics(b, call, standard, in.x->dim(0) * plane_size(in.x), results);
  }
  return results;
}

Datum lower_batch_norm(Builder& b, const Call& call) {
  const Operands in(b, call);
  // PyTorch lets an empty tensor through, even one without channels.
  const bool empty = sym::product(in.x->shape()) == 0;
  if (empty && call.target().starts_with("aten.batch_norm")) return input_of(call);
  if (empty && is_named(call, "legit_functional")) {
    return Values{input_of(call), nullptr, nullptr, call.tensor("running_mean"),
                  call.tensor("running_var")};
  }
  require_rank(in.x, 2, INT64_MAX);
  const bool training = call.flag("training", is_named(call, "with_update"));
  const bool functional = is_named(call, "functional");
  if (training && call.has("running_mean") && !functional) {
    unsupported("it updates the running statistics in place. Export the model in eval mode");
  }
  Value* nothing = b.constant(Tensor::from_doubles(in.dtype, {0}, {}));
  Values results = training ? by_batch_statistics(b, call, in)
                            : Values{by_running_statistics(b, call, in), nothing, nothing,
                                     call.tensor("running_mean"), call.tensor("running_var")};
  if (call.target().starts_with("aten.batch_norm")) return results[0];
  if (!functional) results.resize(3);
  if (is_named(call, "_update") || is_named(call, "impl_index")) {
    // cuDNN's workspace.
    results.insert(results.begin() + 3, b.constant(Tensor::from_ints(DType::UInt8, {0}, {})));
  }
  Datum::List items(results.begin(), results.end());
  if (is_named(call, "impl_index")) items.emplace_back(Expr(0));
  return items;
}

Datum lower_instance_norm(Builder& b, const Call& call) {
  const Operands in(b, call);
  require_rank(in.x, 2, INT64_MAX);
  if (!call.flag("use_input_stats", true)) return by_running_statistics(b, call, in);
  const bool updates = call.has("running_mean");
  if (updates && !call.target().ends_with(".functional")) {
    unsupported("it updates the running statistics in place. Export the model in eval mode");
  }
  if (const auto channels = in.x->dim(1).constant(); channels > 0 && !updates) {
    return cast(b, group_norm(b, in.x, *channels, in.weight, in.bias, in.epsilon), in.result);
  }
  const Standardized standard = standardize(b, in.x, axes_from(2, in.x->rank()), in.epsilon);
  Values results = {with_affine(b, standard, in)};
  if (!updates) return results[0];
  append_running_statistics(b, call, standard, plane_size(in.x), results);
  return results;
}

}  // namespace

void register_normalizations(Registry& registry) {
  registry.add({"aten.layer_norm", "aten.native_layer_norm"}, lower_layer_norm);
  registry.add({"aten.rms_norm", "aten._fused_rms_norm"}, lower_rms_norm);
  registry.add({"aten.group_norm", "aten.native_group_norm"}, lower_group_norm);
  registry.add("aten.instance_norm", lower_instance_norm);
  registry.add(
      {"aten.batch_norm", "aten.native_batch_norm", "aten._native_batch_norm_legit",
       "aten._native_batch_norm_legit_functional", "aten._native_batch_norm_legit_no_training",
       "aten._batch_norm_no_update", "aten._batch_norm_with_update",
       "aten._batch_norm_with_update_functional", "aten._batch_norm_impl_index"},
      lower_batch_norm);
}

}  // namespace onnxsmith::aten
