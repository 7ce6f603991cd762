// The operators that only quantized models have.
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "aten/quantized/restater.h"
#include "aten/target.h"
#include "base/error.h"
#include "tensor/recipes.h"

namespace onnxsmith::aten::quantized {
namespace {

using Pair = std::pair<std::string_view, std::string_view>;

/// Those that have a float twin with the same arguments, but for some names.
constexpr std::array<Pair, 22> kTwins = {{{"add", "aten.add.Tensor"},
                                          {"batch_norm", "aten.batch_norm.default"},
                                          {"batch_norm1d", "aten.batch_norm.default"},
                                          {"batch_norm2d", "aten.batch_norm.default"},
                                          {"batch_norm3d", "aten.batch_norm.default"},
                                          {"cat", "aten.cat.default"},
                                          {"celu", "aten.celu.default"},
                                          {"clamp", "aten.clamp.default"},
                                          {"elu", "aten.elu.default"},
                                          {"group_norm", "aten.group_norm.default"},
                                          {"hardswish", "aten.hardswish.default"},
                                          {"instance_norm", "aten.instance_norm.default"},
                                          {"layer_norm", "aten.layer_norm.default"},
                                          {"leaky_relu", "aten.leaky_relu.default"},
                                          {"matmul", "aten.matmul.default"},
                                          {"max_pool1d", "aten.max_pool1d.default"},
                                          {"max_pool2d", "aten.max_pool2d.default"},
                                          {"mul", "aten.mul.Tensor"},
                                          {"relu6", "aten.relu6.default"},
                                          {"sigmoid", "aten.sigmoid.default"},
                                          {"softmax", "aten.softmax.int"},
                                          {"threshold", "aten.threshold.default"}}};
constexpr std::array<Pair, 3> kTwinArguments = {
    {{"qb", "other"}, {"mean", "running_mean"}, {"var", "running_var"}}};
constexpr std::array<Pair, 3> kOutputGrids = {{{"output_scale", "output_zero_point"},
                                               {"Y_scale_i", "Y_zero_point_i"},
                                               {"scale", "zero_point"}}};

bool is_none(const Argument& argument) { return argument.value.index() == 0; }

const Arguments& items_of(const Argument& packed) {
  const auto* items = std::get_if<Arguments>(&packed.value);
  if (items == nullptr) {
    unsupported("its weight is packed while the model runs. Pack it once, in the constructor");
  }
  return *items;
}

const Argument& operand(const Restater& r, size_t index) {
  return r.instruction().arguments.at(index).argument;
}

Argument as_float(Restater& r, const Argument& x) {
  return r.call("aten._to_copy.default", {{"self", x}, {"dtype", {DType::Float32}}});
}

Argument unpack_weight(Restater& r, const Argument& weight, std::string_view name = "weight") {
  const auto* parts = std::get_if<Arguments>(&weight.value);
  if (parts == nullptr) return as_float(r, r.weight(weight, name));
  const DType dtype = std::get<Tensor>(parts->at(0).value).dtype();
  return r.dequantize(r.weight(parts->at(0), name),
                      {parts->at(1), parts->at(2), dtype, parts->at(3)});
}

/// The one that the call names, or else that of its input.
Quantization output_quantization(const Restater& r) {
  Quantization quantization = r.first().quantization;
  for (const auto& [scale, zero_point] : kOutputGrids) {
    if (is_none(r.argument(scale))) continue;
    quantization.scale = r.argument(scale);
    if (!is_none(r.argument(zero_point))) quantization.zero_point = r.argument(zero_point);
    break;
  }
  return quantization;
}

Argument twin(Restater& r, std::string_view name, std::string_view target) {
  NamedArguments arguments = r.instruction().arguments;
  arguments.at(0).name = name == "cat" ? "tensors" : "self";
  for (auto& [key, argument] : arguments) {
    const auto* renamed = std::ranges::find(kTwinArguments, key, &Pair::first);
    if (renamed != kTwinArguments.end()) key = renamed->second;
    argument = r.floats(argument);
  }
  return r.call(target, std::move(arguments));
}

/// PyTorch multiplies positive inputs by the weight's code for 1.
Argument prelu(Restater& r) {
  const Coded* weight = r.find(r.argument("weight"));
  if (weight == nullptr) fail("its weight is not quantized");
  const Quantization& grid = weight->quantization;
  const double scale = r.known_number(grid.scale);
  const double room = highest(grid.dtype) - r.known_number(grid.zero_point);
  const double one = std::min(std::nearbyint(1 / scale), room) * scale;
  const Argument x = r.floats(operand(r, 0));
  const Argument exact =
      r.call("aten.prelu.default", {{"self", x}, {"weight", r.floats(r.argument("weight"))}});
  const Argument positive = r.call("aten.relu.default", {{"self", x}});
  return r.call("aten.add.Tensor", {{"self", exact}, {"other", positive}, {"alpha", {one - 1}}});
}

NamedArguments layer_arguments(Restater& r, const Arguments& packed) {
  return {{"input", r.floats(operand(r, 0))},
          {"weight", unpack_weight(r, packed.at(0))},
          {"bias", r.weight(packed.at(1), "bias")}};
}

Argument linear(Restater& r, std::string_view name) {
  Argument sum = r.call("aten.linear.default", layer_arguments(r, items_of(operand(r, 1))));
  if (name == "linear") return sum;
  return r.call(name == "linear_tanh" ? "aten.tanh.default" : "aten.leaky_relu.default",
                {{"self", sum}, {"negative_slope", r.argument("negative_slope")}});
}

Argument convolution(Restater& r, std::string_view name) {
  const bool adds = name.ends_with("_add");
  Arguments packed = items_of(operand(r, adds ? 2 : 1));
  // One axis is packed as two, of which the first has size 1.
  const bool is_padded = name.find("1d") != name.npos;
  auto& codes = std::get<Tensor>(std::get<Arguments>(packed.at(0).value).at(0).value);
  if (is_padded && codes.rank() == 4) {
    codes = tensor::reshape(codes, {codes.dims()[0], codes.dims()[1], codes.dims()[3]});
  }
  NamedArguments arguments = layer_arguments(r, packed);
  size_t index = 2;
  for (const char* key :
       {"stride", "padding", "dilation", "groups", "output_padding", "transposed"}) {
    Argument& value = packed.at(index++);
    auto* sizes = std::get_if<Arguments>(&value.value);
    if (is_padded && sizes != nullptr) sizes->erase(sizes->begin());
    arguments.push_back({key, value});
  }
  Argument sum = r.call("aten.convolution.default", std::move(arguments));
  if (!adds) return sum;
  return r.call("aten.add.Tensor", {{"self", sum}, {"other", r.floats(operand(r, 1))}});
}

/// With a number, PyTorch derives the result's scale and zero point from the input's.
void with_number(Restater& r, bool multiplies, bool rectifies) {
  const Coded* right = r.find(operand(r, 1));
  const Coded input = right != nullptr ? *right : r.first();
  double number = r.known_number(operand(r, right != nullptr ? 0 : 1));
  const DType dtype = input.quantization.dtype;
  const double low = lowest(dtype);
  const double high = highest(dtype);
  double scale = r.known_number(input.quantization.scale);
  double zero = r.known_number(input.quantization.zero_point);
  if (multiplies) {
    scale = number == 0 ? 1 : scale * std::fabs(number);
    zero = number == 0 ? 0 : number < 0 ? high + low - zero : zero;
  } else {
    const double steps = std::nearbyint(number / scale);
    const double shifted = zero - steps;
    number = steps * scale;
    scale *= (std::max(high, shifted) - std::min(low, shifted)) / (high - low);
    zero = std::clamp(shifted, low, high);
  }
  const Quantization output = {{scale}, {zero}, dtype};
  const Argument result =
      r.call(multiplies ? "aten.mul.Tensor" : "aten.add.Tensor",
             {{"self", r.dequantize(input.codes, input.quantization)}, {"other", {number}}});
  const Argument codes = r.quantize(result, output);
  r.give(rectifies ? r.rectify(codes, output) : codes, output);
}

Argument reduces_range(const Restater& r, const Argument& asked, const Argument& linear) {
  return {r.number(asked) == 1 && r.number(items_of(linear).at(2)) == 1};
}

void dynamic_linear(Restater& r, bool rectifies) {
  NamedArguments arguments = layer_arguments(r, items_of(operand(r, 1)));
  arguments.push_back(
      {"reduce_range", reduces_range(r, r.argument("reduce_range"), operand(r, 1))});
  const Argument sum = r.call("onnxsmith.dynamic_linear", std::move(arguments));
  r.give(rectifies ? r.call("aten.relu.default", {{"self", sum}}) : sum);
}

/// The weights of the input and the state, and then their biases.
Arguments cell_parameters(Restater& r, const Argument& of_input, const Argument& of_state) {
  return {unpack_weight(r, items_of(of_input).at(0), "weight_ih"),
          unpack_weight(r, items_of(of_state).at(0), "weight_hh"),
          r.weight(items_of(of_input).at(1), "bias_ih"),
          r.weight(items_of(of_state).at(1), "bias_hh")};
}

void dynamic_cell(Restater& r, std::string_view kind) {
  const Arguments own = cell_parameters(r, r.argument("w_ih"), r.argument("w_hh"));
  r.give(r.call(formatted("aten.{}.default", kind),
                {{"input", r.argument("input")},
                 {"hx", r.argument("hx")},
                 {"w_ih", own[0]},
                 {"w_hh", own[1]},
                 {"b_ih", own[2]},
                 {"b_hh", own[3]},
                 {"reduce_range", reduces_range(r, {true}, r.argument("w_ih"))}}));
}

void dynamic_layers(Restater& r, std::string_view kind) {
  if (!r.instruction().target.ends_with(".input")) {
    unsupported("it takes a PackedSequence. Pass a padded batch");
  }
  NamedArguments arguments = r.instruction().arguments;
  std::erase_if(arguments, [](const NamedArgument& x) {
    return is_listed(x.name, "dtype has_biases params");
  });
  Arguments parameters;
  Argument reduce_range;
  for (const Argument& cell : items_of(r.argument("params"))) {
    const Arguments& packed = items_of(cell);
    std::ranges::move(cell_parameters(r, packed.at(0), packed.at(1)),
                      std::back_inserter(parameters));
    reduce_range = reduces_range(r, packed.at(2), packed.at(0));
  }
  std::erase_if(parameters, is_none);
  const bool has_biases = parameters.size() > 2 * items_of(r.argument("params")).size();
  arguments.push_back({"params", {std::move(parameters)}});
  arguments.push_back({"has_biases", {has_biases}});
  arguments.push_back({"reduce_range", reduce_range});
  r.give(r.call(formatted("aten.{}.input", kind), std::move(arguments)));
}

/// Each row has a float zero point, which DequantizeLinear does not take.
void embedding(Restater& r) {
  const Arguments& table = items_of(items_of(r.argument("weight")).at(0));
  const auto look_up = [&](const Argument& rows) {
    return r.call("aten.embedding.default", {{"weight", rows}, {"indices", r.argument("indices")}});
  };
  const auto of_rows = [&](size_t index, std::string_view name) {
    return look_up(r.call("aten.unsqueeze.default",
                          {{"self", r.weight(table.at(index), name)}, {"dim", {int64_t{1}}}}));
  };
  const Argument codes = as_float(r, look_up(r.weight(table.at(0), "weight")));
  const Argument steps =
      r.call("aten.sub.Tensor", {{"self", codes}, {"other", of_rows(2, "zero_point")}});
  r.give(r.call("aten.mul.Tensor", {{"self", steps}, {"other", of_rows(1, "scale")}}));
}

/// False for an operator that takes a quantized input.
bool restate_float_operator(Restater& r, std::string_view name) {
  constexpr std::string_view kPrefix = "quantized_";
  if (is_listed(name, "quantized_gru quantized_lstm")) {
    dynamic_layers(r, name.substr(kPrefix.size()));
  } else if (name.starts_with(kPrefix) && name.ends_with("_cell_dynamic")) {
    dynamic_cell(r, name.substr(kPrefix.size(), name.rfind('_') - kPrefix.size()));
  } else if (is_listed(name, "linear_dynamic linear_dynamic_fp16")) {
    dynamic_linear(r, false);
  } else if (is_listed(name, "linear_relu_dynamic linear_relu_dynamic_fp16")) {
    dynamic_linear(r, true);
  } else if (name == "embedding_byte") {
    embedding(r);
  } else {
    return false;
  }
  return true;
}

}  // namespace

void restate_operator(Restater& r, std::string_view name) {
  if (restate_float_operator(r, name)) return;
  constexpr std::string_view kRelu = "_relu";
  const bool rectifies = name.ends_with(kRelu) && !name.ends_with("leaky_relu");
  if (rectifies) name.remove_suffix(kRelu.size());
  if (is_listed(name, "add_scalar mul_scalar") ||
      (is_listed(name, "add mul") && r.instruction().target.find(".Scalar") != name.npos)) {
    with_number(r, name.starts_with("mul"), rectifies);
    return;
  }

  Argument result;
  const auto* known = std::ranges::find(kTwins, name, &Pair::first);
  if (known != kTwins.end() && is_none(r.argument("out"))) {
    result = twin(r, name, known->second);
  } else if (name == "prelu") {
    result = prelu(r);
  } else if (is_listed(name, "linear linear_leaky_relu linear_tanh")) {
    result = linear(r, name);
  } else if (is_listed(name,
                       "conv1d conv2d conv2d_add conv3d conv_transpose1d conv_transpose2d "
                       "conv_transpose3d")) {
    result = convolution(r, name);
  } else {
    unsupported(
        "this kind of quantization has no ONNX form. Leave that module in float, by setting its "
        "qconfig to None, or quantize it statically to 8 bits");
  }
  const Quantization output = output_quantization(r);
  const Argument codes = r.quantize(result, output);
  r.give(rectifies ? r.rectify(codes, output) : codes, output);
  if (name == "relu6" && r.number(r.argument("inplace")) == 1) r.write_back();
}

}  // namespace onnxsmith::aten::quantized
