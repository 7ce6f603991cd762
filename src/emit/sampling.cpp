#include "emit/sampling.h"

#include <array>
#include <span>
#include <vector>

#include "emit/arithmetic.h"
#include "emit/layout.h"
#include "emit/pointwise.h"
#include "emit/resize.h"

namespace onnxsmith::emit {
namespace {

// Brings a position in pixels back into an axis of `size`, unless zeros lie beyond it.
Array within(const Array& position, const Expr& size, const Sampling& how) {
  if (how.border == Border::Zeros) return position;
  Array folded = position;
  if (how.border == Border::Reflection) {
    const double margin = how.align_corners ? 0 : 0.5;
    const Array span = position.like(how.align_corners ? max(size - 1, 1) : size);
    const Array distance = (position + margin).apply(Op::Abs);
    const Array phase = distance - (distance / (span * 2)).apply(Op::Floor) * (span * 2);
    folded = minimum(phase, span * 2 - phase) - margin;
  }
  return minimum(maximum(folded, 0), size - 1);
}

// One pixel of an axis that a sample reads.
struct Tap {
  Array pixel;
  /// Null for 1.
  Value* weight = nullptr;
};

std::vector<Tap> taps_of(const Array& position, const Expr& size, const Sampling& how) {
  if (how.interpolation == Interpolation::Nearest)
    return {{round_even(within(position, size, how))}};
  if (how.interpolation == Interpolation::Linear) {
    const Array inside = within(position, size, how);
    const Array low = inside.apply(Op::Floor);
    const Array fraction = inside - low;
    return {{low, (1 - fraction).value()}, {low + 1, fraction.value()}};
  }
  std::vector<Tap> taps;
  for (const double offset : {-1, 0, 1, 2}) {
    const Array pixel = position.apply(Op::Floor) + offset;
    Value* distance = (pixel - position).apply(Op::Abs).value();
    taps.push_back({within(pixel, size, how), cubic_weight(position.builder(), distance, -0.75)});
  }
  return taps;
}

// Reads `x`, [N, C, sizes...], at positions in pixels. `image` and the positions, one for each
// axis, broadcast; the result has their shape, and then the channels.
class Sampler {
 public:
  Sampler(const Array& x, const std::vector<Array>& positions, const Sampling& how)
      : sizes_(x.shape().begin() + 2, x.shape().end()),
        pixel_count_(x.dim(0) * sym::product(sizes_)),
        // One row for each pixel, and a last one of zeros for all that lies outside.
        rows_(x.move_axis(1, -1)
                  .reshape({pixel_count_, x.dim(1)})
                  .append(full(x.builder(), {1, x.dim(1)}, 0, x.dtype()), 0)) {
    for (size_t axis = 0; axis < sizes_.size(); ++axis) {
      taps_.push_back(taps_of(positions[axis], sizes_[axis], how));
    }
  }

  Array read(const Array& image) const { return blend(0, image * sym::product(sizes_)); }

 private:
  Array blend(size_t axis, const Array& row) const {
    if (axis == sizes_.size()) {
      return rows_.gather(0, where(row < pixel_count_, row, pixel_count_));
    }
    const Expr stride = sym::product(std::span(sizes_).subspan(axis + 1));
    std::optional<Array> total;
    for (const Tap& tap : taps_[axis]) {
      const Array inside = (tap.pixel > -0.5) & (tap.pixel < sizes_[axis]);
      const Array offset = where(inside, tap.pixel.to(DType::Int64) * stride, pixel_count_);
      Array part = blend(axis + 1, row + offset);
      if (tap.weight != nullptr) part = part * part.with(tap.weight).unsqueeze({-1});
      total = total ? *total + part : part;
    }
    return *total;
  }

  Shape sizes_;
  Expr pixel_count_;
  Array rows_;
  std::vector<std::vector<Tap>> taps_;
};

Array each_image(const Array& x, int64_t rank) {
  return x.with(iota(x.builder(), x.dim(0))).along(0, rank);
}

bool has_native_grid_sample(const Array& x, const Sampling& how) {
  const Builder& b = x.builder();
  if (!b.supports(Op::GridSample, x.dtype())) return false;
  // For a cubic, ONNX Runtime folds the position back into the image, and PyTorch only the taps.
  if (how.interpolation == Interpolation::Cubic)
    return x.rank() == 4 && how.border == Border::Zeros;
  return x.rank() == 4 || b.opset() >= 20;
}

Array native_grid_sample(const Array& x, const Array& grid, const Sampling& how) {
  constexpr std::array kModes = {"linear", "nearest", "cubic"};
  constexpr std::array kModesBefore20 = {"bilinear", "nearest", "bicubic"};
  constexpr std::array kBorders = {"zeros", "border", "reflection"};
  Builder& b = x.builder();
  const auto& modes = b.opset() < 20 ? kModesBefore20 : kModes;
  return x.with(b.op(Op::GridSample, {x.value(), grid.value()},
                     {{"mode", modes.at(static_cast<size_t>(how.interpolation))},
                      {"padding_mode", kBorders.at(static_cast<size_t>(how.border))},
                      {"align_corners", how.align_corners ? 1 : 0}}));
}

// The samples of one axis of all regions: [regions, bins, samples].
struct RegionSamples {
  Array positions;
  /// 1 / the region's samples per bin, or 0 for one that it lacks or that lies outside.
  Array weights;
};

RegionSamples region_samples(const Array& low, const Array& high, int64_t bins, const Expr& size,
                             const RegionGrid& grid) {
  const Array start = (low * grid.scale - (grid.aligned ? 0.5 : 0)).unsqueeze({1, 2});
  const Array extent = (high * grid.scale - low * grid.scale).unsqueeze({1, 2});
  const Array bin = (grid.aligned ? extent : maximum(extent, 1)) / bins;
  const Array count = grid.samples > 0 ? bin.like(grid.samples) : bin.apply(Op::Ceil);
  Builder& b = low.builder();
  Expr most = grid.samples;
  if (grid.samples <= 0) {
    const Array counts = count.flatten().append(full(b, {1}, 1, count.dtype()), 0);
    most = as_integer(counts.reduce(Op::ReduceMax, {0}).to(DType::Int64));
  }
  const Array sample = low.with(iota(b, most)).to(low.dtype());
  const Array which_bin = low.with(iota(b, bins)).to(low.dtype()).unsqueeze({1});
  const Array share = 1 / maximum(count, 1);
  const Array positions = start + (which_bin + (sample + 0.5) * share) * bin;
  const Array skipped = (positions < -1) | (positions > size) | !(sample < count);
  return {positions, where(skipped, 0, share)};
}

}  // namespace

Array grid_sample(const Array& x, const Array& grid, const Sampling& how) {
  if (has_native_grid_sample(x, how)) return native_grid_sample(x, grid, how);
  std::vector<Array> positions;
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    const Array unit = grid.precise().select(-1, x.rank() - 1 - axis) + 1;
    const Expr& size = x.dim(axis);
    positions.push_back(how.align_corners ? unit / 2 * (size - 1) : (unit * size - 1) / 2);
  }
  const Array samples = Sampler(x.precise(), positions, how).read(each_image(x, x.rank() - 1));
  return samples.move_axis(-1, 1).to(x.dtype());
}

