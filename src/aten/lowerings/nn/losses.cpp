// Losses of single elements, and of distances.
#include "aten/lowerings/nn/losses.h"

#include <cmath>
#include <numbers>

#include "aten/lowerings/nn/common.h"
#include "aten/lowerings/nn/families.h"
#include "emit/activation.h"
#include "emit/floats.h"
#include "emit/transcendental.h"

namespace onnxsmith::aten {

Loss::Loss(Builder& b, const Call& call, math::Names promoting)
    : b_(b), call_(call), dtype_(math::common_type(call, promoting)) {}

Loss Loss::of_floats(Builder& b, const Call& call, math::Names promoting) {
  Loss loss(b, call, promoting);
  loss.dtype_ = floating(loss.dtype_);
  return loss;
}

Array Loss::operator[](std::string_view name) const {
  return math::input(b_, call_, name, emit::working_type(dtype_));
}

Array Loss::weighted(const Array& losses) const {
  return call_.has("weight") ? losses * (*this)["weight"] : losses;
}

Array Loss::reduced(const Array& losses) const {
  return reduced(losses, sym::product(losses.shape()));
}

Array Loss::reduced(const Array& losses, const emit::Operand& total) const {
  const int64_t reduction = call_.integer("reduction", kMean);
  if (reduction == kNone) return losses.to(dtype_);
  const Array sum = losses.sum(math::all_axes(losses));
  return (reduction == kMean ? sum / total : sum).to(dtype_);
}

namespace {

Array softplus(const Array& x) { return x.with(emit::softplus(x.builder(), x.value())); }
Array log(const Array& x) { return x.apply(Op::Log); }

Datum lower_mse_loss(Builder& b, const Call& call) {
  const Loss loss(b, call, {"self", "target"});
  const Array error = loss["self"] - loss["target"];
  return loss.reduced(error * error);
}

Datum lower_l1_loss(Builder& b, const Call& call) {
  const Loss loss(b, call, {"self", "target"});
  return loss.reduced(math::absolute(loss["self"] - loss["target"]));
}

// Huber's loss is `knee` times the smooth L1 loss.
Datum lower_smooth_loss(Builder& b, const Call& call) {
  const Loss loss(b, call, {"self", "target"});
  const bool huber = is_named(call, "huber");
  const double knee = call.real(huber ? "delta" : "beta", 1);
  const Array error = math::absolute(loss["self"] - loss["target"]);
  if (knee == 0) return loss.reduced(error);
  const Array parabola = error * error * (0.5 / knee);
  const Array smooth = where(error < knee, parabola, error - knee / 2);
  return loss.reduced(huber ? smooth * knee : smooth);
}

Datum lower_binary_cross_entropy(Builder& b, const Call& call) {
  constexpr double kLowestLogarithm = -100;
  const Loss loss(b, call, {"self"});
  const Array x = loss["self"];
  const Array target = loss["target"];
  const Array if_true = target * maximum(log(x), kLowestLogarithm);
  const Array if_false = maximum(log1p(-x), kLowestLogarithm);
  return loss.reduced(loss.weighted((target - 1) * if_false - if_true));
}

Datum lower_binary_cross_entropy_with_logits(Builder& b, const Call& call) {
  const Loss loss(b, call, {"target"});
  const Array x = loss["self"];
  const Array target = loss["target"];
  Array surprise = softplus(-x);
  if (call.has("pos_weight")) surprise = surprise * ((loss["pos_weight"] - 1) * target + 1);
  return loss.reduced(loss.weighted((1 - target) * x + surprise));
}

Datum lower_kl_div(Builder& b, const Call& call) {
  const Loss loss(b, call, {"self", "target"});
  const Array x = loss["self"];
  const Array target = loss["target"];
  const bool in_logarithms = call.flag("log_target", false);
  const Array logarithm = in_logarithms ? target : log(where(target.equals(0), 1, target));
  const Array difference = logarithm - x;
  return loss.reduced(difference * (in_logarithms ? target.apply(Op::Exp) : target));
}

Datum lower_poisson_nll_loss(Builder& b, const Call& call) {
  const Loss loss = Loss::of_floats(b, call, {"input", "target"});
  const Array x = loss["input"];
  const Array target = loss["target"];
  const bool in_logarithms = call.flag("log_input", true);
  const Array expected = target * (in_logarithms ? x : log(x + call.real("eps")));
  const Array losses = (in_logarithms ? x.apply(Op::Exp) : x) - expected;
  if (!call.flag("full", false)) return loss.reduced(losses);
  const Array leading = target * log(target) - target;
  const Array stirling = leading + log(target * (2 * std::numbers::pi)) / 2;
  return loss.reduced(losses + where(target <= 1, 0, stirling));
}

Datum lower_soft_margin_loss(Builder& b, const Call& call) {
  const Loss loss(b, call, {"self"});
  const Array x = -loss["self"];
  const Array exponent = x * loss["target"];
  // PyTorch takes the exponential as it is, and overflows with it.
  const Array overflows = exponent > std::log(highest(loss.dtype()));
  return loss.reduced(where(overflows, emit::kInfinite, softplus(exponent)));
}

Datum lower_hinge_embedding_loss(Builder& b, const Call& call) {
  const Loss loss(b, call, {"self"});
  const Array x = loss["self"];
  const Array target = math::input(b, call, "target");
  const Array apart = maximum(call.real("margin", 1) - x, 0);
  const Array if_unlike = where(target.differs(1), apart, 0);
  return loss.reduced(if_unlike + where(target.differs(-1), x, 0));
}

Datum lower_margin_ranking_loss(Builder& b, const Call& call) {
  const Loss loss = Loss::of_floats(b, call, {"input1", "input2", "target"});
  const Array lead = loss["input1"] - loss["input2"];
  return loss.reduced(maximum(call.real("margin", 0) - loss["target"] * lead, 0));
}

Datum lower_cosine_embedding_loss(Builder& b, const Call& call) {
  constexpr double kEpsilon = 1e-12;
  const Loss loss = Loss::of_floats(b, call, {"input1", "input2"});
  const Array x = loss["input1"];
  const Array y = loss["input2"];
  const Array target = math::input(b, call, "target");
  const Array x_square = (x * x).sum({-1}) + kEpsilon;
  const Array lengths = (x_square * ((y * y).sum({-1}) + kEpsilon)).apply(Op::Sqrt);
  const Array cosine = (x * y).sum({-1}) / lengths;
  const Array apart = maximum(cosine - call.real("margin", 0), 0);
  const Array if_unlike = where(target.equals(-1), apart, 0);
  const Array distance = 1 - cosine;
  return loss.reduced(where(target.equals(1), distance, if_unlike));
}

// Distances

Array floating_input(Builder& b, const Call& call, std::string_view name, DType dtype) {
  return math::input(b, call, name, emit::working_type(floating(dtype)));
}

Array distance(const Array& x, const Array& y, const Call& call) {
  const Array difference = x - y + call.real("eps", 1e-6);
  const Ints last = math::wrap_axes(difference, {-1});
  return math::vector_norm(difference, call.real("p", 2), last, call.flag("keepdim", false));
}

Datum lower_pairwise_distance(Builder& b, const Call& call) {
  const DType dtype = floating(math::common_type(call, {"x1", "x2"}));
  const Array x = floating_input(b, call, "x1", dtype);
  return distance(x, floating_input(b, call, "x2", dtype), call).to(dtype);
}

Datum lower_triplet_margin_loss(Builder& b, const Call& call) {
  const Loss loss = Loss::of_floats(b, call, {"anchor", "positive", "negative"});
  const Array anchor = loss["anchor"];
  const Array positive = loss["positive"];
  const Array negative = loss["negative"];
  Array apart = distance(anchor, negative, call);
  if (call.flag("swap", false)) apart = minimum(apart, distance(positive, negative, call));
  return loss.reduced(
      maximum(distance(anchor, positive, call) + call.real("margin", 1) - apart, 0));
}

Datum lower_cosine_similarity(Builder& b, const Call& call) {
  const DType dtype = math::common_type(call, {"x1", "x2"});
  const Array x = floating_input(b, call, "x1", dtype);
  const Array y = floating_input(b, call, "x2", dtype);
  const Array product = x * y;
  const Ints axes = math::wrap_axes(product, {call.integer("dim", 1)});
  const auto unit = [&](const Array& vectors) {
    // A vector's length counts the elements that broadcasting gives it.
    Shape shape(product.rank() - vectors.rank(), 1);
    shape.insert(shape.end(), vectors.shape().begin(), vectors.shape().end());
    for (const int64_t axis : axes) shape[axis] = product.dim(axis);
    const Array length = math::vector_norm(vectors.expand(shape), 2, axes, true);
    return vectors / maximum(length, call.real("eps", 1e-8));
  };
  const Array first = unit(x);
  return (first * unit(y)).sum(axes).to(dtype);
}

Array all_distances(const Array& x, const Array& y, double order) {
  const Array rows = x.precise().unsqueeze({-2});
  const Array differences = rows - y.precise().unsqueeze({-3});
  return math::vector_norm(differences, order, {differences.rank() - 1}, false).to(x.dtype());
}

// Needs no memory for all differences, at the price of cancellation. PyTorch chooses the same.
Array distances_by_product(const Array& x, const Array& y) {
  const Array columns = y.precise().swap_axes(-1, -2);
  const Array rows = x.precise();
  const Array from_rows = (rows * rows).sum({-1}, true);
  const Array crossed = from_rows - matmul(rows, columns) * 2;
  return maximum(crossed + (columns * columns).sum({-2}, true), 0).apply(Op::Sqrt).to(x.dtype());
}

Datum lower_cdist(Builder& b, const Call& call) {
  constexpr int64_t kMostRowsWithoutProduct = 25;
  const Array x = math::input(b, call, "x1");
  const Array y = math::input(b, call, "x2");
  const double order = call.real("p", 2);
  const int64_t mode = call.integer("compute_mode", is_named(call, "euclidean") ? 1 : 0);
  const bool large = sym::known_less(kMostRowsWithoutProduct, max(x.dim(-2), y.dim(-2)));
  if (order == 2 && (mode == 1 || (mode == 0 && large))) return distances_by_product(x, y);
  return all_distances(x, y, order);
}

Datum lower_pdist(Builder& b, const Call& call) {
  const Array x = math::input(b, call);
  require_rank(x.value(), 2, 2);
  const Array distances = all_distances(x, x, call.real("p", 2));
  const Array columns = distances.positions(1);
  const Array upper = (distances.positions(0) < columns).flatten();
  Value* picked = b.op(Op::Compress, {distances.flatten().value(), upper.value()}, {{"axis", 0}});
  picked->type.shape = {floor_div(x.dim(0) * (x.dim(0) - 1), 2)};
  return picked;
}

}  // namespace

void register_losses(Registry& registry) {
  registry.add("aten.mse_loss", lower_mse_loss);
  registry.add("aten.l1_loss", lower_l1_loss);
  registry.add({"aten.smooth_l1_loss", "aten.huber_loss"}, lower_smooth_loss);
  registry.add("aten.binary_cross_entropy", lower_binary_cross_entropy);
  registry.add("aten.binary_cross_entropy_with_logits", lower_binary_cross_entropy_with_logits);
  registry.add("aten.kl_div", lower_kl_div);
  registry.add("aten.poisson_nll_loss", lower_poisson_nll_loss);
  registry.add("aten.soft_margin_loss", lower_soft_margin_loss);
  registry.add("aten.hinge_embedding_loss", lower_hinge_embedding_loss);
  registry.add("aten.margin_ranking_loss", lower_margin_ranking_loss);
  registry.add("aten.cosine_embedding_loss", lower_cosine_embedding_loss);
  registry.add("aten.triplet_margin_loss", lower_triplet_margin_loss);
  registry.add("aten.pairwise_distance", lower_pairwise_distance);
  registry.add("aten.cosine_similarity", lower_cosine_similarity);
  registry.add({"aten.cdist", "aten._cdist_forward", "aten._euclidean_dist"}, lower_cdist);
  registry.add({"aten.pdist", "aten._pdist_forward"}, lower_pdist);
}

}  // namespace onnxsmith::aten
