// Losses whose targets are classes.
#include "aten/lowerings/nn/common.h"
#include "aten/lowerings/nn/families.h"
#include "aten/lowerings/nn/losses.h"
#include "emit/floats.h"
#include "emit/indexing.h"
#include "emit/layout.h"
#include "emit/recurrence.h"
#include "emit/scan.h"

namespace onnxsmith::aten {
namespace {

using emit::kInfinite;

Array take_one(const Array& x, int64_t axis, const Array& index) {
  return gather_elements(x, axis, index.unsqueeze({axis})).squeeze({axis});
}

int64_t class_axis(const Array& scores) { return scores.rank() > 1 ? 1 : 0; }

Array weighted_by_class(const Loss& loss, const Call& call, const Array& scores) {
  if (!call.has("weight")) return scores;
  return scores * loss["weight"].along(class_axis(scores), scores.rank());
}

struct Likelihood {
  Array losses;
  Array total_weight;
};

Likelihood negative_log_likelihood(const Loss& loss, const Call& call, const Array& scores) {
  const int64_t axis = class_axis(scores);
  Array target = math::input(scores.builder(), call, "target", DType::Int64);
  if (scores.rank() == 1) target = target.reshape({});
  const Array ignored = target.equals(call.size("ignore_index", -100));
  const Array index = where(ignored, 0, target);
  const Array weights =
      where(ignored, 0, call.has("weight") ? loss["weight"].gather(0, index) : scores.like(1));
  Array losses = -take_one(scores, axis, index);
  if (call.has("weight")) losses = losses * weights;
  if (const double smoothing = call.real("label_smoothing", 0); smoothing != 0) {
    const Array uniform = weighted_by_class(loss, call, scores).sum({axis}) / scores.dim(axis);
    losses = losses * (1 - smoothing);
    losses = losses - uniform * smoothing;
  }
  return {where(ignored, 0, losses), weights.sum(math::all_axes(weights))};
}

Datum lower_nll_loss(Builder& b, const Call& call) {
  const Loss loss(b, call, {"self"});
  const Array scores = loss["self"];
  const auto [losses, total] = negative_log_likelihood(loss, call, scores);
  const Array result = loss.reduced(losses, total);
  if (!is_named(call, "forward")) return result;
  const bool has_total = call.integer("reduction") != Loss::kNone || scores.rank() == 1;
  return Values{result.value(), (has_total ? total : total.like(0)).to(loss.dtype()).value()};
}

Datum lower_cross_entropy(Builder& b, const Call& call) {
  const bool of_probabilities = is_float(call.tensor("target")->dtype());
  const Loss loss(b, call, {"self", "target"});
  const Array logits = loss["self"];
  const int64_t axis = class_axis(logits);
  const Array scores = logits.with(softmax(b, Op::LogSoftmax, logits.value(), axis));
  if (!of_probabilities) {
    const auto [losses, total] = negative_log_likelihood(loss, call, scores);
    return loss.reduced(losses, total);
  }
  Array target = loss["target"];
  if (const double smoothing = call.real("label_smoothing", 0); smoothing != 0) {
    const Array floor = target.like(smoothing) / logits.dim(axis);
    target = target * (1 - smoothing) + floor;
  }
  return loss.reduced(-weighted_by_class(loss, call, scores * target).sum({axis}));
}

// The chunks only bound the memory, and the other results are gradients.
Datum lower_linear_cross_entropy(Builder& b, const Call& call) {
  const std::string reduction = call.text("reduction", "none");
  std::vector<NamedDatum> arguments = {
      {"self", linear(b, call.tensor("input"), call.tensor("linear_weight"),
                      call.optional_tensor("linear_bias"))},
      {"reduction", Expr(reduction == "none"   ? Loss::kNone
                         : reduction == "mean" ? Loss::kMean
                                               : Loss::kSum)}};
  for (const std::string_view name : {"target", "weight", "ignore_index", "label_smoothing"}) {
    arguments.push_back({name, call[name]});
  }
  Datum loss = lower_cross_entropy(b, Call(call.target(), std::move(arguments)));
  if (is_named(call, "no_reduction")) return loss;
  return Values{loss.tensor(), nullptr, nullptr, nullptr};
}

Array as_rows(const Array& x) {
  require_rank(x.value(), 0, 2);
  return x.rank() == 2 ? x : x.reshape({1, sym::product(x.shape())});
}

Datum lower_multi_margin_loss(Builder& b, const Call& call) {
  const Loss loss(b, call, {"self"});
  const Array x = as_rows(loss["self"]);
  const Array given = math::input(b, call, "target");
  const Array target = given.reshape({x.dim(0), 1});
  Array hinge = maximum(call.real("margin", 1) - gather_elements(x, 1, target) + x, 0);
  if (call.real("p", 1) == 2) hinge = hinge * hinge;
  if (call.has("weight")) hinge = hinge * loss["weight"].flatten().gather(0, target);
  const Array losses = where(x.positions(1).equals(target), 0, hinge).sum({1}) / x.dim(1);
  return loss.reduced(given.rank() == 0 ? losses.reshape({}) : losses);
}

// A row lists its classes up to the first negative entry.
Datum lower_multilabel_margin_loss(Builder& b, const Call& call) {
  const Loss loss(b, call, {"self"});
  const Array x = as_rows(loss["self"]);
  const Array given = math::input(b, call, "target");
  const Array target = as_rows(given);
  const Array listed = cumulative_sum((target < 0).to(DType::Int64), 1) < 1;
  const Array classes = x.positions(1);
  const Array matches = where(listed, target, -1).unsqueeze({2}).equals(classes);
  const Array is_target = math::any(matches, {1}, true);
  const Array behind = 1 - gather_elements(x, 1, where(listed, target, 0)).unsqueeze({2});
  const Array hinge = maximum(behind + x.unsqueeze({1}), 0);
  const Array is_other = !is_target;
  const Array losses = where(listed.unsqueeze({2}) & is_other, hinge, 0).sum({1, 2}) / x.dim(1);
  const Array result = loss.reduced(given.rank() < 2 ? losses.reshape({}) : losses);
  if (!is_named(call, "forward")) return result;
  return Values{result.value(), is_target.reshape(given.shape()).to(loss.dtype()).value()};
}

Array lengths_of(Builder& b, const Call& call, std::string_view name) {
  if (call[name].tensor() == nullptr) return {b, b.vector(call.sizes(name))};
  return math::input(b, call, name, DType::Int64).flatten();
}

// Each sequence's labels with a blank before, between and after them: [batch, 2 * longest + 1].
Array labels_with_blanks(const Array& targets, const Array& lengths, int64_t blank) {
  Builder& b = targets.builder();
  const Expr longest = as_integer(lengths.reduce(Op::ReduceMax, {0}));
  const Array starts = targets.rank() == 2 ? lengths.positions(0) * targets.dim(1)
                                           : cumulative_sum(lengths, 0) - lengths;
  const Array places = lengths.with(iota(b, 2 * longest + 1));
  const Array label = places / 2;
  const Array is_odd = (places % 2).equals(1);
  const Array is_label = is_odd & (label < lengths.unsqueeze({1}));
  const Array all = targets.flatten().append(full(b, {1}, blank, DType::Int64), 0);
  const Array slots = starts.unsqueeze({1}) + label;
  return all.gather(0, where(is_label, slots, all.dim(0) - 1));
}

Array moved_right(const Array& x, int64_t by, double filler) {
  Builder& b = x.builder();
  return x.with(pad(b, x.value(), {0, by}, {0, 0}, "constant", x.like(filler).value()))
      .slice(1, 0, -by);
}

// The forward algorithm, on logarithms.
Datum lower_ctc_loss(Builder& b, const Call& call) {
  const Loss loss(b, call, {"log_probs"});
  const Array given = loss["log_probs"];
  require_rank(given.value(), 2, 3);
  const Array scores = given.rank() == 2 ? given.unsqueeze({1}) : given;
  const Array frames = lengths_of(b, call, "input_lengths");
  const Array lengths = lengths_of(b, call, "target_lengths");
  const Array targets = math::input(b, call, "targets", DType::Int64);
  const Array labels = labels_with_blanks(targets, lengths, call.integer("blank", 0));
  const Array may_skip = labels.differs(moved_right(labels, 2, -1));
  const Array emitted =
      gather_elements(scores, 2, labels.expand({scores.dim(0), labels.dim(0), labels.dim(1)}));
  const Array running = scores.positions(0) < frames.unsqueeze({1});
  const Array start =
      where(labels.positions(1) < 1, scores.like(0), -kInfinite).expand(labels.shape());

  const auto advance = [&](Builder& inner, const Values& states, const Values& slices) {
    const Array paths(inner, states[0]);
    const Array skipping =
        where(Array(inner, may_skip.value()), moved_right(paths, 2, -kInfinite), -kInfinite);
    const Array arriving =
        math::log_add_exp(math::log_add_exp(paths, moved_right(paths, 1, -kInfinite)), skipping);
    return Values{
        where(Array(inner, slices[1]), arriving + Array(inner, slices[0]), paths).value()};
  };
  const Array paths(b, recur(b, {start.value()}, {emitted.value(), running.value()}, false, advance)
                           .final_states[0]);
  const Array ending = math::log_add_exp(paths, moved_right(paths, 1, -kInfinite));
  Array losses = -take_one(ending, 1, lengths * 2);
  if (call.flag("zero_infinity", false)) losses = where(losses.equals(kInfinite), 0, losses);
  if (call.integer("reduction", Loss::kMean) == Loss::kMean)
    losses = losses / maximum(lengths.to(losses.dtype()), 1);
  return loss.reduced(given.rank() == 2 ? losses.squeeze({0}) : losses);
}

}  // namespace

void register_class_losses(Registry& registry) {
  registry.add({"aten.nll_loss", "aten.nll_loss2d", "aten.nll_loss_nd", "aten.nll_loss_forward",
                "aten.nll_loss2d_forward"},
               lower_nll_loss);
  registry.add("aten.cross_entropy_loss", lower_cross_entropy);
  registry.add({"torch_nn._linear_cross_entropy_batch_chunked",
                "torch_nn._linear_cross_entropy_batch_chunked_no_reduction"},
               lower_linear_cross_entropy);
  registry.add("aten.multi_margin_loss", lower_multi_margin_loss);
  registry.add({"aten.multilabel_margin_loss", "aten.multilabel_margin_loss_forward"},
               lower_multilabel_margin_loss);
  registry.add("aten.ctc_loss", lower_ctc_loss);
}

}  // namespace onnxsmith::aten
