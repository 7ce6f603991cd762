// Fourier transforms, whole and by frames.
#include "emit/fourier.h"

#include <cmath>

#include "aten/lowerings/math/common.h"
#include "aten/lowerings/math/complex.h"
#include "emit/arithmetic.h"
#include "emit/layout.h"

namespace onnxsmith::aten::math {
namespace {

using emit::Planes;

/// Which side of a transform holds only half of a symmetric spectrum.
enum class Half : uint8_t { Neither, Output, Input };
/// By what a transform of n elements is divided, numbered as in PyTorch's `_fft_*` operators.
enum class Scaling : uint8_t { One, RootOfLength, Length };

Expr half_bins(const Expr& length) { return sym::floor_div(length, 2) + 1; }

Planes transform_axis(const Planes& x, int64_t axis, const Expr& length, Half half, bool inverse) {
  if (half == Half::Neither) return fourier_transform(x, axis, length, length, inverse);
  if (half == Half::Output) return fourier_transform(x, axis, length, half_bins(length), inverse);
  // Each bin but the first and the middle one also stands for its mirror image.
  const Planes weighted = x.map([&](const Array& whole) {
    const Array part = whole.slice(axis, 0, half_bins(length));
    const Array bin = part.positions(axis);
    return part * (((bin > 0) & (bin * 2 < length)).to(part.dtype()) + 1);
  });
  return {fourier_transform(weighted, axis, length, length, inverse).real, std::nullopt};
}

/// `half` is about the last of `axes`.
Planes transform(const Planes& given, const Ints& axes, const Shape& lengths, Half half,
                 bool inverse, Scaling scaling) {
  const DType result = floating(given.real.dtype());
  Planes x = given.map([&](const Array& part) { return part.to(working_type(result)); });
  if (axes.empty() || axes.size() != lengths.size())
    fail("a transform needs one length for each axis");
  if (half == Half::Output) x = transform_axis(x, axes.back(), lengths.back(), half, inverse);
  for (size_t i = 0; i + 1 < axes.size(); ++i) {
    x = transform_axis(x, axes[i], lengths[i], Half::Neither, inverse);
  }
  if (half != Half::Output) x = transform_axis(x, axes.back(), lengths.back(), half, inverse);

  const Array count = x.real.like(sym::product(lengths));
  return x.map([&](const Array& part) {
    if (scaling == Scaling::One) return part.to(result);
    return (part / (scaling == Scaling::Length ? count : count.apply(Op::Sqrt))).to(result);
  });
}

Datum as_result(const Planes& x, Half half) {
  return half == Half::Input ? Datum(x.real) : as_complex(x);
}

/// The functions of torch.fft. `kAxes` is how many axes they take by default, or 0 for all.
template <Half kHalf, bool kInverse, int kAxes>
Datum fft(Builder& b, const Call& call) {
  const Planes x = planes_of(b, call["self"]);
  const std::string_view sizes = kAxes == 1 ? "n" : "s";
  Shape lengths = call.has(sizes) ? call.sizes(sizes) : Shape();
  Ints trailing;
  const int64_t count = kAxes > 0 ? kAxes : lengths.empty() ? x.real.rank() : std::ssize(lengths);
  for (int64_t axis = -count; axis < 0; ++axis) trailing.push_back(axis);
  const Ints axes = wrap_axes(x.real, call.integers("dim", trailing));

  lengths.resize(axes.size(), -1);
  for (size_t i = 0; i < axes.size(); ++i) {
    const Expr& size = x.real.dim(axes[i]);
    const bool is_half = kHalf == Half::Input && i + 1 == axes.size();
    if (lengths[i] == -1) lengths[i] = is_half ? 2 * (size - 1) : size;
  }
  const std::string norm = call.text("norm", "backward");
  const Scaling plain = (norm == "backward") == kInverse ? Scaling::Length : Scaling::One;
  const Scaling scaling = norm == "ortho" ? Scaling::RootOfLength : plain;
  return as_result(transform(x, axes, lengths, kHalf, kInverse, scaling), kHalf);
}

/// Core ATen's three transforms.
Datum core_fft(Builder& b, const Call& call) {
  const Planes x = planes_of(b, call["self"]);
  const Ints axes = wrap_axes(x.real, call.integers("dim"));
  Shape lengths;
  for (const int64_t axis : axes) lengths.push_back(x.real.dim(axis));
  const bool to_real = call.has("last_dim_size");
  if (to_real) lengths.at(lengths.size() - 1) = call.size("last_dim_size");
  const Half half = to_real                        ? Half::Input
                    : call.flag("onesided", false) ? Half::Output
                                                   : Half::Neither;
  const auto scaling = static_cast<Scaling>(call.integer("normalization"));
  return as_result(transform(x, axes, lengths, half, !call.flag("forward", !to_real), scaling),
                   half);
}

template <bool kInverse>
Datum shift(Builder& b, const Call& call) {
  Array x = input(b, call);
  for (const int64_t axis : reduced_axes(x, call)) {
    const Expr length = x.dim(axis);
    const Expr cut = sym::floor_div(kInverse ? length : length + 1, 2);
    x = x.slice(axis, cut, length).append(x.slice(axis, 0, cut), axis);
  }
  return x;
}

template <bool kHalf>
Datum frequencies(Builder& b, const Call& call) {
  const int64_t length = call.integer("n");
  const auto n = static_cast<double>(length);
  return tabulate(
      b, kHalf ? length / 2 + 1 : length, call.dtype("dtype", DType::Float32),
      [&](double k) { return (kHalf || 2 * k < n ? k : k - n) / (n * call.real("d", 1)); });
}

/// Pads or crops the last axis.
Array pad_last(const Array& x, const Expr& before, const Expr& after,
               std::string_view mode = "constant") {
  require_rank(x.value(), 1, INT64_MAX);
  Shape begin(x.rank());
  Shape end(x.rank());
  begin.back() = before;
  end.back() = after;
  return x.with(emit::pad(x.builder(), x.value(), begin, end, mode));
}

/// The window, centred in a frame.
Array frame_window(Builder& b, const Call& call, DType dtype) {
  const int64_t frame = call.integer("n_fft");
  const int64_t length = call.integer("win_length", frame);
  const Array window =
      call.has("window") ? input(b, call, "window", dtype) : emit::full(b, {length}, 1, dtype);
  return pad_last(window, (frame - length) / 2, frame - length - (frame - length) / 2);
}

int64_t hop_length(const Call& call) {
  const int64_t hop = call.integer("hop_length", call.integer("n_fft") / 4);
  if (hop <= 0) fail("hop_length is not positive");
  return hop;
}

Datum stft(Builder& b, const Call& call) {
  const Planes signal = planes_of(b, call["self"]);
  const int64_t frame = call.integer("n_fft");
  const int64_t hop = hop_length(call);
  const Array window = frame_window(b, call, signal.real.dtype());
  const Planes frames = signal.map([&](Array x) {
    if (call.flag("center", call.target() == "aten.stft.center")) {
      const std::string mode = call.text("pad_mode", "reflect");
      x = pad_last(x, frame / 2, frame / 2,
                   mode == "replicate"  ? "edge"
                   : mode == "circular" ? "wrap"
                                        : mode);
    } else if (call.flag("align_to_window", false)) {
      const int64_t margin = (frame - call.integer("win_length", frame)) / 2;
      x = pad_last(x, margin, margin);
    }
    const Array starts = Array(b, emit::iota(b, sym::floor_div(x.dim(-1) - frame, hop) + 1)) * hop;
    return x.gather(-1, starts.unsqueeze({1}) + window.positions(0)) * window;
  });
  const Half half = call.flag("onesided", !signal.imag) ? Half::Output : Half::Neither;
  const Scaling scaling = call.flag("normalized", false) ? Scaling::RootOfLength : Scaling::One;
  const Planes spectra =
      transform(frames, {-1}, {frame}, half, false, scaling).map([](const Array& part) {
        return part.swap_axes(-1, -2);
      });
  if (call.flag("return_complex", signal.imag.has_value())) return as_complex(spectra);
  return spectra.real.unsqueeze({-1}).append(spectra.imag->unsqueeze({-1}), -1);
}

/// Adds up [..., count, frame] with each frame `hop` later than the one before.
Array overlap_add(const Array& frames, int64_t frame, int64_t hop) {
  const Expr& count = frames.dim(-2);
  const int64_t pieces = (frame + hop - 1) / hop;
  const auto with_last = [&](const Array& x, const Shape& last) {
    Shape shape(frames.shape().begin(), frames.shape().end() - 2);
    shape.insert(shape.end(), last.begin(), last.end());
    return x.reshape(shape);
  };
  const Array cut = with_last(pad_last(frames, 0, pieces * hop - frame), {count, pieces, hop});
  const Array rows = with_last(cut.swap_axes(-2, -3), {pieces, count * hop});
  // Reading the padded rows as shorter ones moves each a hop further than the last.
  const Expr length = (count + pieces - 1) * hop;
  const Array flat = with_last(pad_last(rows, 0, pieces * hop), {pieces * (length + hop)});
  const Array skewed = with_last(flat.slice(-1, 0, pieces * length), {pieces, length});
  return skewed.sum({-2}).slice(-1, 0, frame + (count - 1) * hop);
}

Datum istft(Builder& b, const Call& call) {
  const int64_t frame = call.integer("n_fft");
  const int64_t hop = hop_length(call);
  const Planes spectra =
      planes_of(b, call["self"]).map([](const Array& part) { return part.swap_axes(-1, -2); });
  const Half half = call.flag("return_complex", false) ? Half::Neither : Half::Input;
  const Scaling scaling = call.flag("normalized", false) ? Scaling::RootOfLength : Scaling::Length;
  const Array window = frame_window(b, call, spectra.real.dtype());
  const Array envelope =
      overlap_add((window * window).expand({spectra.real.dim(-2), frame}), frame, hop);

  const Expr start = call.flag("center", true) ? frame / 2 : 0;
  const Expr length = call.size("length", envelope.dim(0) - 2 * start);
  const Planes signal =
      transform(spectra, {-1}, {frame}, half, true, scaling).map([&](const Array& frames) {
        const Array kept =
            (overlap_add(frames * window, frame, hop) / envelope).slice(-1, start, start + length);
        return pad_last(kept, 0, length - kept.dim(-1));
      });
  return as_result(signal, half);
}

template <Half kHalf, bool kInverse>
void add_family(Registry& registry, std::string_view name) {
  registry.add(formatted("aten.fft_{}", name), fft<kHalf, kInverse, 1>);
  registry.add(formatted("aten.fft_{}2", name), fft<kHalf, kInverse, 2>);
  registry.add(formatted("aten.fft_{}n", name), fft<kHalf, kInverse, 0>);
}

}  // namespace

void register_fourier(Registry& registry) {
  add_family<Half::Neither, false>(registry, "fft");
  add_family<Half::Neither, true>(registry, "ifft");
  add_family<Half::Output, false>(registry, "rfft");
  add_family<Half::Output, true>(registry, "ihfft");
  add_family<Half::Input, false>(registry, "hfft");
  add_family<Half::Input, true>(registry, "irfft");
  registry.add({"aten._fft_c2c", "aten._fft_r2c", "aten._fft_c2r"}, core_fft);
  registry.add("aten.fft_fftshift", shift<false>);
  registry.add("aten.fft_ifftshift", shift<true>);
  registry.add("aten.fft_fftfreq", frequencies<false>);
  registry.add("aten.fft_rfftfreq", frequencies<true>);
  registry.add("aten.stft", stft);
  registry.add("aten.istft", istft);
}

}  // namespace onnxsmith::aten::math
