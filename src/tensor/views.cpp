// Recipes that only say where elements lie.
#include <atomic>
#include <cstring>
#include <mutex>
#include <utility>

#include "tensor/recipe.h"

namespace onnxsmith::tensor {
namespace {

using Axes = std::span<const Axis>;

int64_t length_of(Axes axes) {
  int64_t length = 1;
  for (const Axis& axis : axes) length *= axis.count;
  return length;
}

/// The same sequence with as few axes as possible, but at least one.
Layout merged(const Layout& layout) {
  Layout result{.offset = layout.offset};
  for (const Axis& axis : layout.axes) {
    if (axis.count == 1) continue;
    if (!result.axes.empty() && result.axes.back().stride == axis.count * axis.stride) {
      result.axes.back() = {result.axes.back().count * axis.count, axis.stride};
    } else {
      result.axes.push_back(axis);
    }
  }
  if (result.axes.empty()) result.axes.push_back({1, 1});
  return result;
}

/// Deals the axes of a layout out to `dims`, splitting them where needed.
std::optional<std::vector<std::vector<Axis>>> group_by_dims(std::vector<Axis> axes,
                                                            const Ints& dims) {
  std::vector<std::vector<Axis>> groups(dims.size());
  auto axis = axes.begin();
  for (size_t i = 0; i < dims.size(); ++i) {
    for (int64_t left = dims[i]; left > 1;) {
      const int64_t taken = std::min(left, axis->count);
      if (left % taken != 0 || axis->count % taken != 0) return std::nullopt;
      left /= taken;
      axis->count /= taken;
      groups[i].push_back({taken, axis->stride * axis->count});
      if (axis->count == 1) ++axis;
    }
  }
  return groups;
}

int64_t position_of(Axes axes, int64_t index) {
  int64_t position = 0;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    position += index % axis->count * axis->stride;
    index /= axis->count;
  }
  return position;
}

std::optional<Layout> picked_layout(const Layout& layout, const Ints& dims, const Picks& picks) {
  const auto groups = group_by_dims(layout.axes, dims);
  if (!groups) return std::nullopt;
  Layout result{.offset = layout.offset};
  for (const Pick& pick : picks) {
    const Axes group = (*groups)[pick.axis];
    result.offset += position_of(group, pick.start);
    if (pick.count == 1 || pick.step == 0) {
      result.axes.push_back({pick.count, 0});
      continue;
    }
    // Of several axes, only the outermost can be cut.
    const int64_t inner = length_of(group.subspan(1));
    if (inner > 1 && (pick.step != 1 || pick.start % inner != 0 || pick.count % inner != 0)) {
      return std::nullopt;
    }
    result.axes.push_back({pick.count / inner, group[0].stride * pick.step});
    result.axes.insert(result.axes.end(), group.begin() + 1, group.end());
  }
  return merged(result);
}

Layout in_order(int64_t size) { return {.axes = {{size, 1}}}; }

/// The axis along which the source is adjacent, if copying has to transpose it with the last.
std::optional<size_t> transposed_axis(Axes axes) {
  if (axes.back().stride == 0 || axes.back().stride == 1) return std::nullopt;
  const auto found = std::find_if(axes.begin(), axes.end(), [](Axis a) { return a.stride == 1; });
  return found == axes.end() ? std::nullopt : std::optional<size_t>(found - axes.begin());
}

int64_t grain_of(Axes axes, int64_t width) {
  const auto axis = transposed_axis(axes);
  if (!axis) return 1;
  // Each visit to a row of the source costs a look-up of its page, and should use 1 KB.
  const int64_t row = length_of(axes.subspan(*axis + 1));
  const int64_t rows = std::min({1024 / width, axes[*axis].count, kLongestGrain / row});
  return rows > 1 ? rows * row : 1;
}

/// Copies all the elements of `axes`, one plane at a time.
void copy_box(std::vector<Axis> axes, int64_t width, const std::byte* in, std::byte* out) {
  if (width == 16) {
    for (Axis& axis : axes) axis.stride *= 2;
    axes.push_back({2, 1});
    width = 8;
  }
  if (axes.size() == 1) axes.insert(axes.begin(), {1, 0});
  std::vector<Axis> out_axes = axes;
  for (size_t i = 0; i < axes.size(); ++i)
    out_axes[i].stride = length_of(Axes(axes).subspan(i + 1));

  const size_t rows = transposed_axis(axes).value_or(axes.size() - 2);
  const Plane plane{axes[rows].count, axes.back().count, axes[rows].stride, axes.back().stride,
                    out_axes[rows].stride};
  for (std::vector<Axis>* outer : {&axes, &out_axes}) {
    outer->pop_back();
    outer->erase(outer->begin() + static_cast<ptrdiff_t>(rows));
  }
  for (int64_t i = 0, planes = length_of(axes); i < planes; ++i) {
    kernels().copy_plane(width, plane, in + position_of(axes, i) * width,
                         out + position_of(out_axes, i) * width);
  }
}

/// Copies a range of the sequence, as the largest boxes that it can be cut into.
void copy_range(const Layout& layout, int64_t width, const std::byte* elements, int64_t first,
                int64_t count, std::byte* out) {
  const Axes axes = layout.axes;
  while (count > 0) {
    size_t top = axes.size() - 1;
    int64_t inner = 1;
    while (top > 0 && first % (inner * axes[top].count) == 0 && inner * axes[top].count <= count) {
      inner *= axes[top--].count;
    }
    std::vector<Axis> box(axes.begin() + static_cast<ptrdiff_t>(top), axes.end());
    box[0].count = std::min(box[0].count - first / inner % box[0].count, count / inner);
    const int64_t length = box[0].count * inner;
    copy_box(std::move(box), width, elements + (layout.offset + position_of(axes, first)) * width,
             out);
    first += length;
    count -= length;
    out += length * width;
  }
}

/// Tells when as many elements have been read as there are.
class Tally {
 public:
  bool completes(int64_t count, int64_t size) const {
    const int64_t before = read_.fetch_add(count);
    return (before + count) / size > before / size;
  }

