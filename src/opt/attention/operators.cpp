// Attention that is one node already.
#include <cmath>

#include "emit/floats.h"
#include "ops/arguments.h"
#include "ops/composites.h"
#include "opt/attention/formula.h"
#include "opt/attention/window.h"
#include "opt/layout/families.h"

namespace onnxsmith::opt::attention {
namespace {

/// [batch, length, heads * size] as [batch, heads, length, size].
std::optional<View> with_heads_split(const View& view, int64_t heads) {
  const Shape shape = view.shape();
  const auto size = shape.size() == 3 ? sym::exact_div(shape[2], heads) : std::nullopt;
  const auto split = size ? view.reshaped({shape[0], shape[1], heads, *size}) : std::nullopt;
  return split ? std::optional(split->transposed(kByToken)) : std::nullopt;
}

/// Repeats each head for the query heads that share it.
View with_all_heads(View view, const Shape& scores) {
  if (view.axes.size() < 3 || scores.size() < 3) return view;
  Axis& heads = view.axes[view.axes.size() - 3];
  if (const auto group = sym::exact_div(scores[scores.size() - 3], size_of(heads))) {
    heads.push_back({*group, 0});
    heads = joined(heads);
  }
  return view;
}

bool does_more_than_attend(const Node& node) {
  for (const ir::Attribute& attribute : node.attributes) {
    const std::string& name = attribute.name;
    if (name == "is_causal" || name == "scale" || name.ends_with("num_heads")) continue;
    if (attribute.value != ir::AttributeValue(int64_t{0}) &&
        attribute.value != ir::AttributeValue(0.0F)) {
      return true;
    }
  }
  for (size_t i = ops::kAttentionMaskInput + 1; i < node.inputs().size(); ++i) {
    if (node.input(i) != nullptr) return true;
  }
  return node.outputs().size() > 1;
}

std::optional<double> scale_of(const Node& node, const Expr& head_size) {
  if (node.attributes.has("scale")) return node.attributes.real("scale", 1);
  if (const Value* scale = node.input(ops::kAttentionScaleInput))
    return ops::constant_scalar(scale);
  const auto size = head_size.constant();
  return size ? std::optional(1 / std::sqrt(*size)) : std::nullopt;
}

}  // namespace

FoundFormula operator_formula(Node& root) {
  const bool is_standard = root.is(Op::Attention);
  for (const Value* value : {root.input(0), root.input(1), root.input(2), root.output()}) {
    if (!layout::has_shape(value) || value->rank() < 2) return {};
  }
  if (has_window(root)) return {.refusal = "the operator has a window"};
  if (is_standard && does_more_than_attend(root)) {
    return {.refusal = "the operator has a cache, a cap or further outputs"};
  }
  const auto by_head = [&](const View& view, size_t input) -> std::optional<View> {
    if (!is_standard || view.axes.size() == 4) return view;
    return with_heads_split(view,
                            root.attributes.integer(input ? "kv_num_heads" : "q_num_heads", 0));
  };
  const auto result = by_head(View::of(root.output()), 0);
  const auto query = by_head(View::of(root.input(0)), 0);
  if (!result || !query) return {};

  Formula formula = {
      .scores = result->shape(),
      .causal = root.attributes.integer(is_standard ? "is_causal" : "causal", 0) != 0,
      .zeroes_dead_rows = true,
      .result_shape = result->shape(),
      .result_order = ops::all_axes(std::ssize(result->axes)),
      .scoring = &root};
  formula.scores.back() = root.input(1)->dim(-2);
  if (is_standard && root.output()->rank() == 3) formula.result_order = kByToken;
  const auto scale = scale_of(root, query->shape().back());
  if (!scale) return {.refusal = "the scale is not constant"};
  formula.scale = *scale;

  const auto operand = [&](size_t input, Through through) {
    return arranged(root.input(input), through, [&](const View& view) {
      const auto split = by_head(view, input);
      return split ? stacked_like(with_all_heads(*split, formula.scores), formula.scores) : split;
    });
  };
  formula.query = operand(0, Through::LayoutAndScales);
  formula.key = operand(1, Through::LayoutAndScales);
  formula.value = operand(2, Through::Layout);
  if (Value* mask = root.input(ops::kAttentionMaskInput)) {
    const Term term = {mask, formula.scores};
    formula.steps.push_back(mask->dtype() == DType::Bool
                                ? ScoreStep{Mask::Kind::FillWhereFalse, term, -emit::kInfinite}
                                : ScoreStep{Mask::Kind::Add, term});
  }
  return {formula};
}

}  // namespace onnxsmith::opt::attention
