// Operations that move elements. Axes may be negative. One that changes nothing gives its input,
// and one of a small constant gives a constant.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "emit/builder.h"
#include "ops/views.h"

namespace onnxsmith::emit {

/// Every size is given: no -1, and 0 means 0.
Value* reshape(Builder& b, Value* x, const Shape& shape);
/// The constant that makes Reshape turn `from` into `to` at every size, by its 0 and -1, if any
/// does.
std::optional<Ints> constant_reshape_target(const std::optional<Shape>& from, const Shape& to);
Value* transpose(Builder& b, Value* x, Ints order);
Value* swap_axes(Builder& b, Value* x, int64_t first, int64_t second);
Value* squeeze(Builder& b, Value* x, Ints axes);
/// The axes count in the result.
Value* unsqueeze(Builder& b, Value* x, Ints axes);
/// Broadcasts `x` to `shape`, which is the shape of the result.
Value* expand(Builder& b, Value* x, const Shape& shape);
/// A tensor of `shape` that holds the scalar `value` everywhere.
Value* fill(Builder& b, Value* value, const Shape& shape);
Value* tile(Builder& b, Value* x, const Shape& repeats);

/// As a slice's end: all the rest.
inline constexpr int64_t kToEnd = INT64_MAX;
/// As ONNX's Slice: a negative bound counts from the end, and bounds are clamped.
Value* slice(Builder& b, Value* x, std::span<const ops::SliceRange> ranges);
Value* slice(Builder& b, Value* x, int64_t axis, const Expr& start, const Expr& end,
             int64_t step = 1);
/// One index, which may be negative, without its axis.
Value* select(Builder& b, Value* x, int64_t axis, const Expr& index);
Value* gather(Builder& b, Value* x, int64_t axis, Value* indices);
Value* concat(Builder& b, const Values& parts, int64_t axis);
Values split(Builder& b, Value* x, int64_t axis, const Shape& sizes);
/// One width for each axis at either end; negative ones crop. `mode` is "constant", "reflect",
/// "edge" or "wrap". `value` is a scalar, or null for zero.
Value* pad(Builder& b, Value* x, const Shape& begin, const Shape& end,
           std::string_view mode = "constant", Value* value = nullptr);

}  // namespace onnxsmith::emit
