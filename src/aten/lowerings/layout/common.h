// What the lowerings of this folder share.
#pragma once

#include <cstdint>
#include <string_view>

#include "aten/lowerings/layout/families.h"
#include "aten/lowerings/layout/view.h"
#include "aten/promotion.h"
#include "base/error.h"
#include "emit/indexing.h"
#include "emit/layout.h"
#include "ops/views.h"

namespace onnxsmith::aten::layout {

/// A tensor argument.
inline Array input(Builder& b, const Call& call, std::string_view name = "self") {
  return {b, call.tensor(name)};
}

/// A tensor or a number, converted to the type of `like`.
inline Array input_like(const Array& like, const Call& call, std::string_view name) {
  return like.with(to_tensor(like.builder(), call[name], like.dtype()));
}

/// The list `tensors`.
std::vector<Array> inputs(Builder& b, const Call& call);

/// `x` with leading axes of size 1, up to `rank`.
Array at_least(const Array& x, int64_t rank);
/// What `torch.atleast_1d`, `_2d` and `_3d` make of a shape.
View at_least_view(const Shape& base, int64_t rank);
Shape broadcast_shapes(const Shape& first, const Shape& second);
/// Broadcasts as an assignment does, which drops leading axes of size 1.
Array broadcast_for_assignment(const Array& x, const Shape& shape);

/// Whether a size is 1, or was at capture. PyTorch takes dynamic sizes to be 2 or more, so it sees
/// a constant 1 where we see min(n, 1).
inline bool is_one(const Expr& size) { return size.example() == 1; }

void register_views(Registry& registry);
void register_copies(Registry& registry);
void register_joins(Registry& registry);
void register_rearrangements(Registry& registry);
void register_indexing(Registry& registry);
void register_scatters(Registry& registry);

}  // namespace onnxsmith::aten::layout
