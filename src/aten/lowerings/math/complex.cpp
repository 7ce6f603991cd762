#include "aten/lowerings/math/complex.h"

#include <cmath>
#include <numbers>

#include "aten/lowerings/math/common.h"
#include "aten/target.h"

namespace onnxsmith::aten {
namespace math {
namespace {

using emit::Planes;

/// Their own lowerings take complex tensors.
constexpr std::string_view kAware =
    "angle imag istft stft view_as_real _fft_c2c _fft_c2r fft_fft fft_fft2 fft_fftn fft_hfft "
    "fft_hfft2 fft_hfftn fft_ifft fft_ifft2 fft_ifftn fft_irfft fft_irfft2 fft_irfftn";
/// They give the same for a tensor and for its real part.
constexpr std::string_view kMeasuring = "dim numel real size sym_numel sym_size";
/// They are linear in all their data together, so they apply to each part.
constexpr std::string_view kLinear =
    "_to_copy _unsafe_view add alias cat chunk clone concat concatenate constant_pad_nd contiguous "
    "copy cumsum detach diagonal diff empty empty_like expand fft_fftshift fft_ifftshift flatten "
    "flip gather index index_put index_select lift_fresh_copy mean movedim narrow neg new_empty "
    "new_zeros pad permute repeat reshape resolve_conj resolve_neg roll select select_scatter "
    "slice slice_scatter split split_with_sizes squeeze stack sub sum swapaxes t tile to transpose "
    "tril triu unbind unflatten unsqueeze view where zeros zeros_like";
constexpr std::string_view kData = "self other input tensors src values value append prepend";
/// They are linear in each of two tensors.
constexpr std::string_view kBilinear = "bmm dot einsum kron matmul mm mul mv outer tensordot";

DType part_type(DType dtype) {
  return dtype == DType::Complex128 ? DType::Float64 : DType::Float32;
}

/// `call`, with `change(name, datum)` in place of each argument and of each item of a list.
template <typename Change>
Call changed(const Call& call, Change change) {
  std::vector<NamedDatum> arguments;
  for (const auto& [name, datum] : call.arguments()) {
    const auto* list = datum.template get<Datum::List>();
    if (list == nullptr) {
      arguments.push_back({name, change(name, datum)});
      continue;
    }
    Datum::List items;
    for (const Datum& item : *list) items.push_back(change(name, item));
    arguments.push_back({name, items});
  }
  return {call.target(), std::move(arguments)};
}

Call on_part(Builder& b, const Call& call, bool imaginary) {
  return changed(call, [&](std::string_view name, const Datum& datum) -> Datum {
    if (const auto* complex = datum.get<Complex>())
      return imaginary ? complex->imag : complex->real;
    if (const auto* dtype = datum.get<DType>(); dtype != nullptr && is_complex(*dtype)) {
      return Datum(part_type(*dtype));
    }
    if (!imaginary || datum.is_none() || !is_listed(name, kData)) return datum;
    return datum.tensor() != nullptr ? Datum(planes_of(b, datum).imag_or_zero()) : Datum(Expr(0));
  });
}

Datum paired(const Datum& real, const Datum& imag) {
  const auto* reals = real.get<Datum::List>();
  if (reals == nullptr) return Complex{real.tensor(), imag.tensor()};
  Datum::List items;
  for (size_t i = 0; i < reals->size(); ++i) {
    items.push_back(paired((*reals)[i], imag.get<Datum::List>()->at(i)));
  }
  return items;
}

Datum linear(Builder& b, const Call& call, Lowering real_form) {
  const DType target = call.dtype("dtype", DType::Complex64);
  if (!is_complex(target) || (call.has("dtype") && aten_name(call.target()) == "view")) {
    unsupported("it converts between complex and real tensors; use .real or torch.view_as_real");
  }
  if (aten_name(call.target()) == "to" && call.has("other")) {
    unsupported("it takes its type from a tensor, and one is complex; name the type");
  }
  // Such a write drops the imaginary part.
  if (is_listed(aten_name(call.target()), "copy select_scatter slice_scatter") &&
      call["self"].get<Complex>() == nullptr) {
    unsupported("only one of its result and the tensor that it writes to is complex");
  }
  return paired(real_form(b, on_part(b, call, false)), real_form(b, on_part(b, call, true)));
}

Datum bilinear(Builder& b, const Call& call, Lowering real_form) {
  int factors = 0;
  const auto term = [&](bool first, bool second) {
    factors = 0;
    const Call parts = changed(call, [&](std::string_view /*name*/, const Datum& datum) -> Datum {
      const auto* complex = datum.get<Complex>();
      if (complex == nullptr) return datum;
      return (factors++ == 0 ? first : second) ? complex->imag : complex->real;
    });
    return Array(b, real_form(b, parts).tensor());
  };
  const Array real = term(false, false);
  if (factors > 2) unsupported("it multiplies more than two complex tensors at once");
  if (factors == 1) return as_complex({real, term(true, false)});
  return as_complex({real - term(true, true), term(true, false) + term(false, true)});
}

Datum divide(Builder& b, const Call& call, Lowering real_form) {
  if (call["other"].get<Complex>() == nullptr) return bilinear(b, call, real_form);
  const Call reals = on_part(b, call, false);
  const auto [a, c] = operands(b, reals);
  const auto [i, d] = operands(b, on_part(b, call, true), a.dtype());
  // Scaling the divisor first keeps its square in range.
  const Array size = hypot(c, d);
  const Array cosine = c / size;
  const Array sine = d / size;
  return as_complex({(a * cosine + i * sine) / size, (i * cosine - a * sine) / size});
}

Datum from_polar(const Array& radius, const Array& angle) {
  return as_complex({radius * angle.apply(Op::Cos), radius * angle.apply(Op::Sin)});
}

Datum angle(Builder& b, const Call& call) {
  const Planes z = planes_of(b, call["self"]);
  if (z.imag) return atan2(*z.imag, z.real);
  const Array x = floating_input(b, call);
  return where(x.is_nan(), x, (x < 0).to(x.dtype()) * std::numbers::pi);
}

Datum view_as_real(Builder& b, const Call& call) {
  const Planes z = planes_of(b, call["self"]);
  return z.real.unsqueeze({-1}).append(z.imag_or_zero().unsqueeze({-1}), -1);
}

Datum view_as_complex(Builder& b, const Call& call) {
  const Array pairs = input(b, call);
  return as_complex({pairs.select(-1, 0), pairs.select(-1, 1)});
}

Datum complex(Builder& b, const Call& call) {
  const Array real = input(b, call, "real");
  const Array imag = input(b, call, "imag");
  const Shape shape = (real + imag).shape();
  return as_complex({real.expand(shape), imag.expand(shape)});
}

}  // namespace

emit::Planes planes_of(Builder& b, const Datum& datum) {
  if (const auto* parts = datum.get<Complex>())
    return {Array(b, parts->real), Array(b, parts->imag)};
  if (datum.tensor() == nullptr) fail("an argument is not a tensor");
  return {Array(b, datum.tensor()), std::nullopt};
}

Datum as_complex(const emit::Planes& planes) {
  return Complex{planes.real.value(), planes.imag_or_zero().value()};
}

void register_complex(Registry& registry) {
  registry.add("aten.complex", complex);
  registry.add("aten.polar", [](Builder& b, const Call& call) {
    return from_polar(input(b, call, "abs"), input(b, call, "angle"));
  });
  registry.add("aten.view_as_complex", view_as_complex);
  registry.add("aten.view_as_real", view_as_real);
  registry.add("aten.imag", [](Builder& b, const Call& call) -> Datum {
    return planes_of(b, call["self"]).imag_or_zero();
  });
  registry.add("aten.angle", angle);
}

}  // namespace math

Datum lower_complex(Builder& b, const Call& call, Lowering real_form) {
  using namespace math;
  const std::string_view name = aten_name(call.target());
  if (is_listed(name, kAware)) return real_form(b, call);
  if (is_listed(name, kMeasuring)) return real_form(b, on_part(b, call, false));
  if (is_listed(name, kLinear)) return linear(b, call, real_form);
  if (is_listed(name, kBilinear)) return bilinear(b, call, real_form);
  if (is_listed(name, "div true_divide")) return divide(b, call, real_form);
  if (const auto* z = call["self"].get<Complex>()) {
    const Array real(b, z->real);
    const Array imag(b, z->imag);
    if (is_listed(name, "conj _conj conj_physical _conj_physical"))
      return as_complex({real, -imag});
    if (is_listed(name, "abs absolute")) return hypot(real, imag);
    if (name == "exp") return from_polar(real.apply(Op::Exp), imag);
    if (name == "log") return as_complex({hypot(real, imag).apply(Op::Log), atan2(imag, real)});
    if (name == "square" || (name == "pow" && call["exponent"].number() == 2)) {
      return as_complex({real * real - imag * imag, 2 * real * imag});
    }
  }
  unsupported("it has no form for complex tensors; compute on torch.view_as_real instead");
}

}  // namespace onnxsmith::aten