 private:
  mutable std::atomic<int64_t> read_ = 0;
};

class Stored final : public Recipe {
 public:
  Stored(DType dtype, Ints dims, Buffer data)
      : Recipe(dtype, std::move(dims)), data_(std::move(data)) {}

  void read(int64_t first, int64_t count, std::byte* out) const override {
    std::memcpy(out, data_.bytes.data() + first * width, count * width);
    if (!data_.mapped) return;
    // Reads may be short, so pages go whenever one passes the end of a block or of the tensor.
    const int64_t start = first * width / kBlockBytes * kBlockBytes;
    int64_t end = (first + count) * width;
    if (end < std::ssize(data_.bytes)) end -= end % kBlockBytes;
    if (end > start) data_.part(start, end - start).release();
  }
  std::optional<Buffer> stored() const override { return data_; }
  bool same_as(const Recipe& other) const override {
    const auto* that = dynamic_cast<const Stored*>(&other);
    return that != nullptr && that->dtype == dtype && that->size == size &&
           that->data_.bytes.data() == data_.bytes.data();
  }
  Tensor reshaped(Ints to) const override { return make_stored(dtype, std::move(to), data_); }
  std::optional<Tensor> picked(const Picks& picks) const override {
    return make_strided(dtype, picked_dims(picks), *picked_layout(in_order(size), dims, picks),
                        data_);
  }

 private:
  Buffer data_;
};

class Strided final : public Recipe {
 public:
  Strided(DType dtype, Ints dims, Layout layout, Buffer data)
      : Recipe(dtype, std::move(dims)), layout_(std::move(layout)), data_(std::move(data)) {
    grain = grain_of(layout_.axes, width);
  }

