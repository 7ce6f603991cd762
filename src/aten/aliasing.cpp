#include "aten/aliasing.h"

#include <algorithm>
#include <string>
#include <unordered_map>

#include "aten/lowerings/layout/common.h"
#include "aten/plan.h"
#include "aten/target.h"

namespace onnxsmith::aten {
namespace {

/// What is known about an operator beyond `views_of`. One that is not listed gives new tensors of
/// an unknown layout.
enum class Behaviour : uint8_t {
  // These give new tensors.
  Contiguous,
  /// Contiguous if all operands are.
  Follows,
  Pointwise,
  /// Has the layout of `self`, unless it is given a memory format.
  Copies,

  /// Gives `self`.
  Same,
  /// A view if the strides allow one.
  Reshapes,
  /// `self` if that has the memory format.
  MakesContiguous,
  /// `self` if that has the type and the memory format.
  Converts,
  /// `self` unless it drops something.
  Drops,
  /// Views of its operands, one each.
  AddsAxes,
  Broadcasts,
  Einsum,
  /// May give views of its operands.
  Unknown,
};

const std::unordered_map<std::string_view, Behaviour>& behaviours() {
  static const auto all = [] {
    std::unordered_map<std::string_view, Behaviour> made;
    const auto add = [&](Behaviour behaviour, std::string_view names) {
      for (const std::string_view name : split(names, ' ')) made[name] = behaviour;
    };
    add(Behaviour::Contiguous,
        "_log_softmax _safe_softmax _softmax addmm arange baddbmm bmm cumprod cumsum embedding eye "
        "gather index_select layer_norm linear linspace log_softmax masked_select matmul mm "
        "native_layer_norm new_empty new_full new_ones new_zeros one_hot repeat "
        "repeat_interleave scalar_tensor softmax take tile");
    add(Behaviour::Follows,
        "_native_batch_norm_legit_no_training adaptive_avg_pool1d adaptive_avg_pool2d "
        "adaptive_avg_pool3d all amax amin any argmax argmin avg_pool1d avg_pool2d avg_pool3d "
        "batch_norm cat concat concatenate constant_pad_nd conv1d conv2d conv3d conv_transpose1d "
        "conv_transpose2d conv_transpose3d convolution flip glu group_norm hstack index index_add "
        "index_copy index_fill index_put instance_norm masked_fill max max_pool1d max_pool2d "
        "max_pool3d mean min outer pad prod rms_norm roll scatter scatter_add select_scatter "
        "slice_scatter stack std sum tril triu upsample_bicubic2d upsample_bilinear2d "
        "upsample_linear1d upsample_nearest1d upsample_nearest2d upsample_nearest3d "
        "upsample_trilinear3d var vstack");
    add(Behaviour::Pointwise,
        "__and__ __or__ __xor__ abs acos add addcdiv addcmul asin atan atan2 bitwise_and "
        "bitwise_not bitwise_or bitwise_xor ceil celu clamp clamp_max clamp_min clip cos cosh div "
        "elu eq erf exp exp2 expm1 floor floor_divide fmod ge gelu gt hardsigmoid hardswish "
        "hardtanh le leaky_relu lerp log log10 log1p log2 logical_and logical_not logical_or "
        "logical_xor lt maximum minimum mish mul nan_to_num ne neg pow reciprocal relu relu6 "
        "remainder round rsqrt selu sigmoid sign silu sin sinh softplus sqrt square sub tan tanh "
        "true_divide trunc where");
    add(Behaviour::Copies,
        "_to_copy clone empty empty_like full full_like lift_fresh_copy ones ones_like rand "
        "rand_like randn randn_like zeros zeros_like");
    add(Behaviour::Same, "_conj conj conj_physical cpu real to_dense");
    add(Behaviour::Reshapes, "flatten reshape reshape_as");
    add(Behaviour::MakesContiguous, "contiguous ravel");
    add(Behaviour::Converts, "to type_as");
    add(Behaviour::Drops, "alpha_dropout dropout feature_alpha_dropout feature_dropout");
    add(Behaviour::AddsAxes, "atleast_1d atleast_2d atleast_3d");
    add(Behaviour::Broadcasts, "broadcast_tensors");
    add(Behaviour::Einsum, "einsum");
    add(Behaviour::Unknown,
        "cartesian_prod imag meshgrid pin_memory sum_to_size view_as_complex view_as_real");
    return made;
  }();
  return all;
}

/// The order of axes that an equation like "ij->ji" asks for, if that is all that it does.
std::optional<Ints> einsum_order(std::string equation) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string given = equation.substr(0, arrow);
  std::string wanted = arrow == equation.npos ? given : equation.substr(arrow + 2);
  if (arrow == equation.npos) std::ranges::sort(wanted);
  Ints order;
  for (const char letter : wanted) {
    if (std::ranges::count(given, letter) != 1) return std::nullopt;
    order.push_back(static_cast<int64_t>(given.find(letter)));
  }
  return order.size() == given.size() ? std::optional(order) : std::nullopt;
}

const Shape& shape_of(const Datum& tensor) { return real_part(tensor)->shape(); }

bool same_type(const Datum& first, const Datum& second) {
  return real_part(first)->dtype() == real_part(second)->dtype() &&
         (first.tensor() == nullptr) == (second.tensor() == nullptr);
}

class Placer {
 public:
  Placer(Memory& memory, const Instruction& instruction, const Call& call,
         std::span<Place* const> operands)
      : memory_(memory),
        instruction_(instruction),
        call_(call),
        name_(aten_name(call.target())),
        operands_(operands),
        views_(views_of(call)) {
    const auto found = behaviours().find(name_);
    if (found != behaviours().end()) behaviour_ = found->second;
    if (call.is_complex() && behaviour_ == Behaviour::Same) behaviour_ = Behaviour::Unknown;
  }

