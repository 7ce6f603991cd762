// Operators that pick, join and pad elements.
#include <algorithm>
#include <utility>

#include "ops/infer/inference.h"

namespace onnxsmith::ops {
namespace {

/// The input's shape with new symbols on `axes`, or on all if those are not known.
std::optional<Shape> unknown_on(const Shape* input, const std::optional<Ints>& axes) {
  if (input == nullptr || !axes) return unknown_like(input);
  Shape shape = *input;
  for (const int64_t axis : *axes) shape[normalize_axis(axis, std::ssize(shape))] = Expr::unknown();
  return shape;
}

void infer_slice(Inference& in) {
  const auto ranges = slice_ranges(in.node);
  if (!ranges) {
    return in.set_shape(unknown_on(in.shape(), constant_ints(in.node.input(3))));
  }
  Shape shape = *in.shape();
  Elements starts(shape.size());
  Ints steps(shape.size(), 1);
  for (const SliceRange& range : *ranges) {
    const Picked picked = pick(range, shape[range.axis]);
    shape[range.axis] = picked.count;
    starts[range.axis] = picked.start;
    steps[range.axis] = range.step;
  }
  in.set_shape(std::move(shape));
  const auto first = in.contents() != nullptr ? sym::constants(starts) : std::nullopt;
  if (!first) return;
  in.fill([&](Ints position) {
    for (size_t i = 0; i < position.size(); ++i) position[i] = (*first)[i] + position[i] * steps[i];
    return element_at(in.input(0), position);
  });
}

void infer_split(Inference& in) {
  const auto split = as_split(in.node);
  if (!split) {
    for (size_t i = 0; i < in.outputs.size(); ++i) {
      in.set(i, in.dtype(), unknown_on(in.shape(), Ints{in.attributes.integer("axis", 0)}));
    }
    return;
  }
  Shape shape = *in.shape();
  Expr start = 0;
  // `fill` writes the first output, so each takes its turn there.
  std::vector<Facts> parts;
  for (const Expr& size : split->sizes) {
    shape[split->axis] = size;
    in.set_shape(shape);
    if (in.contents() != nullptr && start.is_constant()) {
      in.fill([&](Ints position) {
        position[split->axis] += std::clamp<int64_t>(*start.constant(), 0, ir::kMaxContents);
        return element_at(in.input(0), position);
      });
    }
    parts.push_back(std::exchange(in.outputs[0], {}));
    start = start + size;
  }
  in.outputs = std::move(parts);
}

void infer_concat(Inference& in) {
  DType dtype = in.dtype();
  std::optional<Shape> shape;
  size_t axis = 0;
  bool complete = true;
  bool has_contents = false;
  for (size_t i = 0; i < in.node.inputs().size(); ++i) {
    if (dtype == DType::Unknown) dtype = in.dtype(i);
    has_contents |= in.contents(i) != nullptr;
    const Shape* part = shape ? in.shape(i, shape->size(), shape->size()) : in.shape(i);
    if (part == nullptr) {
      complete = false;
    } else if (!shape) {
      shape = *part;
      axis = in.axis(1, part->size());
    } else {
      for (size_t k = 0; k < part->size(); ++k) {
        Expr& size = (*shape)[k];
        size = k == axis ? size + (*part)[k] : same_size(size, (*part)[k]);
      }
    }
  }
  if (shape && !complete) (*shape)[axis] = Expr::unknown();
  in.set(0, dtype, std::move(shape));
  if (!has_contents) return;
  in.fill([&](Ints position) {
    for (const ir::Value* part : in.node.inputs()) {
      const auto length = part->shape()[axis].constant();
      if (!length) break;
      if (position[axis] >= *length) {
        position[axis] -= *length;
        continue;
      }
      if (part->contents) return element_at(*part, position);
      break;
    }
    return Expr::unknown({});
  });
}

/// The element of the first input at `position`, but for `index` on one axis.
Expr gathered(const Inference& in, Ints position, size_t axis, const Expr& index) {
  const auto size = in.input(0).shape()[axis].constant();
  if (!index.is_constant() || !size) return Expr::unknown({});
  position[axis] = *index.constant();
  if (position[axis] < -*size || position[axis] >= *size) {
    fail("index {} is out of range for size {}", position[axis], *size);
  }
  if (position[axis] < 0) position[axis] += *size;
  return element_at(in.input(0), position);
}

void infer_gather(Inference& in) {
  if (in.shape(0, 1) == nullptr || in.shape(1) == nullptr) return in.set_shape(std::nullopt);
  const std::span data = *in.shape();
  const size_t axis = in.axis(0, data.size());
  const Shape& indices = *in.shape(1);
  in.set_shape(concatenated({data.first(axis), indices, data.subspan(axis + 1)}));
  if (in.contents() == nullptr || in.contents(1) == nullptr) return;
  in.fill([&](Ints position) {
    const Expr& index = element_at(in.input(1), std::span(position).subspan(axis, indices.size()));
    const auto at = position.begin() + static_cast<int64_t>(axis);
    position.insert(position.erase(at, at + std::ssize(indices)), 0);
    return gathered(in, std::move(position), axis, index);
  });
}

void infer_gather_elements(Inference& in) {
  in.set_shape(in.input(1).type.shape);
  if (in.contents() == nullptr || in.contents(1) == nullptr) return;
  const size_t rank = in.input(0).shape().size();
  in.shape(1, rank, rank);
  in.fill([&](const Ints& position) {
    return gathered(in, position, in.axis(0, rank), element_at(in.input(1), position));
  });
}

void infer_gather_nd(Inference& in) {
  const Shape* data = in.shape(0, 1);
  const Shape* indices = in.shape(1, 1);
  if (data == nullptr || indices == nullptr || !indices->back().is_constant()) {
    return in.set_shape(std::nullopt);
  }
  const Expr consumed = indices->back() + in.attributes.integer("batch_dims", 0);
  if (!sym::contains({0, std::ssize(*data)}, consumed.range())) fail("its indices are too long");
  in.set_shape(concatenated({std::span(*indices).first(indices->size() - 1),
                             std::span(*data).subspan(*consumed.constant())}));
}

void infer_pad(Inference& in) {
  const auto pad = as_pad(in.node);
  if (!pad) return in.set_shape(unknown_on(in.shape(), constant_ints(in.node.input(3))));
  Shape shape = *in.shape();
  for (size_t i = 0; i < shape.size(); ++i) shape[i] = shape[i] + pad->begin[i] + pad->end[i];
  in.set_shape(std::move(shape));
}

void infer_center_crop_pad(Inference& in) {
  const auto sizes = in.list(1);
  if (in.shape() == nullptr || !sizes) return in.set_shape(unknown_like(in.shape()));
  Shape shape = *in.shape();
  const int64_t rank = std::ssize(shape);
  const Ints axes = normalize_axes(in.attributes.integers("axes", all_axes(rank)), rank);
  if (axes.size() != sizes->size()) fail("it needs one size for each axis");
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = (*sizes)[i];
  in.set_shape(std::move(shape));
}

void infer_compress(Inference& in) {
  Expr count = Expr::unknown();
  if (const Elements* mask = in.contents(1); mask != nullptr && in.shape() != nullptr) {
    // A mask that is longer than the axis is cut off.
    const Expr length = in.attributes.has("axis") ? (*in.shape())[in.axis(0, in.shape()->size())]
                                                  : sym::product(*in.shape());
    if (sym::known_at_most(std::ssize(*mask), length)) count = std::ranges::count(*mask, Expr(1));
  }
  if (!in.attributes.has("axis")) return in.set_shape(Shape{count});
  std::optional<Shape> shape = in.input(0).type.shape;
  if (shape) (*shape)[in.axis(0, shape->size())] = count;
  in.set_shape(std::move(shape));
}

void infer_non_zero(Inference& in) {
  const Shape* input = in.shape();
  // Runtimes disagree on whether a scalar has one coordinate or none.
  const bool has_axes = input != nullptr && !input->empty();
  const int64_t most = input != nullptr ? sym::product(*input).range().max : sym::kHighest;
  in.set(0, DType::Int64,
         Shape{has_axes ? Expr(std::ssize(*input)) : Expr::unknown(), Expr::unknown({0, most})});
}

void infer_unique(Inference& in) {
  const Expr count = Expr::unknown();
  std::optional<Shape> shape = Shape{count};
  Expr length = in.shape() != nullptr ? sym::product(*in.shape()) : Expr::unknown();
  if (in.attributes.has("axis")) {
    shape = in.input(0).type.shape;
    if (shape) length = std::exchange((*shape)[in.axis(0, shape->size())], count);
  }
  in.set_shape(std::move(shape));
  in.set(1, DType::Int64, Shape{count});
  in.set(2, DType::Int64, Shape{length});
  in.set(3, DType::Int64, Shape{count});
}

void infer_one_hot(Inference& in) {
  std::optional<Shape> shape = in.input(0).type.shape;
  if (shape) {
    const auto depth = is_float(in.dtype(1)) ? truncated_floats(in.input(1)) : in.input(1).contents;
    shape->insert(shape->begin() + static_cast<int64_t>(in.axis(-1, shape->size() + 1)),
                  depth && depth->size() == 1 ? depth->front() : Expr::unknown());
  }
  in.set(0, in.dtype(2), std::move(shape));
}

void infer_string_split(Inference& in) {
  std::optional<Shape> shape = in.input(0).type.shape;
  in.set(1, DType::Int64, shape);
  if (shape) shape->push_back(Expr::unknown());
  in.set_shape(std::move(shape));
}

}  // namespace

void add_indexing_rules(Rules& rules) {
  rules.add({Op::CenterCropPad}, infer_center_crop_pad);
  rules.add({Op::Compress}, infer_compress);
  rules.add({Op::Concat}, infer_concat);
  rules.add({Op::Gather}, infer_gather);
  rules.add({Op::GatherElements}, infer_gather_elements);
  rules.add({Op::GatherND}, infer_gather_nd);
  rules.add({Op::NonMaxSuppression},
            [](Inference& in) { in.set(0, DType::Int64, Shape{Expr::unknown(), 3}); });
  rules.add({Op::NonZero}, infer_non_zero);
  rules.add({Op::OneHot}, infer_one_hot);
  rules.add({Op::Pad}, infer_pad);
  rules.add({Op::Slice}, infer_slice);
  rules.add({Op::Split}, infer_split);
  rules.add({Op::StringNormalizer}, [](Inference& in) { in.set_shape(unknown_like(in.shape())); });
  rules.add({Op::StringSplit}, infer_string_split);
  rules.add({Op::Unique}, infer_unique);
}

}  // namespace onnxsmith::ops