  void read(int64_t first, int64_t count, std::byte* out) const override {
    copy_range(layout_, width, data_.bytes.data(), first, count, out);
    // One block may touch every page, so none goes before the last block.
    if (data_.mapped && tally_.completes(count, size)) data_.release();
  }
  bool same_as(const Recipe& other) const override {
    const auto* that = dynamic_cast<const Strided*>(&other);
    return that != nullptr && that->dtype == dtype && that->layout_ == layout_ &&
           that->data_.bytes.data() == data_.bytes.data();
  }
  Tensor reshaped(Ints to) const override {
    return make_strided(dtype, std::move(to), layout_, data_);
  }
  std::optional<Tensor> picked(const Picks& picks) const override {
    const auto layout = picked_layout(layout_, dims, picks);
    if (!layout) return std::nullopt;
    return make_strided(dtype, picked_dims(picks), *layout, data_);
  }

 private:
  Layout layout_;
  Buffer data_;
  Tally tally_;
};

class Gathered final : public Recipe {
 public:
  Gathered(Ints dims, Layout layout, Tensor source)
      : Recipe(source.dtype(), std::move(dims)),
        layout_(std::move(layout)),
        source_(std::move(source)) {
    add_operand(source_);
    grain = grain_of(layout_.axes, width);
  }

  void read(int64_t first, int64_t count, std::byte* out) const override {
    constexpr int64_t kSampleLength = 64;
    const bool is_last = tally_.completes(count, size);
    if (count > kSampleLength) {
      copy_range(layout_, width, evaluated_source().bytes.data(), first, count, out);
    } else {
      for (int64_t i = 0; i < count; ++i) {
        source_.recipe()->read(layout_.offset + position_of(layout_.axes, first + i), 1,
                               out + i * width);
      }
    }
    if (!is_last) return;
    const std::lock_guard lock(mutex_);
    evaluated_.reset();
  }
  bool same_as(const Recipe& other) const override {
    const auto* that = dynamic_cast<const Gathered*>(&other);
    return that != nullptr && that->layout_ == layout_ &&
           that->source_.recipe()->same_as(*source_.recipe());
  }
  Tensor reshaped(Ints to) const override {
    return Tensor(std::make_shared<Gathered>(std::move(to), layout_, source_));
  }
  std::optional<Tensor> picked(const Picks& picks) const override {
    const auto layout = picked_layout(layout_, dims, picks);
    if (!layout) return std::nullopt;
    return Tensor(std::make_shared<Gathered>(picked_dims(picks), *layout, source_));
  }

 private:
  Buffer evaluated_source() const {
    const std::lock_guard lock(mutex_);
    if (!evaluated_) evaluated_ = source_.bytes();
    return *evaluated_;
  }

  Layout layout_;
  Tensor source_;
  Tally tally_;
  mutable std::mutex mutex_;
  mutable std::optional<Buffer> evaluated_;
};

}  // namespace

Tensor make_stored(DType dtype, Ints dims, Buffer data) {
  return Tensor(std::make_shared<Stored>(dtype, std::move(dims), std::move(data)));
}

Tensor make_strided(DType dtype, Ints dims, const Layout& layout, Buffer data) {
  Layout tight = merged(layout);
  int64_t lowest = tight.offset;
  int64_t highest = tight.offset;
  for (const Axis& axis : tight.axes) {
    (axis.stride < 0 ? lowest : highest) += (axis.count - 1) * axis.stride;
  }
  const int64_t width = bits(dtype) / 8;
  data = data.part(lowest * width, (highest - lowest + 1) * width);
  tight.offset -= lowest;
  if (tight.axes.size() == 1 && tight.axes[0].stride == 1) {
    return make_stored(dtype, std::move(dims), std::move(data));
  }
  return Tensor(
      std::make_shared<Strided>(dtype, std::move(dims), std::move(tight), std::move(data)));
}

Tensor make_gathered(const Tensor& source, const Picks& picks) {
  return Tensor(std::make_shared<Gathered>(
      picked_dims(picks), *picked_layout(in_order(source.size()), source.dims(), picks), source));
}

}  // namespace onnxsmith::tensor