Array roi_align(const Array& x, const Array& regions, const RegionGrid& grid) {
  Builder& b = x.builder();
  const Array image = regions.select(1, 0).to(DType::Int64);
  // Before opset 16 a region is at least one pixel wide, which an aligned one need not be.
  const bool has_alignment = b.opset() >= 16;
  if (b.supports(Op::RoiAlign, x.dtype()) && (has_alignment || !grid.aligned)) {
    Attributes attributes = {{"output_height", grid.height},
                             {"output_width", grid.width},
                             {"sampling_ratio", grid.samples},
                             {"spatial_scale", static_cast<float>(grid.scale)}};
    if (has_alignment) {
      attributes.set("coordinate_transformation_mode",
                     grid.aligned ? "half_pixel" : "output_half_pixel");
    }
    const Values inputs = {x.value(), regions.slice(1, 1, 5).value(), image.value()};
    return x.with(b.op(Op::RoiAlign, inputs, std::move(attributes)));
  }

  const auto edge = [&](int64_t index) { return regions.precise().select(1, index); };
  const RegionSamples rows = region_samples(edge(2), edge(4), grid.height, x.dim(2), grid);
  const RegionSamples columns = region_samples(edge(1), edge(3), grid.width, x.dim(3), grid);
  const Sampler sampler(x.precise(),
                        {rows.positions.unsqueeze({3, 4}), columns.positions.unsqueeze({1, 2})},
                        {.border = Border::Edge});
  const Array weights = rows.weights.unsqueeze({3, 4, 5}) * columns.weights.unsqueeze({1, 2, 5});
  return (sampler.read(image.along(0, 5)) * weights).sum({2, 4}).move_axis(-1, 1).to(x.dtype());
}

Array deform_conv(const Array& x, const Array& weight, Value* bias, const Deformation& deformation,
                  const Window& window, int64_t groups) {
  Builder& b = x.builder();
  const Array& offsets = deformation.offsets;
  if (b.supports(Op::DeformConv, x.dtype())) {
    Attributes attributes = window_attributes(window, true);
    attributes.set("group", groups);
    attributes.set("offset_group", deformation.groups);
    const Values inputs = {x.value(), weight.value(), offsets.value(), bias, deformation.mask};
    return x.with(b.op(Op::DeformConv, inputs, std::move(attributes)));
  }

  // Each group of channels that shares its offsets becomes an image of its own.
  const Expr images = x.dim(0) * deformation.groups;
  const Array parts =
      x.reshape({images, floor_div(x.dim(1), deformation.groups), x.dim(2), x.dim(3)});
  const Shape places = {images, window.kernel[0], window.kernel[1], offsets.dim(2), offsets.dim(3)};
  Shape pairs = places;
  pairs.insert(pairs.begin() + 3, 2);
  std::vector<Array> positions;
  for (const int64_t axis : {0, 1}) {
    const Array moved = offsets.precise().reshape(pairs).select(3, axis);
    const Array regular = x.with(window_positions(b, window, axis, offsets.dim(2 + axis)));
    const Array unpadded = (regular - window.begin[axis]).to(moved.dtype());
    positions.push_back(unpadded.unsqueeze({1 - axis, 3 - axis}) + moved);
  }
  Array samples = Sampler(parts.precise(), positions, {}).read(each_image(parts, 5)).to(x.dtype());
  if (deformation.mask != nullptr) {
    samples = samples * x.with(deformation.mask).reshape(places).unsqueeze({-1});
  }
  const Shape result = {x.dim(0), weight.dim(0), offsets.dim(2), offsets.dim(3)};
  return x.with(
      apply_filters(b, samples.move_axis(-1, 1).value(), weight.value(), bias, groups, result));
}

}  // namespace onnxsmith::emit