  Place* place(size_t index, const Datum& value) const {
    if (!behaviour_) {
      return views_ ? view(views_->at(index), value) : memory_.allocate(value, std::nullopt);
    }
    switch (*behaviour_) {
      case Behaviour::Same:
        return operand(0);
      case Behaviour::Reshapes:
        return reshaped(value);
      case Behaviour::MakesContiguous:
        return in_format(value, call_.text("memory_format", "contiguous_format"));
      case Behaviour::Converts:
        return converted(value);
      case Behaviour::Drops:
        return call_.flag("train", false) && call_["p"].number() != 0 ? fresh(value) : operand(0);
      case Behaviour::AddsAxes:
        return view(layout::at_least_view(operand(index)->shape(), name_[8] - '0'), value, index);
      case Behaviour::Broadcasts:
        return view({.kind = View::Kind::Expand, .shape = shape_of(value)}, value, index);
      case Behaviour::Einsum:
        return einsum(value);
      case Behaviour::Unknown:
        return possible_view(value, std::nullopt, operands_.size() == 1 ? 0 : index);
      default:
        return fresh(value);
    }
  }

 private:
  Place* operand(size_t index) const {
    if (index >= operands_.size()) fail("a tensor operand is missing");
    return operands_[index];
  }

  Place* view(View view, const Datum& value, size_t of = 0) const {
    return memory_.add_view(operand(of), std::move(view), value);
  }

  Place* possible_view(const Datum& value, std::optional<Layout> layout, size_t of = 0) const {
    return memory_.add_possible_view(
        operand(of), value, std::move(layout),
        formatted("whether {} copies depends on a dynamic size or on strides. Call .clone() on its "
                  "result to have a copy, or use .view() to share the elements",
                  describe(instruction_)));
  }

  Place* fresh(const Datum& value) const {
    return memory_.allocate(
        value, real_part(value)->has_shape() ? fresh_layout(shape_of(value)) : std::nullopt);
  }

