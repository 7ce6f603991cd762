#include <string>

#include "aten/lowerings/nn/common.h"
#include "aten/lowerings/nn/families.h"
#include "aten/lowerings/numbers.h"
#include "base/error.h"
#include "emit/floats.h"
#include "emit/resize.h"

namespace onnxsmith::aten {
namespace {

std::string mode_of(const Call& call) {
  if (is_named(call, "nearest")) return is_named(call, "exact") ? "nearest-exact" : "nearest";
  if (is_named(call, "linear")) return "linear";
  return is_named(call, "cubic") ? "cubic" : "lanczos";
}

std::vector<double> scales_of(const Call& call, size_t spatial) {
  if (call.has("scale_factors")) return call.reals("scale_factors");
  if (spatial == 1) return {call.real("scales", 0)};
  std::vector<double> scales = {call.real("scales_h", 0), call.real("scales_w", 0)};
  if (spatial == 3) scales.insert(scales.begin(), call.real("scales_d", 0));
  return scales;
}

Expr size_after(Builder& b, const Expr& size, double scale) {
  if (const auto exact = emit::scaled_size(size, scale)) return *exact;
  Value* product = scaled(b, b.integer(size, DType::Float64), scale);
  return max(element_of(b, cast(b, product, DType::Int64)), 0);
}

// For small images, PyTorch's kernel ignores the scale of an axis that stays or doubles.
void drop_ignored_scales(const Value* x, const Shape& sizes, std::vector<double>& scales) {
  if (!emit::has_small_image_kernel(sizes)) return;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Expr& size = x->shape()[2 + axis];
    if (sizes[axis] == size || sizes[axis] == 2 * size) scales[axis] = 0;
  }
}

Datum lower_upsample(Builder& b, const Call& call) {
  Value* x = input_of(call);
  const int64_t spatial = spatial_rank(call);
  require_rank(x, spatial + 2, spatial + 2);
  emit::Resampling how = {.mode = mode_of(call),
                          .align_corners = call.flag("align_corners", false),
                          .antialias = is_named(call, "_aa"),
                          .scales = scales_of(call, spatial)};
  if (!is_float(x->dtype()) && !is_named(call, "nearest")) {
    unsupported("PyTorch interpolates {} in fixed point, which ONNX cannot. Convert it to float",
                name(x->dtype()));
  }
  if (std::ssize(how.scales) != spatial) fail("it takes {} scale factors", spatial);

  Shape sizes = sizes_per_axis(call, "output_size", spatial);
  for (int64_t axis = std::ssize(sizes); axis < spatial; ++axis) {
    sizes.push_back(size_after(b, x->dim(2 + axis), how.scales[axis]));
  }
  if (how.mode == "nearest") drop_ignored_scales(x, sizes, how.scales);
  if (how.align_corners || how.scales == std::vector<double>(spatial, 0)) how.scales.clear();
  return resize(b, x, sizes, how);
}

}  // namespace

void register_upsampling(Registry& registry) {
  registry.add(
      {"aten.upsample_nearest1d", "aten.upsample_nearest2d", "aten.upsample_nearest3d",
       "aten._upsample_nearest_exact1d", "aten._upsample_nearest_exact2d",
       "aten._upsample_nearest_exact3d", "aten.upsample_linear1d", "aten.upsample_bilinear2d",
       "aten.upsample_trilinear3d", "aten.upsample_bicubic2d", "aten._upsample_bilinear2d_aa",
       "aten._upsample_bicubic2d_aa", "aten._upsample_lanczos2d_aa"},
      lower_upsample);
}

}  // namespace onnxsmith::aten
