// Upsample became Resize in opset 10, and that got its present arguments in opset 11.
#include "emit/resize.h"

#include <algorithm>
#include <cmath>

#include "emit/arithmetic.h"
#include "emit/layout.h"
#include "ops/arguments.h"
#include "opt/opset/move.h"

namespace onnxsmith::opt::opset {
namespace {

constexpr std::string_view kMapping = "coordinate_transformation_mode";
constexpr size_t kRegion = 1;
constexpr size_t kScales = 2;
constexpr size_t kSizes = 3;

using Scales = std::vector<double>;

std::optional<Scales> constant_scales(const Value* value) {
  const auto tensor = ops::constant_tensor(value);
  return tensor ? std::optional(tensor->to_doubles()) : std::nullopt;
}

Value* store(Move& move, const Scales& scales) {
  return move.b.constant(Tensor::from_doubles(DType::Float32, {std::ssize(scales)}, scales));
}

bool only_enlarges(const Scales& scales) {
  return std::ranges::all_of(scales, [](double scale) { return scale >= 1; });
}

/// Writes what Upsample and opset 10 compute: position / scale, which "nearest" rounds down when
/// it enlarges and up when it shrinks.
Value* plain_resize(Move& move, Value* x, Value* scales, const std::string& mode) {
  emit::Builder& b = move.b;
  const auto fixed = constant_scales(scales);
  const bool enlarges = move.node.is(Op::Upsample) || (fixed && only_enlarges(*fixed));
  if (move.to < 10 && !enlarges) unsupported("Upsample needs scales of at least 1");
  if (move.to < 9) {
    if (!fixed) unsupported("its scales must be constant");
    return b.op(Op::Upsample, {x},
                {{"mode", mode}, {"scales", std::vector<float>(fixed->begin(), fixed->end())}});
  }
  if (move.to < 11)
    return b.op(move.to == 9 ? Op::Upsample : Op::Resize, {x, scales}, {{"mode", mode}});

  const auto resize = [&](Value* image, Value* factors, const std::string& rounding) {
    ir::Attributes attributes = {{"mode", mode},
                                 {std::string(kMapping), std::string("asymmetric")}};
    if (mode == "nearest") attributes.set("nearest_mode", rounding);
    return b.op(Op::Resize, {image, move.to < 13 ? b.constant(Tensor()) : nullptr, factors},
                attributes);
  };
  if (mode != "nearest" || enlarges) return resize(x, scales, "floor");
  if (!fixed) unsupported("how it rounds depends on scales that are not constant");
  Scales down = *fixed;
  Scales up = *fixed;
  for (double& scale : down) scale = std::min(scale, 1.0);
  for (double& scale : up) scale = std::max(scale, 1.0);
  x = resize(x, store(move, down), "ceil");
  return down == *fixed ? x : resize(x, store(move, up), "floor");
}

Values from_plain(Move& move) {
  const ir::Node& node = move.node;
  Value* scales = node.input(1);
  if (const auto* listed = node.attributes.get<std::vector<float>>("scales")) {
    scales = store(move, {listed->begin(), listed->end()});
  }
  if (scales == nullptr) fail("it has no scales");
  const std::string mode = node.attributes.text("mode", "nearest");
  return {plain_resize(move, node.input(0), scales, mode == "bilinear" ? "linear" : mode)};
}

/// Gives the scales or sizes an entry for every axis.
void spell_out_axes(Move& move) {
  ir::Node& node = move.node;
  const Array x = move.input(0);
  if (node.attributes.text(kMapping, "") == "tf_crop_and_resize")
    unsupported("its region must list all axes");
  const Ints axes = ops::normalize_axes(node.attributes.integers("axes"), x.rank());
  const size_t input = node.input(kSizes) != nullptr ? kSizes : kScales;
  Value* others =
      input == kSizes ? move.b.op(Op::Shape, {x.value()}) : store(move, Scales(x.rank(), 1));
  Ints picks = ops::all_axes(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) picks[axes[i]] = x.rank() + static_cast<int64_t>(i);
  Value* both = emit::concat(move.b, {others, node.input(input)}, 0);
  node.set_input(input, emit::gather(move.b, both, 0, move.b.ints(picks)));
  node.attributes.erase("axes");
}

/// The scale of each axis, if it is constant and the sizes follow from it.
std::optional<Scales> scales_of(const ir::Node& node) {
  if (node.input(kSizes) == nullptr)
    return node.attributes.has("axes") ? std::nullopt : constant_scales(node.input(kScales));
  Scales scales;
  for (int64_t axis = 0; axis < node.input(0)->rank(); ++axis) {
    const auto ratio = sym::exact_div(node.output()->dim(axis), node.input(0)->dim(axis));
    if (!ratio || !ratio->is_constant()) return std::nullopt;
    scales.push_back(static_cast<double>(*ratio->constant()));
  }
  return scales;
}

bool is_plain(const ir::Node& node, const Scales& scales) {
  const std::string mode = node.attributes.text("mode", "nearest");
  const std::string mapping = node.attributes.text(kMapping, "half_pixel");
  const std::string rounding = node.attributes.text("nearest_mode", "round_prefer_floor");
  if (mode != "nearest") return mode == "linear" && mapping == "asymmetric";
  if (mapping == "asymmetric") return rounding == "floor" && only_enlarges(scales);
  // Under a whole scale, the nearest centre is that of the pixel in which a position lies.
  const auto is_whole = [](double scale) { return scale >= 1 && scale == std::floor(scale); };
  return mapping == "half_pixel" && rounding.starts_with("round") &&
         std::ranges::all_of(scales, is_whole);
}

/// By the composite, which gathers and blends where Resize cannot.
Value* interpolate(Move& move) {
  const ir::Node& node = move.node;
  const Shape& from = node.input(0)->shape();
  const Shape& to = node.output()->shape();
  const std::string mapping = node.attributes.text(kMapping, "half_pixel");
  emit::Resampling how = {.mode = node.attributes.text("mode", "nearest"),
                          .align_corners = mapping == "align_corners"};
  const auto scales = node.input(kSizes) == nullptr ? scales_of(node) : Scales{};
  bool exact = scales && from.size() > 2 && from.size() == to.size() &&
               is_float(node.input(0)->dtype()) &&
               (scales->empty() || scales->size() == from.size()) &&
               (how.mode == "linear" ||
                (how.mode == "cubic" && node.attributes.real("cubic_coeff_a", -0.75F) == -0.75F)) &&
               move.integer("exclude_outside", 0) == 0 &&
               (how.align_corners || mapping == "half_pixel" || mapping == "pytorch_half_pixel");
  for (size_t axis = 0; exact && axis < from.size(); ++axis) {
    const bool stays = from[axis] == to[axis] && (scales->empty() || (*scales)[axis] == 1);
    if (stays) continue;
    const bool doubles = !scales->empty() && (*scales)[axis] >= 2;
    exact = axis >= 2 && (scales->empty() || doubles || sym::known_unequal(from[axis], to[axis])) &&
            (mapping != "pytorch_half_pixel" || doubles || sym::known_unequal(to[axis], 1));
  }
  if (!exact) unsupported("it samples only at position / scale");
  if (!scales->empty()) how.scales.assign(scales->begin() + 2, scales->end());
  return emit::resize(move.b, node.input(0), {to.begin() + 2, to.end()}, how);
}

/// Where each element of an axis of the result lies in the input, in float32 as runtimes have it.
Array source_positions(Move& move, int64_t axis, const std::optional<double>& given_scale) {
  emit::Builder& b = move.b;
  const auto real = [&](const Expr& size) { return Array(b, b.integer(size, DType::Float32)); };
  const Expr in = move.node.input(0)->dim(axis);
  const Expr out = move.node.output()->dim(axis);
  const Array places = Array(b, emit::iota(b, out)).to(DType::Float32);
  const Array scale = given_scale ? places.like(*given_scale) : real(out) / real(in);
  const std::string mapping = move.node.attributes.text(kMapping, "half_pixel");
  if (mapping == "asymmetric") return places / scale;
  if (mapping == "align_corners") return places * real(in - 1) / real(sym::max(out - 1, 1));
  if (mapping == "tf_half_pixel_for_nn") return (places + 0.5) / scale;
  if (mapping != "half_pixel" && (mapping != "pytorch_half_pixel" || !sym::known_unequal(out, 1))) {
    unsupported("it has no mapping {}", quote(mapping));
  }
  return (places + 0.5) / scale - 0.5;
}

Value* gather_nearest(Move& move) {
  const ir::Node& node = move.node;
  const auto scales = node.input(kSizes) == nullptr ? scales_of(node) : Scales{};
  Array x = move.input(0);
  if (!scales || (!scales->empty() && std::ssize(*scales) != x.rank()))
    unsupported("its scales must be constant, for all axes");
  const std::string rounding = node.attributes.text("nearest_mode", "round_prefer_floor");
  const bool upwards = rounding == "ceil" || rounding == "round_prefer_floor";
  const double shift = !rounding.starts_with("round") ? 0 : upwards ? -0.5 : 0.5;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const auto scale = scales->empty() ? std::nullopt : std::optional((*scales)[axis]);
    if (scale ? *scale == 1 : x.dim(axis) == node.output()->dim(axis)) continue;
    const Array nearest =
        (source_positions(move, axis, scale) + shift).apply(upwards ? Op::Ceil : Op::Floor);
    x = x.gather(axis, minimum(maximum(nearest, 0.0), x.dim(axis) - 1).to(DType::Int64));
  }
  return x.value();
}

Values to_plain(Move& move) {
  const ir::Node& node = move.node;
  if (move.integer("antialias", 0) != 0 ||
      node.attributes.text("keep_aspect_ratio_policy", "stretch") != "stretch") {
    unsupported("it neither smooths nor keeps the aspect ratio");
  }
  // A region also counts along an axis that keeps its size.
  if (node.attributes.text(kMapping, "") == "tf_crop_and_resize")
    unsupported("it has no mapping {}", quote("tf_crop_and_resize"));
  const auto scales = scales_of(node);
  if (!scales || !is_plain(node, *scales)) {
    return {node.attributes.text("mode", "nearest") == "nearest" ? gather_nearest(move)
                                                                 : interpolate(move)};
  }
  return {plain_resize(move, node.input(0), store(move, *scales),
                       node.attributes.text("mode", "nearest"))};
}

Values resize(Move& move) {
  ir::Node& node = move.node;
  if (node.is(Op::Upsample) || move.from < 11) return from_plain(move);
  for (const size_t input : {kRegion, kScales, kSizes}) {
    if (ops::static_size(node.input(input)) == 0) node.set_input(input, nullptr);
  }
  // An empty list stands for all axes.
  if (node.attributes.integers("axes").empty()) node.attributes.erase("axes");
  if (node.input(kScales) == nullptr && node.input(kSizes) == nullptr)
    fail("it has neither scales nor sizes");
  if (move.to < 11) return to_plain(move);
  const std::string mapping = node.attributes.text(kMapping, "");
  if ((mapping == "half_pixel_symmetric" && move.to < 19) ||
      (mapping == "tf_half_pixel_for_nn" && move.to >= 13)) {
    unsupported("it has no mapping {}", mapping);
  }
  if (move.to < 18 && node.attributes.has("axes")) spell_out_axes(move);
  for (const size_t input : {kRegion, kScales}) {
    if (move.to < 13 && node.input(input) == nullptr)
      node.set_input(input, move.b.constant(Tensor()));
  }
  return {};
}

}  // namespace

void add_resize(Respellings& all) { all.add({Op::Resize, Op::Upsample}, resize); }

}  // namespace onnxsmith::opt::opset
