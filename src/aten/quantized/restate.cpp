// The walk over the program, and the ordinary operators that take quantized tensors.
#include "aten/quantized/restate.h"

#include <algorithm>
#include <cmath>

#include "aten/plan.h"
#include "aten/quantized/restater.h"
#include "aten/target.h"
#include "base/error.h"

namespace onnxsmith::aten {
namespace quantized {
namespace {

constexpr std::string_view kSources =
    "_make_per_channel_quantized_tensor _make_per_tensor_quantized_tensor quantize_per_channel "
    "quantize_per_tensor quantize_per_tensor_dynamic";

/// They give the number that they take.
constexpr std::string_view kNumberCarriers =
    "aten.detach aten.item aten.lift_fresh_copy aten.scalar_tensor math.trunc torch.sym_float";

constexpr std::string_view kQueries = "dim len numel size sym_numel sym_size";
/// They leave the elements as they are, in eval mode.
constexpr std::string_view kIdle =
    "alias clone contiguous cpu detach dropout feature_dropout lift_fresh_copy to";
constexpr std::string_view kViews =
    "as_strided chunk expand expand_as flatten movedim narrow permute reshape reshape_as select "
    "slice split split_with_sizes squeeze swapaxes t transpose unbind unflatten unsqueeze view "
    "view_as";
constexpr std::string_view kAverages =
    "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d avg_pool1d avg_pool2d avg_pool3d "
    "mean upsample_bilinear2d";
/// With those, they keep the scale and zero point of their input.
constexpr std::string_view kKeepers =
    "cat channel_shuffle clamp clamp_max clamp_min clip concat constant_pad_nd flip gather gelu "
    "hardtanh index index_select leaky_relu masked_fill max max_pool1d max_pool2d max_pool3d min "
    "pad pixel_shuffle pixel_unshuffle reflection_pad1d reflection_pad2d relu6 repeat "
    "replication_pad1d replication_pad2d roll sort stack threshold topk "
    "upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact2d "
    "_upsample_nearest_exact3d";
constexpr std::string_view kBounded = "hardsigmoid sigmoid tanh";
/// They give no quantized tensor.
constexpr std::string_view kConsumers = "argmax argmin eq ge gt le lt ne";
constexpr std::string_view kGivingLists = "chunk split split_with_sizes unbind";

/// The name that `restate_operator` takes; empty for another operator.
std::string_view quantized_name(std::string_view target) {
  const std::string_view stem = without_overload(target);
  if (stem.starts_with("quantized.") || stem.starts_with("_quantized.")) {
    return stem.substr(stem.find('.') + 1);
  }
  return aten_name(target).starts_with("quantized_") ? aten_name(target) : "";
}

/// PyTorch spreads the codes over the range of such a function.
Quantization bounded(std::string_view name, DType dtype) {
  const double low = lowest(dtype);
  return name == "tanh" ? Quantization{{2.0 / 256}, {low + 128}, dtype}
                        : Quantization{{1.0 / 256}, {low}, dtype};
}

}  // namespace

Program Restater::run() {
  for (const Instruction& instruction : source_.main.instructions) {
    instruction_ = &instruction;
    try {
      restate();
    } catch (const Unsupported& error) {
      unsupported("cannot export {}: {}", describe(instruction), error.what());
    } catch (const std::exception& error) {
      fail("cannot export {}: {}", describe(instruction), error.what());
    }
  }
  for (const Argument& result : source_.main.results)
    program_.main.results.push_back(codes(result));
  return std::move(program_);
}

void Restater::restate() {
  const std::string_view target = instruction_->target;
  if (const std::string_view name = quantized_name(target); !name.empty()) {
    restate_operator(*this, name);
    return;
  }
  if (restate_conversion(aten_name(target))) return;
  if (std::ranges::none_of(instruction_->arguments,
                           [&](const NamedArgument& x) { return is_quantized(x.argument); })) {
    note_number();
    program_.main.instructions.push_back(*instruction_);
  } else if (target == "operator.getitem" && find(instruction_->arguments[0].argument) == nullptr) {
    take_item(lists_.at(std::get<Ref>(instruction_->arguments[0].argument.value).name));
  } else {
    const std::string_view name = aten_name(target);
    const bool in_place = name.ends_with('_');
    pass_through(name.substr(0, name.size() - (in_place ? 1 : 0)));
    if (in_place && !is_listed(name, "detach_ dropout_ feature_dropout_")) write_back();
  }
}

void Restater::note_number() {
  if (!is_listed(without_overload(instruction_->target), kNumberCarriers)) return;
  const auto known = number(instruction_->arguments.at(0).argument);
  const bool truncates = instruction_->target == "math.trunc";
  if (known) numbers_[instruction_->results.at(0)] = truncates ? std::trunc(*known) : *known;
}

bool Restater::restate_conversion(std::string_view name) {
  const Argument& self = argument("self");
  if (name == "dequantize" || name == "int_repr") {
    give(name == "dequantize" ? floats(instruction_->arguments.at(0).argument) : codes(self));
    return true;
  }
  if (name == "q_scale" || name == "q_zero_point") {
    const Quantization& of = first().quantization;
    const double known = known_number(name == "q_scale" ? of.scale : of.zero_point);
    numbers_[instruction_->results.at(0)] = known;
    give(call(name == "q_scale" ? "torch.sym_float" : "math.trunc", {{"", {known}}}));
    return true;
  }
  if (!is_listed(name, kSources)) return false;

  const auto* dtype = std::get_if<DType>(&argument("dtype").value);
  const bool is_plural = name == "quantize_per_channel";
  Quantization quantization = {argument(is_plural ? "scales" : "scale"),
                               argument(is_plural ? "zero_points" : "zero_point"),
                               dtype != nullptr ? *dtype : DType::UInt8, argument("axis")};
  if (name.starts_with("_make")) {
    quantization.dtype = type_of(self);
    give(self, quantization);
    return true;
  }
  if (name.ends_with("dynamic")) {
    if (quantization.dtype != DType::UInt8) unsupported("it is only known for quint8. Use that");
    const Argument grid = call("onnxsmith.choose_grid", instruction_->arguments);
    quantization.scale = item(grid, 0);
    quantization.zero_point = item(grid, 1);
  }
  give(quantize(floats(self), quantization), quantization);
  return true;
}

/// Of an input or a weight, also under calls that only hand it on.
DType Restater::type_of(Argument codes) const {
  const std::vector<Instruction>& all = program_.main.instructions;
  for (auto at = all.rbegin(); at != all.rend(); ++at) {
    const auto* ref = std::get_if<Ref>(&codes.value);
    if (ref == nullptr || std::ranges::count(at->results, ref->name) == 0) continue;
    for (const auto& [name, argument] : at->arguments) {
      if (const auto* dtype = std::get_if<DType>(&argument.value)) return *dtype;
    }
    if (!at->arguments.empty()) codes = at->arguments[0].argument;
  }
  const std::vector<std::string>& names = program_.main.parameters;
  const auto* ref = std::get_if<Ref>(&codes.value);
  const auto found = ref != nullptr ? std::ranges::find(names, ref->name) : names.end();
  if (found == names.end()) unsupported("the type of its codes is not known. Cast them with .to()");
  return program_.inputs.at(found - names.begin()).dtype;
}

void Restater::pass_through(std::string_view name) {
  const auto is_any = [&](auto... lists) { return (is_listed(name, lists) || ...); };
  if (name != "relu" &&
      !is_any(kQueries, kIdle, kViews, kAverages, kKeepers, kBounded, kConsumers)) {
    unsupported(
        "it is not known on quantized tensors. Dequantize before it, with a DeQuantStub or "
        ".dequantize(), and quantize after it");
  }
  const Coded input = first();
  const std::string_view whole = instruction_->target;
  const std::string target =
      formatted("aten.{}{}", name, whole.substr(without_overload(whole).size()));
  NamedArguments arguments = instruction_->arguments;
  if (is_any(kQueries)) {
    arguments[0].argument = input.codes;
    give(call(target, std::move(arguments)));
    return;
  }
  if (name == "relu" || is_any(kIdle)) {
    if (number(argument("train")).value_or(0) != 0) unsupported("export the model in eval mode");
    give(name == "relu" ? rectify(input.codes, input.quantization) : input.codes,
         input.quantization);
    if (!is_any("clone lift_fresh_copy relu")) share_writes(input);
    const auto* format = std::get_if<std::string>(&argument("memory_format").value);
    coded_.at(instruction_->results.at(0)).is_contiguous =
        name == "contiguous" && (format == nullptr || *format == "contiguous_format");
    return;
  }
  if (input.quantization.axis.value.index() != 0) {
    unsupported("its input is quantized per channel. Dequantize it first");
  }

  if (is_any(kAverages)) {
    average(name, target);
    return;
  }
  for (NamedArgument& named : arguments) named.argument = floats(named.argument);
  const Argument result = call(target, std::move(arguments));

  const bool has_indices =
      is_any("sort topk") || target.ends_with("max.dim") || target.ends_with("min.dim");
  if (is_any(kConsumers, kGivingLists) || has_indices) {
    give(result);
    if (!is_any(kConsumers)) lists_[instruction_->results.at(0)] = {input, has_indices};
  } else if (is_any(kBounded)) {
    const Quantization fixed = bounded(name, input.quantization.dtype);
    give(quantize(result, fixed), fixed);
  } else {
    give(quantize(result, input.quantization), input.quantization);
    if (is_any(kViews)) share_writes(input);
  }
}

/// The mean of an even number of codes often lies halfway between two, and PyTorch takes the even
/// one. Floats meet such a tie exactly only if the codes are not scaled.
void Restater::average(std::string_view name, std::string_view target) {
  const Coded input = first();
  NamedArguments arguments = instruction_->arguments;
  Quantization working = input.quantization;
  if (name == "upsample_bilinear2d") {
    working.scale = {1.0};
  } else {
    NamedArguments question = arguments;
    question[0].argument = input.codes;
    question.push_back({"scale", working.scale});
    question.push_back({"zero_point", working.zero_point});
    question.push_back({"spatial", {int64_t{name.end()[-2] - '0'}}});
    question.push_back({"rounds_codes", {input.is_contiguous && name != "avg_pool3d"}});
    const Argument grid = call("onnxsmith.averaging_grid", std::move(question));
    working.scale = item(grid, 0);
    working.zero_point = item(grid, 1);
  }
  arguments[0].argument = dequantize(input.codes, working);
  give(quantize(call(target, std::move(arguments)), working), input.quantization);
}

void Restater::take_item(const Items& items) {
  const Argument taken = call(instruction_->target, instruction_->arguments);
  if (items.only_first && number(instruction_->arguments.at(1).argument) != 0) {
    give(taken);
    return;
  }
  give(quantize(taken, items.like.quantization), items.like.quantization);
  if (!items.only_first) share_writes(items.like);
}

}  // namespace quantized

std::optional<Program> restate_quantized(const Program& program) {
  const auto is_quantized = [](const Instruction& instruction) {
    return !quantized::quantized_name(instruction.target).empty() ||
           is_listed(aten_name(instruction.target), quantized::kSources);
  };
  if (std::ranges::none_of(program.main.instructions, is_quantized)) return std::nullopt;
  return quantized::Restater(program).run();
}

bool is_made_up(std::string_view variable) { return variable.starts_with(quantized::kMadeUp); }

}  // namespace onnxsmith::aten
