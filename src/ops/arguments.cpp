#include "ops/arguments.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "ops/views.h"

namespace onnxsmith::ops {

std::optional<Tensor> constant_value(const ir::Node& node) {
  if (!node.is(ir::Op::Constant)) return std::nullopt;
  const ir::Attributes& attributes = node.attributes;
  const auto length = [](const auto* list) { return Ints{static_cast<int64_t>(list->size())}; };
  if (const auto* tensor = attributes.get<Tensor>("value")) return *tensor;
  if (const auto* one = attributes.get<int64_t>("value_int")) {
    return Tensor::from_ints(DType::Int64, {}, {one, 1});
  }
  if (const auto* list = attributes.get<Ints>("value_ints")) {
    return Tensor::from_ints(DType::Int64, length(list), *list);
  }
  if (const auto* one = attributes.get<float>("value_float")) {
    return Tensor::copy_of(DType::Float32, {}, std::as_bytes(std::span(one, 1)));
  }
  if (const auto* list = attributes.get<std::vector<float>>("value_floats")) {
    return Tensor::copy_of(DType::Float32, length(list), std::as_bytes(std::span(*list)));
  }
  if (const auto* one = attributes.get<std::string>("value_string")) {
    return Tensor::strings({}, {*one});
  }
  if (const auto* list = attributes.get<std::vector<std::string>>("value_strings")) {
    return Tensor::strings(length(list), *list);
  }
  return std::nullopt;
}

std::optional<Tensor> constant_tensor(const ir::Value* value) {
  if (value == nullptr) return std::nullopt;
  if (value->constant() != nullptr) return *value->constant();
  return value->producer() != nullptr ? constant_value(*value->producer()) : std::nullopt;
}

std::optional<int64_t> static_size(const ir::Value* value) {
  if (value == nullptr || !value->has_shape()) return std::nullopt;
  return sym::product(value->shape()).constant();
}

std::optional<Elements> known_elements(const ir::Value* value) {
  if (value == nullptr) return std::nullopt;
  if (value->contents) return value->contents;
  const auto tensor = constant_tensor(value);
  if (!tensor || !is_integer(tensor->dtype()) || !is_arithmetic(tensor->dtype())) {
    return std::nullopt;
  }
  const Ints numbers = tensor->to_ints();
  const bool wrapped = is_unsigned(tensor->dtype()) &&
                       std::ranges::any_of(numbers, [](int64_t number) { return number < 0; });
  return wrapped ? std::nullopt : std::optional(ir::to_shape(numbers));
}

std::optional<Elements> integer_argument(const ir::Node& node, std::string_view attribute,
                                         size_t input) {
  if (node.input(input) != nullptr) return known_elements(node.input(input));
  if (!node.attributes.has(attribute)) return Elements{};
  const auto* numbers = node.attributes.get<Ints>(attribute);
  return numbers != nullptr ? std::optional(ir::to_shape(*numbers)) : std::nullopt;
}

std::optional<Ints> constant_argument(const ir::Node& node, std::string_view attribute,
                                      size_t input) {
  const auto elements = integer_argument(node, attribute, input);
  return elements ? sym::constants(*elements) : std::nullopt;
}

Ints normalize_axes(Ints axes, int64_t rank) {
  std::vector<bool> seen(rank);
  for (int64_t& axis : axes) {
    axis = normalize_axis(axis, rank);
    if (seen[axis]) fail("axis {} is named twice", axis);
    seen[axis] = true;
  }
  return axes;
}

Ints all_axes(int64_t rank) {
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace onnxsmith::ops
