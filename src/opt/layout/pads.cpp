// Rules for Pad.
#include "opt/layout/pads.h"

#include <algorithm>
#include <cmath>

#include "opt/layout/trial.h"

namespace onnxsmith::opt::layout {
namespace {

template <typename Test>
bool all_widths(const ops::Pad& pad, Test test) {
  return std::all_of(pad.begin.begin(), pad.begin.end(), test) &&
         std::all_of(pad.end.begin(), pad.end.end(), test);
}

bool pads_nothing(const ops::Pad& pad) {
  return all_widths(pad, [](const Expr& width) { return width == 0; });
}

Outcome remove_noop_pad(Builder& /*b*/, Node& node) {
  const auto pad = is_shaped(node) ? ops::as_pad(node) : std::nullopt;
  return pad && pads_nothing(*pad) ? replace(node, node.input(0)) : no_match();
}

bool fill_alike(const Node& a, const ops::Pad& first, const Node& b, const ops::Pad& second) {
  if (first.mode != "constant" || second.mode != "constant") return false;
  if (a.input(2) != nullptr && a.input(2) == b.input(2)) return true;
  // Large int64 values that differ may round to one double.
  constexpr double kLargestExact = 1LL << 53;
  return first.value && first.value == second.value &&
         std::signbit(*first.value) == std::signbit(*second.value) &&
         (is_float(a.output()->dtype()) || std::abs(*first.value) < kLargestExact);
}

Outcome merge_pads(Builder& b, Node& node) {
  const Node* inner = is_shaped(node) ? shaped_producer(node.input(0), Op::Pad) : nullptr;
  if (inner == nullptr) return no_match();
  const auto first = ops::as_pad(*inner);
  auto both = ops::as_pad(node);
  if (!first || !both) return no_match();
  if (!fill_alike(*inner, *first, node, *both)) return refuse("the Pads do not fill alike");
  const auto widens = [](const Expr& width) { return sym::known_at_most(0, width); };
  if (!all_widths(*first, widens) || !all_widths(*both, widens)) return refuse("a Pad may crop");

  for (size_t axis = 0; axis < both->begin.size(); ++axis) {
    both->begin[axis] = both->begin[axis] + first->begin[axis];
    both->end[axis] = both->end[axis] + first->end[axis];
  }
  const Trial trial(b);
  return trial.unless_dearer(replace(node, pad_like(b, node, *both, inner->input(0))));
}

}  // namespace

Value* pad_like(Builder& b, const Node& node, const ops::Pad& pad, Value* x) {
  // The builder's spelling wraps around only once, and before it crops. ONNX's Pad does neither.
  if (pad.mode == "wrap") {
    if (pads_nothing(pad)) return x;
    Shape widths = pad.begin;
    widths.insert(widths.end(), pad.end.begin(), pad.end.end());
    return b.op(Op::Pad, {x, b.vector(widths)}, node.attributes);
  }
  Value* fill = node.input(2);
  if (node.attributes.has("value")) fill = b.scalar_like(x, *pad.value);
  return emit::pad(b, x, pad.begin, pad.end, pad.mode, fill);
}

void add_pad_rules(Rules& rules) {
  rules.push_back(
      {"remove_noop_pad", "Pad(x) by nothing -> x", Exactness::Exact, {Op::Pad}, remove_noop_pad});
  rules.push_back({"merge_pads",
                   "Pad(Pad(x)) with one value -> Pad(x)",
                   Exactness::Exact,
                   {Op::Pad},
                   merge_pads});
}

}  // namespace onnxsmith::opt::layout
