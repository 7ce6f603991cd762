#include "emit/sorting.h"

#include "ops/schema.h"
#include "ops/views.h"

namespace onnxsmith::emit {

Ranked top_k(const Array& x, int64_t axis, const Expr& count, bool largest) {
  Builder& b = x.builder();
  axis = ops::normalize_axis(axis, x.rank());
  if (count == 0) {
    const Array none = x.slice(axis, 0, 0);
    return {none, full(b, none.shape(), 0, DType::Int64)};
  }
  if (largest || ops::has_attribute(Op::TopK, b.opset(), "largest")) {
    Attributes attributes = {{"axis", axis}};
    if (!largest) attributes.set("largest", int64_t{0});
    const Values results = b.op(Op::TopK, {x.value(), b.vector({&count, 1})}, attributes, 2);
    return {x.with(results[0]), x.with(results[1])};
  }
  // Opset 10 only sorts downwards. Negating would put NaN at the wrong end, so this mirrors.
  const Expr& length = x.dim(axis);
  const Ranked mirrored = top_k(x.flip(axis), axis, length, true);
  const auto first = [&](const Array& all) { return all.flip(axis).slice(axis, 0, count); };
  return {first(mirrored.values), (length - 1) - first(mirrored.indices)};
}

}  // namespace onnxsmith::emit
