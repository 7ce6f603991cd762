#include <string>

#include "aten/lowerings/nn/common.h"
#include "aten/lowerings/nn/families.h"
#include "aten/promotion.h"
#include "base/error.h"
#include "emit/layout.h"

namespace onnxsmith::aten {
namespace {

struct Widths {
  Shape begin, end;
};

// PyTorch lists pairs, from the last axis backwards.
Widths widths_of(const Call& call, const Value* x) {
  const Shape pairs = call.sizes(call.has("pad") ? "pad" : "padding");
  const size_t rank = x->shape().size();
  if (pairs.size() % 2 != 0 || pairs.size() > 2 * rank) {
    fail("{} widths cannot pad a tensor of rank {}", pairs.size(), rank);
  }
  Widths widths = {Shape(rank, 0), Shape(rank, 0)};
  for (size_t pair = 0; pair < pairs.size() / 2; ++pair) {
    widths.begin[rank - 1 - pair] = pairs[2 * pair];
    widths.end[rank - 1 - pair] = pairs[2 * pair + 1];
  }
  return widths;
}

Value* grow(Builder& b, Value* x, Widths widths, std::string_view mode, Value* value = nullptr) {
  for (Expr& width : widths.begin) width = max(width, 0);
  for (Expr& width : widths.end) width = max(width, 0);
  return pad(b, x, widths.begin, widths.end, mode, value);
}

Value* crop(Builder& b, Value* x, const Widths& widths) {
  std::vector<ops::SliceRange> ranges;
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    const Expr start = max(-widths.begin[axis], 0);
    const Expr cut = min(widths.end[axis], 0);
    if (start == 0 && cut == 0) continue;
    const Expr end = sym::known_less(cut, 0) ? cut : x->dim(axis) + cut;
    ranges.push_back({.axis = axis, .start = start, .end = end});
  }
  return slice(b, x, ranges);
}

// Negative widths become a Slice, which every runtime has, and in PyTorch's order: a reflection
// reads what is cropped, and a circular padding does not.
Value* padded(Builder& b, const Call& call, std::string_view mode) {
  Value* x = call.tensor("self");
  const Widths widths = widths_of(call, x);
  if (mode == "circular") return grow(b, crop(b, x, widths), widths, "wrap");
  if (mode == "reflect") return crop(b, grow(b, x, widths, "reflect"), widths);
  if (mode == "replicate") return crop(b, grow(b, x, widths, "edge"), widths);
  if (mode != "constant") fail("there is no padding mode {}", quote(mode));
  const bool with_zero = !call.has("value") || call["value"].number() == 0;
  Value* value = with_zero ? nullptr : to_tensor(b, call["value"], x->dtype());
  return crop(b, grow(b, x, widths, mode, value), widths);
}

Datum lower_pad(Builder& b, const Call& call) {
  return padded(b, call, call.text("mode", "constant"));
}
Datum lower_reflection_pad(Builder& b, const Call& call) { return padded(b, call, "reflect"); }
Datum lower_replication_pad(Builder& b, const Call& call) { return padded(b, call, "replicate"); }
Datum lower_circular_pad(Builder& b, const Call& call) { return padded(b, call, "circular"); }

}  // namespace

void register_padding(Registry& registry) {
  registry.add({"aten.pad", "aten.constant_pad_nd"}, lower_pad);
  registry.add({"aten.reflection_pad1d", "aten.reflection_pad2d", "aten.reflection_pad3d"},
               lower_reflection_pad);
  registry.add({"aten.replication_pad1d", "aten.replication_pad2d", "aten.replication_pad3d"},
               lower_replication_pad);
  registry.add("aten._pad_circular", lower_circular_pad);
}

}  // namespace onnxsmith::aten
