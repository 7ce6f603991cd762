// How tensors lie in memory. ONNX has no such notion, but in PyTorch it decides whether `reshape`
// or `contiguous` copies, and so who sees a later write.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "aten/lowerings/layout/view.h"

namespace onnxsmith::aten {

struct Layout {
  Shape shape;
  /// In elements.
  Shape strides;
  Expr offset;
};

/// Without gaps. `order` lists the axes from the outermost to the innermost.
Layout dense_layout(const Shape& shape, const Ints& order);
/// `format` is one of PyTorch's memory formats: "contiguous_format", "channels_last", ...
Layout dense_layout(const Shape& shape, std::string_view format = "contiguous_format");
/// From the outermost axis to the innermost.
Ints axis_order(const Layout& layout);
/// The layout that an example with these strides has at any size.
std::optional<Layout> example_layout(const Shape& shape, const Ints& strides);

// These questions have no answer if it is not the same at all sizes.

/// Whether the strides are the same on each axis that has more than one element.
std::optional<bool> same_strides(const Layout& first, const Layout& second);
/// Whether `reshape` gives a view.
std::optional<bool> can_view_as(const Layout& base, const Shape& shape);
/// True only if no two elements share memory.
bool is_free_of_overlap(const Layout& layout);

std::optional<Layout> layout_of_view(const View& view, const Layout& base);
/// What a pointwise operator gives, and so does a copy that preserves the format.
std::optional<Layout> pointwise_layout(const Shape& shape, std::span<const Layout> operands);

}  // namespace onnxsmith::aten