  std::optional<Layout> fresh_layout(const Shape& shape) const {
    const std::string format = call_.text("memory_format", "preserve_format");
    if (format != "preserve_format") return dense_layout(shape, format);
    if (behaviour_ == Behaviour::Contiguous || operands_.empty() || shape.size() < 2) {
      return dense_layout(shape);
    }
    std::vector<Layout> layouts;
    const bool by_self = behaviour_ == Behaviour::Copies || behaviour_ == Behaviour::Converts;
    for (const Place* place : by_self ? operands_.first(1) : operands_) {
      if (!place->layout) return std::nullopt;
      layouts.push_back(*place->layout);
    }
    if (by_self || behaviour_ == Behaviour::Pointwise) return pointwise_layout(shape, layouts);
    // The stride of an axis of size 1 counts here: it can make a convolution channels-last.
    const bool contiguous = std::ranges::all_of(layouts, [](const Layout& layout) {
      return layout.strides == dense_layout(layout.shape).strides;
    });
    if (!contiguous || behaviour_ != Behaviour::Follows) return std::nullopt;
    return dense_layout(shape);
  }

  Place* reshaped(const Datum& value) const {
    const Place& self = *operand(0);
    const View& reshape = views_->front();
    std::optional<bool> shares = true;
    if (reshape.shape != self.shape()) {
      shares = self.layout ? can_view_as(*self.layout, reshape.shape) : std::nullopt;
    }
    if (!shares) return possible_view(value, std::nullopt);
    return *shares ? view(reshape, value) : memory_.allocate(value, dense_layout(reshape.shape));
  }

  Place* in_format(const Datum& value, std::string_view format) const {
    const Place& self = *operand(0);
    if (format == "preserve_format") return operand(0);
    const auto shares = self.layout
                            ? same_strides(*self.layout, dense_layout(self.layout->shape, format))
                            : std::nullopt;
    if (shares == true) return view({.shape = shape_of(value)}, value);
    const Layout layout = dense_layout(shape_of(value), format);
    return shares ? memory_.allocate(value, layout) : possible_view(value, layout);
  }

  Place* converted(const Datum& value) const {
    const Place& self = *operand(0);
    if (!same_type(value, self.tensor) || call_.flag("copy", false)) return fresh(value);
    const std::string format = call_.text("memory_format", "preserve_format");
    if (format == "preserve_format") return operand(0);
    // Unlike `contiguous`, this goes by the format that the strides resemble.
    if (self.layout) {
      const Layout wanted = dense_layout(self.layout->shape, format);
      if (self.layout->strides == wanted.strides) return operand(0);
      const std::string_view other = format == "contiguous_format" ? "channels_last" : "";
      const bool is_other = self.layout->strides == dense_layout(wanted.shape, other).strides;
      if (is_other && shape_of(value).size() == 4 && same_strides(*self.layout, wanted) == false) {
        return fresh(value);
      }
    }
    return possible_view(value, std::nullopt);
  }

  Place* einsum(const Datum& value) const {
    if (operands_.size() != 1) return fresh(value);
    const auto order = einsum_order(call_.text("equation", ""));
    if (!order) return possible_view(value, std::nullopt);
    return view({.kind = View::Kind::Permute, .shape = shape_of(value), .axes = *order}, value);
  }

  Memory& memory_;
  const Instruction& instruction_;
  const Call& call_;
  std::string_view name_;
  std::span<Place* const> operands_;
  std::optional<std::vector<View>> views_;
  std::optional<Behaviour> behaviour_;
};

}  // namespace

std::vector<Place*> place_results(Memory& memory, const Instruction& instruction, const Call& call,
                                  std::span<Place* const> operands, const Datum& result) {
  const auto* items = result.get<Datum::List>();
  if (items == nullptr && real_part(result) == nullptr) return {};
  const Placer placer(memory, instruction, call, operands);
  if (items == nullptr) return {placer.place(0, result)};
  std::vector<Place*> places;
  for (const Datum& item : *items) {
    places.push_back(real_part(item) != nullptr ? placer.place(places.size(), item) : nullptr);
  }
  return places;
}

}  // namespace onnxsmith::aten
