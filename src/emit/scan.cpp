#include "emit/scan.h"

#include "ops/schema.h"
#include "ops/views.h"

namespace onnxsmith::emit {
namespace {

template <Op kCombine, Op kReduce>
constexpr Fold kFold = {
    .combine = [](const Array& x, const Array& y) { return Array::binary(kCombine, x, y); },
    .reduce = [](const Array& x, int64_t axis) { return x.reduce(kReduce, {axis}); }};

Array cumulative(Op op, const Array& x, int64_t axis, Fold fold, double identity) {
  Builder& b = x.builder();
  if (!ops::exists(op, b.opset())) return scan(x, axis, fold, identity);
  return x.with(b.op(op, {x.value(), b.integer(ops::normalize_axis(axis, x.rank()))}));
}

}  // namespace

Array scan(const Array& x, int64_t axis, Fold fold, const Operand& identity) {
  axis = ops::normalize_axis(axis, x.rank());
  Array totals = x.precise();
  if (const auto length = x.dim(axis).constant()) {
    for (int64_t done = 1; done < *length; done += std::min(done, *length - done)) {
      const Array earlier = totals.slice(axis, 0, *length - done);
      const Array combined = fold.combine(earlier, totals.slice(axis, done, *length));
      totals = totals.slice(axis, 0, done).append(combined, axis);
    }
    return totals.to(x.dtype());
  }
  const Array rows = totals.unsqueeze({axis});
  const Array columns = rows.positions(axis + 1);
  const Array ahead = columns > columns.unsqueeze({1});
  return fold.reduce(where(ahead, identity, rows), axis + 1).to(x.dtype());
}

Array cumulative_sum(const Array& x, int64_t axis) {
  return cumulative(Op::CumSum, x, axis, kFold<Op::Add, Op::ReduceSum>, 0);
}

Array cumulative_product(const Array& x, int64_t axis) {
  return cumulative(Op::CumProd, x, axis, kFold<Op::Mul, Op::ReduceProd>, 1);
}

}  // namespace onnxsmith::emit
