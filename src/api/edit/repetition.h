// Operands that were made for the old value of a freed size, made again for any value.
#pragma once

#include "api/edit/factors.h"
#include "emit/builder.h"

namespace onnxsmith::api::editing {

/// The part of `x` that repeats along `axis`, repeated up to `size`, or only as far as broadcasting
/// needs. Throws `Unsupported`, naming the builder's anchor, if nothing repeats.
ir::Value* repeated(emit::Builder& b, Factors& factors, ir::Value* x, int64_t axis,
                    const sym::Expr& size, bool broadcasts);

/// Indices with a row for each item of a batch that pick from that item's part of an axis of
/// `size`, for any batch. With `are_tuples`, only the first of each tuple indexes that axis. Null
/// for other indices.
ir::Value* indices_by_row(emit::Builder& b, Factors& factors, ir::Value* indices,
                          const sym::Expr& size, bool are_tuples);

}  // namespace onnxsmith::api::editing
