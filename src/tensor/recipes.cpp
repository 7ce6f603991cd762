#include "tensor/recipes.h"

#include <utility>

#include "base/error.h"
#include "tensor/recipe.h"

namespace onnxsmith::tensor {
namespace {

Tensor evaluated(const Tensor& x) { return make_stored(x.dtype(), x.dims(), x.bytes()); }

/// Evaluates what is cheaper to hold than to describe, and what is so tangled that reading it
/// would exhaust the stack or take exponential time.
Tensor settled(Tensor x) {
  constexpr int64_t kFewElements = 256;
  constexpr int64_t kDeepest = 48;
  constexpr int64_t kMostSteps = 4096;
  const Recipe& recipe = *x.recipe();
  const bool keep =
      recipe.size > kFewElements && recipe.depth <= kDeepest && recipe.steps <= kMostSteps;
  if (keep || x.stored()) return x;
  return evaluated(x);
}

Picks whole(const Ints& dims) {
  Picks picks;
  for (const int64_t dim : dims) picks.push_back({std::ssize(picks), dim});
  return picks;
}

void check_rearrangeable(const Tensor& x) {
  if (!can_rearrange(x.dtype())) fail("the elements of {} cannot be rearranged", to_string(x));
}

void check_axis(const Tensor& x, int64_t axis) {
  if (axis < 0 || axis >= x.rank()) fail("{} has no axis {}", to_string(x), axis);
}

Ints with_rank(Ints dims, size_t rank) {
  dims.insert(dims.begin(), rank - dims.size(), 1);
  return dims;
}

Tensor combine(Arithmetic operation, const Tensor& a, const Tensor& b) {
  const DType dtype = a.dtype();
  if (dtype != b.dtype() || !is_float(dtype) || !is_arithmetic(dtype)) {
    fail("arithmetic needs two floats of one type, not {} and {}", to_string(a), to_string(b));
  }
  // float32 has more than twice the bits of these, so rounding twice changes nothing.
  if (bits(dtype) == 16) {
    return cast(combine(operation, cast(a, DType::Float32), cast(b, DType::Float32)), dtype);
  }
  const size_t rank = std::max(a.rank(), b.rank());
  Ints dims = with_rank(a.dims(), rank);
  const Ints other = with_rank(b.dims(), rank);
  for (size_t i = 0; i < rank; ++i) {
    if (dims[i] == 1) dims[i] = other[i];
  }
  return settled(make_combined(operation, expand(a, dims), expand(b, dims)));
}

}  // namespace

Ints picked_dims(const Picks& picks) {
  Ints dims;
  for (const Pick& pick : picks) dims.push_back(pick.count);
  return dims;
}

Tensor pick(const Tensor& x, const Picks& picks) {
  Ints dims = picked_dims(picks);
  const int64_t size = element_count(dims);
  if (size == 0) return make_stored(x.dtype(), std::move(dims), {});
  // A small operand that is broadcast is computed once, not once for each copy.
  if (size > x.size() && x.recipe()->steps > 1 && std::cmp_less_equal(x.byte_size(), kBlockBytes)) {
    return pick(evaluated(x), picks);
  }
  const auto pushed = x.recipe()->picked(picks);
  return settled(pushed ? *pushed : make_gathered(x, picks));
}

bool can_rearrange(DType dtype) { return bits(dtype) >= 8; }

Tensor reshape(const Tensor& x, Ints dims) {
  if (element_count(dims) != x.size()) {
    fail("{} cannot be reshaped to {}", to_string(x), to_string(dims));
  }
  return dims == x.dims() ? x : x.recipe()->reshaped(std::move(dims));
}

Tensor permute(const Tensor& x, const Ints& order) {
  check_rearrangeable(x);
  Ints sorted = order;
  std::sort(sorted.begin(), sorted.end());
  bool valid = std::ssize(order) == x.rank();
  for (int64_t i = 0; valid && i < x.rank(); ++i) valid = sorted[i] == i;
  if (!valid) fail("{} is no order of the axes of {}", to_string(order), to_string(x));
  if (sorted == order) return x;

  Picks picks;
  for (const int64_t axis : order) picks.push_back({axis, x.dims()[axis]});
  return pick(x, picks);
}

Tensor slice(const Tensor& x, int64_t axis, int64_t start, int64_t count, int64_t step) {
  check_rearrangeable(x);
  check_axis(x, axis);
  const int64_t dim = x.dims()[axis];
  const auto inside = [dim](int64_t index) { return index >= 0 && index < dim; };
  int64_t last = 0;
  if (count < 0 || step == 0 ||
      (count > 0 && (!inside(start) || __builtin_mul_overflow(count - 1, step, &last) ||
                     __builtin_add_overflow(last, start, &last) || !inside(last)))) {
    fail("{} elements from {} in steps of {} lie outside axis {} of {}", count, start, step, axis,
         to_string(x));
  }
  if (count == dim && step == 1) return x;

  Picks picks = whole(x.dims());
  picks[axis] = {axis, count, start, count == 1 ? 1 : step};
  return pick(x, picks);
}

Tensor expand(const Tensor& x, const Ints& dims) {
  if (dims == x.dims()) return x;
  check_rearrangeable(x);
  bool valid = std::ssize(dims) >= x.rank();
  const Ints own = valid ? with_rank(x.dims(), dims.size()) : Ints();
  Picks picks = whole(own);
  for (size_t i = 0; valid && i < dims.size(); ++i) {
    if (own[i] == dims[i]) continue;
    valid = own[i] == 1;
    picks[i].count = dims[i];
    picks[i].step = 0;
  }
  if (!valid) fail("{} cannot be broadcast to {}", to_string(x), to_string(dims));
  return pick(reshape(x, own), picks);
}

Tensor concat(std::span<const Tensor> parts, int64_t axis) {
  if (parts.empty()) fail("there is nothing to concatenate");
  const Tensor& first = parts.front();
  check_rearrangeable(first);
  check_axis(first, axis);
  Ints dims = first.dims();
  int64_t total = 0;
  std::vector<Tensor> filled;
  for (const Tensor& part : parts) {
    if (part.rank() == first.rank()) dims[axis] = part.dims()[axis];
    if (part.dtype() != first.dtype() || part.dims() != dims ||
        __builtin_add_overflow(total, dims[axis], &total)) {
      fail("{} and {} cannot be concatenated along axis {}", to_string(first), to_string(part),
           axis);
    }
    if (part.size() > 0) filled.push_back(part);
  }
  dims[axis] = total;
  if (filled.empty()) return make_stored(first.dtype(), std::move(dims), {});
  if (filled.size() == 1) return filled.front();
  const int64_t rows = element_count(std::span(dims).first(axis));
  return settled(make_joined(std::move(dims), rows, std::move(filled)));
}

Tensor cast(const Tensor& x, DType to) {
  if (to == x.dtype()) return x;
  if (!is_arithmetic(x.dtype()) || !is_arithmetic(to)) {
    fail("{} cannot be cast to {}", to_string(x), name(to));
  }
  return settled(make_cast(x, to));
}

Tensor add(const Tensor& a, const Tensor& b) { return combine(Arithmetic::Add, a, b); }
Tensor subtract(const Tensor& a, const Tensor& b) { return combine(Arithmetic::Subtract, a, b); }
Tensor multiply(const Tensor& a, const Tensor& b) { return combine(Arithmetic::Multiply, a, b); }
Tensor divide(const Tensor& a, const Tensor& b) { return combine(Arithmetic::Divide, a, b); }

}  // namespace onnxsmith::tensor
