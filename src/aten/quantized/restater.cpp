// Variables, and the instructions that all restatements are made of.
#include "aten/quantized/restater.h"

#include <algorithm>

#include "base/error.h"

namespace onnxsmith::aten::quantized {
namespace {

constexpr std::string_view kDecomposed = "quantized_decomposed.";

bool is_per_channel(const Quantization& quantization) {
  return quantization.axis.value.index() != 0;
}

NamedArguments with_grid(const Argument& input, const Quantization& quantization) {
  return {{"input", input},
          {"scale", quantization.scale},
          {"zero_point", quantization.zero_point},
          {"axis", quantization.axis},
          {"dtype", {quantization.dtype}}};
}

std::string grid_operator(std::string_view verb, const Quantization& quantization) {
  return formatted("{}{}_per_{}", kDecomposed, verb,
                   is_per_channel(quantization) ? "channel" : "tensor");
}

}  // namespace

Restater::Restater(const Program& source)
    : source_(source),
      program_{.main = {.parameters = source.main.parameters},
               .inputs = source.inputs,
               .outputs = source.outputs} {
  for (size_t i = 0; i < source.inputs.size(); ++i) {
    const std::optional<Tensor>& data = source.inputs[i].data;
    if (data && data->size() == 1 && is_arithmetic(data->dtype())) {
      numbers_[source.main.parameters.at(i)] = data->to_doubles()[0];
    }
  }
}

const Argument& Restater::argument(std::string_view name) const {
  static const Argument kNone;
  const auto found = std::ranges::find(instruction_->arguments, name, &NamedArgument::name);
  return found != instruction_->arguments.end() ? found->argument : kNone;
}

const Coded* Restater::find(const Argument& argument) const {
  const auto* ref = std::get_if<Ref>(&argument.value);
  const auto found = ref != nullptr ? coded_.find(ref->name) : coded_.end();
  if (found == coded_.end()) return nullptr;
  if (found->second.seen != *found->second.writes) {
    unsupported(
        "it reads a quantized tensor that was changed in place through a view. Use the operator "
        "that is not in place there");
  }
  return &found->second;
}

const Coded& Restater::first() const {
  const Argument& operand = instruction_->arguments.at(0).argument;
  const auto* items = std::get_if<Arguments>(&operand.value);
  const Coded* coded = find(items != nullptr && !items->empty() ? items->front() : operand);
  if (coded == nullptr) fail("its input is not quantized. Put a QuantStub before it");
  return *coded;
}

bool Restater::is_quantized(const Argument& argument) const {
  if (const auto* items = std::get_if<Arguments>(&argument.value)) {
    return std::ranges::any_of(*items, [&](const Argument& item) { return is_quantized(item); });
  }
  const auto* ref = std::get_if<Ref>(&argument.value);
  return ref != nullptr && (coded_.contains(ref->name) || lists_.contains(ref->name));
}

std::optional<double> Restater::number(const Argument& argument) const {
  if (const auto* real = std::get_if<double>(&argument.value)) return *real;
  if (const auto* integer = std::get_if<int64_t>(&argument.value)) return *integer;
  if (const auto* flag = std::get_if<bool>(&argument.value)) return *flag;
  const auto* ref = std::get_if<Ref>(&argument.value);
  const auto found = ref != nullptr ? numbers_.find(ref->name) : numbers_.end();
  return found != numbers_.end() ? std::optional(found->second) : std::nullopt;
}

double Restater::known_number(const Argument& argument) const {
  const auto known = number(argument);
  if (!known) unsupported("it needs constant numbers here. Dequantize its input first");
  return *known;
}

Argument Restater::call(std::string_view target, NamedArguments arguments) {
  std::vector<Instruction>& all = program_.main.instructions;
  const std::string name = formatted("{}{}", kMadeUp, all.size());
  all.push_back({.target = std::string(target),
                 .arguments = std::move(arguments),
                 .results = {name},
                 .origin = instruction_->origin});
  return {Ref{name}};
}

Argument Restater::item(const Argument& list, int64_t index) {
  return call("operator.getitem", {{"", list}, {"", {index}}});
}

Argument Restater::weight(const Argument& tensor, std::string_view name) {
  const auto* data = std::get_if<Tensor>(&tensor.value);
  if (data == nullptr) return tensor;
  const std::string module = instruction_->origin ? instruction_->origin->module : "";
  program_.main.parameters.push_back(formatted("packed:{}", program_.inputs.size()));
  Ints strides(data->rank(), 1);
  for (int64_t axis = data->rank() - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * data->dims()[axis];
  }
  program_.inputs.push_back({.kind = Input::Kind::Parameter,
                             .name = formatted("{}{}{}", module, module.empty() ? "" : ".", name),
                             .dtype = data->dtype(),
                             .shape = ir::to_shape(data->dims()),
                             .strides = std::move(strides),
                             .data = *data});
  return {Ref{program_.main.parameters.back()}};
}

Argument Restater::dequantize(const Argument& codes, const Quantization& quantization) {
  return call(grid_operator("dequantize", quantization), with_grid(codes, quantization));
}

Argument Restater::quantize(const Argument& x, const Quantization& quantization) {
  return call(grid_operator("quantize", quantization), with_grid(x, quantization));
}

Argument Restater::rectify(const Argument& codes, const Quantization& quantization) {
  // Saturation has done it already.
  if (number(quantization.zero_point) == lowest(quantization.dtype)) return codes;
  return quantize(call("aten.relu.default", {{"self", dequantize(codes, quantization)}}),
                  quantization);
}

Argument Restater::floats(const Argument& argument) {
  if (const auto* items = std::get_if<Arguments>(&argument.value)) {
    Arguments all;
    for (const Argument& item : *items) all.push_back(floats(item));
    return {std::move(all)};
  }
  if (!is_quantized(argument)) return argument;
  const Coded* coded = find(argument);
  if (coded == nullptr)
    unsupported("it takes a whole list of quantized tensors. Unpack that first");
  return dequantize(coded->codes, coded->quantization);
}

Argument Restater::codes(const Argument& argument) const {
  const Coded* coded = find(argument);
  return coded != nullptr ? coded->codes : argument;
}

void Restater::give(const Argument& result) {
  std::vector<Instruction>& all = program_.main.instructions;
  const std::string& name = std::get<Ref>(result.value).name;
  const bool is_last = !all.empty() && name == formatted("{}{}", kMadeUp, all.size() - 1);
  if (!is_last) call("aten.alias.default", {{"self", result}});
  all.back().results = instruction_->results;
}

void Restater::give(const Argument& codes, const Quantization& quantization) {
  give(codes);
  const std::string& name = instruction_->results.at(0);
  coded_[name] = {.codes = {Ref{name}}, .quantization = quantization};
}

void Restater::share_writes(const Coded& base) {
  Coded& view = coded_.at(instruction_->results.at(0));
  view.writes = base.writes;
  view.seen = *base.writes;
}

void Restater::write_back() {
  Coded& target = coded_.at(std::get<Ref>(instruction_->arguments.at(0).argument.value).name);
  ++*target.writes;
  share_writes(target);
  target = coded_.at(instruction_->results.at(0));
}

}  // namespace onnxsmith::aten::quantized
