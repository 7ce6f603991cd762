// DFT, STFT and their windows. The transforms hold a complex number along the last axis.
#include "emit/fourier.h"

#include "emit/arithmetic.h"
#include "ops/views.h"
#include "opt/opset/move.h"

namespace onnxsmith::opt::opset {
namespace {

constexpr int kFirstWithTransforms = 17;

emit::Planes to_planes(const Array& x) {
  const int64_t last = x.rank() - 1;
  if (x.dim(last) == 1) return {x.squeeze({last}), std::nullopt};
  if (x.dim(last) != 2) unsupported("it is not known whether its input is real or complex");
  return {x.select(last, 0), x.select(last, 1)};
}

Value* from_planes(const emit::Planes& planes, DType dtype) {
  const int64_t last = planes.real.rank();
  return planes.real.unsqueeze({last})
      .append(planes.imag_or_zero().unsqueeze({last}), last)
      .to(dtype)
      .value();
}

Expr bin_count(const Expr& length, bool one_sided) {
  return one_sided ? sym::floor_div(length, 2) + 1 : length;
}

Values transform(Move& move) {
  ir::Node& node = move.node;
  if (move.rises_to(20)) {
    node.set_input(2, move.b.integer(move.integer("axis", 1)));
    node.attributes.erase("axis");
  } else if (move.falls_below(20)) {
    const int64_t axis = node.input(2) != nullptr ? move.constant(2, "axis").at(0) : -2;
    node.attributes.set("axis", ops::normalize_axis(axis, node.input(0)->rank()));
    node.set_input(2, nullptr);
  }
  if (!move.falls_below(kFirstWithTransforms)) return {};

  const bool inverse = move.integer("inverse", 0) != 0;
  const bool one_sided = move.integer("onesided", 0) != 0;
  if (inverse && one_sided) unsupported("the inverse of half a spectrum needs DFT");
  const Array x = move.input(0);
  const int64_t axis = move.axis(1);
  const Expr length = node.input(1) != nullptr ? move.scalar(1) : x.dim(axis);
  const emit::Planes result = emit::fourier_transform(to_planes(x.precise()), axis, length,
                                                      bin_count(length, one_sided), inverse);
  return {from_planes(
      inverse ? result.map([&](const Array& part) { return part / length; }) : result, x.dtype())};
}

Values short_time_transform(Move& move) {
  if (!move.falls_below(kFirstWithTransforms)) return {};
  const Array signal = move.input(0);
  const bool has_window = move.node.input(2) != nullptr;
  if (!has_window && move.node.input(3) == nullptr)
    unsupported("it needs a window or a frame length");
  const Expr step = move.scalar(1);
  const Expr length = has_window ? move.input(2).dim(0) : move.scalar(3);
  const auto count_to = [&](const Expr& count) { return signal.with(emit::iota(move.b, count)); };
  const Array starts = count_to(sym::floor_div(signal.dim(1) - length, step) + 1) * step;
  const Array positions = starts.unsqueeze({1}) + count_to(length);
  // ONNX Runtime also takes a real signal without the last axis.
  const emit::Planes planes = signal.rank() == 2 ? emit::Planes{signal.precise(), std::nullopt}
                                                 : to_planes(signal.precise());
  const emit::Planes frames = planes.map([&](const Array& part) {
    return has_window ? part.gather(1, positions) * move.input(2).precise()
                      : part.gather(1, positions);
  });
  const Expr bins = bin_count(length, move.integer("onesided", 1) != 0);
  return {from_planes(emit::fourier_transform(frames, 2, length, bins, false), signal.dtype())};
}

/// Opset 29 made its coefficients attributes, whose defaults are not the numbers that it had.
Values hamming_window(Move& move) {
  constexpr float kOldAlpha = 25.0F / 46;
  constexpr float kOldBeta = 21.0F / 46;
  ir::Attributes& attributes = move.node.attributes;
  if (move.rises_to(29)) {
    attributes.set("alpha", kOldAlpha);
    attributes.set("beta", kOldBeta);
  } else if (move.falls_below(29)) {
    if (attributes.real("alpha", 0) != kOldAlpha || attributes.real("beta", 0) != kOldBeta)
      unsupported("its coefficients are 25/46 and 21/46");
    attributes.erase("alpha");
    attributes.erase("beta");
  }
  return {};
}

}  // namespace

void add_fourier(Respellings& all) {
  all.add({Op::DFT}, transform);
  all.add({Op::HammingWindow}, hamming_window);
  all.add({Op::STFT}, short_time_transform);
}

}  // namespace onnxsmith::opt::opset
