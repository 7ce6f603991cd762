// Writing along one axis: element by element (`scatter*`) or slice by slice (`index_*`).
#include <limits>
#include <string>

#include "aten/lowerings/layout/common.h"

namespace onnxsmith::aten::layout {
namespace {

using emit::Combine;

/// Where a call writes. Scalars have become vectors.
struct Targets {
  Array (*scatter)(const Array&, int64_t, const Array&, const Array&, Combine);
  int64_t axis = 0;
  Array indices;

  Array write(const Array& x, const Array& updates, Combine combine) const {
    return scatter(x, axis, indices, updates, combine);
  }
};

Array filled_like(const Array& x, double number, DType dtype) {
  return emit::full(x.builder(), x.shape(), number, dtype);
}

Array scatter_extremum(const Targets& targets, Array x, const Array& updates, bool with_old,
                       Combine combine) {
  // Any one of the updates will do in place of the old element.
  if (!with_old) x = targets.write(x, updates, Combine::Replace);
  const Array result = targets.write(x, updates, combine);
  if (!is_float(x.dtype())) return result;
  const Array saw_nan = targets.write(x.is_nan(), updates.is_nan(), Combine::Add);
  return where(saw_nan, std::numeric_limits<double>::quiet_NaN(), result);
}

Array scatter_total(const Targets& targets, Array x, const Array& updates, bool with_old,
                    Combine combine) {
  if (!with_old) {
    const double neutral = combine == Combine::Mul ? 1 : 0;
    x = targets.write(x, filled_like(updates, neutral, x.dtype()), Combine::Replace);
  }
  return targets.write(x, updates, combine);
}

Array scatter_mean(const Targets& targets, const Array& x, const Array& updates, bool with_old) {
  const Array sum = scatter_total(targets, x, updates, with_old, Combine::Add);
  const Array count = scatter_total(targets, filled_like(x, 1, x.dtype()),
                                    filled_like(updates, 1, x.dtype()), with_old, Combine::Add);
  return is_float(x.dtype()) ? sum / count : (sum - sum % count) / count;
}

/// `otherwise` is the reduction of an operator without the argument `reduce`.
Array reduce_into(const Targets& targets, const Array& x, const Array& updates, const Call& call,
                  std::string_view otherwise) {
  const std::string how = call.text("reduce", otherwise);
  const bool with_old = call.flag("include_self", true);
  if (how == "none") return targets.write(x, updates, Combine::Replace);
  if (how == "mean") return scatter_mean(targets, x, updates, with_old);
  if (how == "add" || how == "sum") {
    return scatter_total(targets, x, updates, with_old, Combine::Add);
  }
  if (how == "multiply" || how == "prod") {
    return scatter_total(targets, x, updates, with_old, Combine::Mul);
  }
  if (how == "amax" || how == "max") {
    return scatter_extremum(targets, x, updates, with_old, Combine::Max);
  }
  if (how == "amin" || how == "min") {
    return scatter_extremum(targets, x, updates, with_old, Combine::Min);
  }
  fail("there is no reduction {}", quote(how));
}

/// A source may be larger than the index.
Array crop(const Array& x, const Shape& shape) {
  std::vector<ops::SliceRange> ranges;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (x.dim(axis) != shape[axis]) ranges.push_back({.axis = axis, .end = shape[axis]});
  }
  return x.with(emit::slice(x.builder(), x.value(), ranges));
}

template <bool kAdds>
Datum lower_scatter(Builder& b, const Call& call) {
  const Array self = input(b, call);
  const Array x = at_least(self, 1);
  const Array index = at_least(input(b, call, "index"), 1);
  if (sym::product(index.shape()) == 0) return self;
  const Array updates =
      call.has("src") ? crop(at_least(input_like(x, call, "src"), 1), index.shape())
                      : x.with(emit::fill(b, input_like(x, call, "value").value(), index.shape()));
  const Targets targets = {emit::scatter_elements, wrap_axis(call.integer("dim"), x.rank()), index};
  return reduce_into(targets, x, updates, call, kAdds ? "add" : "none").reshape(self.shape());
}

template <bool kAdds>
Datum lower_index_write(Builder& b, const Call& call) {
  const Array self = input(b, call);
  const Array x = at_least(self, 1);
  const Targets targets = {emit::scatter_slices, wrap_axis(call.integer("dim"), x.rank()),
                           at_least(input(b, call, "index"), 1)};
  Shape shape = x.shape();
  shape[targets.axis] = targets.indices.dim(0);
  Array updates = input_like(x, call, call.has("source") ? "source" : "value");
  if (call.has("alpha") && call["alpha"].number() != 1) {
    updates = updates * input_like(x, call, "alpha");
  }
  updates = updates.rank() == 0 ? x.with(emit::fill(b, updates.value(), shape)) : updates;
  return reduce_into(targets, x, updates, call, kAdds ? "add" : "none").reshape(self.shape());
}

Datum lower_put(Builder& b, const Call& call) {
  const Array x = input(b, call);
  const Combine combine = call.flag("accumulate", false) ? Combine::Add : Combine::Replace;
  return emit::scatter_elements(x.flatten(), 0, input(b, call, "index").flatten(),
                                input(b, call, "source").flatten(), combine)
      .reshape(x.shape());
}

}  // namespace

void register_scatters(Registry& registry) {
  registry.add({"aten.scatter", "aten.scatter_reduce"}, lower_scatter<false>);
  registry.add("aten.scatter_add", lower_scatter<true>);
  registry.add({"aten.index_copy", "aten.index_fill", "aten.index_reduce"},
               lower_index_write<false>);
  registry.add("aten.index_add", lower_index_write<true>);
  registry.add("aten.put", lower_put);
}

}  // namespace onnxsmith::aten::layout
