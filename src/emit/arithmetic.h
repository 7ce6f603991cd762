// Everyday arithmetic. Operands have one type, and broadcast.
#pragma once

#include <cstdint>

#include "emit/builder.h"

namespace onnxsmith::emit {

/// Gives `x` if it has that type.
Value* cast(Builder& b, Value* x, DType to);

Value* add(Builder& b, Value* x, Value* y);
Value* sub(Builder& b, Value* x, Value* y);
Value* mul(Builder& b, Value* x, Value* y);
/// Integers truncate.
Value* div(Builder& b, Value* x, Value* y);
Value* minimum(Builder& b, Value* x, Value* y);
Value* maximum(Builder& b, Value* x, Value* y);
/// The bounds are scalars; a null one does not limit.
Value* clip(Builder& b, Value* x, Value* low, Value* high);

Value* equal(Builder& b, Value* x, Value* y);
Value* less(Builder& b, Value* x, Value* y);
Value* less_equal(Builder& b, Value* x, Value* y);
Value* greater(Builder& b, Value* x, Value* y);
Value* greater_equal(Builder& b, Value* x, Value* y);
Value* logical_not(Builder& b, Value* x);
Value* where(Builder& b, Value* condition, Value* x, Value* y);

/// start, start + step, ... up to but without `end`. All three are scalars.
Value* range(Builder& b, Value* start, Value* end, Value* step);
/// 0, 1, ... count - 1, as int64.
Value* iota(Builder& b, const Expr& count);

/// `op` is a Reduce operator. Axes may be negative; with none, nothing is reduced.
Value* reduce(Builder& b, Op op, Value* x, Ints axes, bool keep_dims);
/// `op` is Softmax or LogSoftmax, over one axis.
Value* softmax(Builder& b, Op op, Value* x, int64_t axis);

}  // namespace onnxsmith::emit
