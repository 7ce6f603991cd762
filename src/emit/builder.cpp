#include "emit/builder.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "emit/arithmetic.h"
#include "emit/equal_node.h"
#include "emit/kernels.h"
#include "ops/infer.h"
#include "ops/schema.h"

namespace onnxsmith::emit {
namespace {

size_t data_input(Op op) { return op == Op::Where ? 1 : 0; }

bool runs(Op op, int opset, DType dtype) {
  return ops::exists(op, opset) && ops::accepts(op, opset, data_input(op), dtype) &&
         !lacks_kernel(op, opset, dtype);
}

/// `dtype` if the operator takes it, else the narrowest type that it takes and that loses nothing.
std::optional<DType> working_type(Op op, int opset, DType dtype) {
  if (dtype == DType::Unknown || runs(op, opset, dtype)) return dtype;
  if (op == Op::Cast) return std::nullopt;
  constexpr std::array kWide = {DType::Int32, DType::Int64, DType::Float32, DType::Float64};
  for (const DType wide : kWide) {
    if (holds_exactly(wide, dtype) && runs(op, opset, wide)) return wide;
  }
  return std::nullopt;
}

/// What keeps an opset from spelling this node, if anything does.
std::optional<std::string> obstacle(Op op, int opset, const Values& inputs,
                                    const Attributes& attributes, DType dtype) {
  if (!ops::exists(op, opset)) return std::string(name(op));
  for (const ir::Attribute& attribute : attributes) {
    if (!ops::has_attribute(op, opset, attribute.name)) {
      return formatted("{} with {}", name(op), attribute.name);
    }
  }
  if (!inputs.empty() && ops::input_type_variable(op, opset, inputs.size() - 1).empty()) {
    return formatted("{} with {} inputs", name(op), inputs.size());
  }
  if (!working_type(op, opset, dtype)) return formatted("{} of {}", name(op), name(dtype));
  return std::nullopt;
}

void check_spelling(Op op, int opset, const Values& inputs, const Attributes& attributes,
                    DType dtype) {
  const auto missing = obstacle(op, opset, inputs, attributes, dtype);
  if (!missing) return;
  for (int later = opset + 1; later <= ops::newest_opset(); ++later) {
    if (!obstacle(op, later, inputs, attributes, dtype)) {
      unsupported("{} needs opset {}, but the model has opset {}", *missing, later, opset);
    }
  }
  unsupported("{} does not run in ONNX Runtime at opset {} or any later one", *missing, opset);
}

/// The tensor that inference has shown a value to be.
std::optional<Tensor> known_tensor(const Value& value) {
  if (!value.contents || !value.has_shape() || is_float(value.dtype())) return std::nullopt;
  const auto elements = sym::constants(*value.contents);
  const auto dims = sym::constants(value.shape());
  if (!elements || !dims) return std::nullopt;
  return Tensor::from_ints(value.dtype(), *dims, *elements);
}

}  // namespace

Builder::Builder(ir::Graph& graph) : anchor_(&graph.end()) {}
Builder::Builder(ir::Node& node) : anchor_(&node), origin_(node.origin) {}

bool Builder::supports(Op op, DType dtype) const { return runs(op, opset(), dtype); }

Value* Builder::op(Op op, const Values& inputs, Attributes attributes) {
  return this->op(op, inputs, std::move(attributes), 1)[0];
}

Values Builder::op(Op op, const Values& inputs, Attributes attributes, size_t outputs) {
  Values given = inputs;
  while (!given.empty() && given.back() == nullptr) given.pop_back();
  if (is_composite(op)) return place(op, given, std::move(attributes), outputs);

  const size_t data = data_input(op);
  const DType dtype =
      data < given.size() && given[data] != nullptr ? given[data]->dtype() : DType::Unknown;
  check_spelling(op, opset(), given, attributes, dtype);
  const DType wide = *working_type(op, opset(), dtype);
  if (wide == dtype) return place(op, given, std::move(attributes), outputs);

  const std::string_view variable = ops::input_type_variable(op, opset(), data);
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i] != nullptr && ops::input_type_variable(op, opset(), i) == variable) {
      given[i] = cast(*this, given[i], wide);
    }
  }
  Values results = place(op, given, std::move(attributes), outputs);
  for (size_t i = 0; i < outputs; ++i) {
    if (ops::output_type_variable(op, opset(), i) == variable) {
      results[i] = cast(*this, results[i], dtype);
    }
  }
  return results;
}

Values Builder::place(Op op, const Values& inputs, Attributes attributes, size_t outputs) {
  if (ir::Node* equal = find_equal_node(*anchor_, op, inputs, attributes, outputs)) {
    if (!anchor_->sees(*equal->output())) graph().move(*equal, *anchor_);
    return equal->outputs();
  }
  ir::Node* node = insert(op, inputs, std::move(attributes), outputs);
  ops::infer(*node);
  if (outputs == 1) {
    if (const auto tensor = known_tensor(*node->output())) {
      graph().remove(*node);
      return {constant(*tensor)};
    }
  }
  return node->outputs();
}

ir::Node* Builder::insert(Op op, const Values& inputs, Attributes attributes, size_t outputs) {
  ir::Node* node = graph().insert(*anchor_, op, inputs, std::move(attributes), outputs);
  node->origin = origin_;
  if (!anchor_->is(Op::Return)) node->lineage = anchor_->lineage;
  return node;
}

Values Builder::copy(const ir::Node& node, const Values& inputs) {
  ir::Node* twin = insert(node.op(), inputs, node.attributes, node.outputs().size());
  twin->name = node.name;
  twin->domain = node.domain;
  twin->op_type = node.op_type;
  twin->overload = node.overload;
  twin->extras = node.extras;
  if (node.origin) twin->origin = node.origin;
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (node.output(i) == nullptr) twin->omit_output(i);
  }
  ops::infer(*twin);
  return twin->outputs();
}

Value* Builder::constant(const Tensor& tensor) { return model().shared_constant(tensor); }

Value* Builder::scalar(double value, DType dtype) {
  return constant(Tensor::from_doubles(dtype, {}, {&value, 1}));
}

Value* Builder::ints(const Ints& values) {
  return constant(Tensor::from_ints(DType::Int64, {static_cast<int64_t>(values.size())}, values));
}

const Tensor* small_constant(const Value* value) {
  const Tensor* tensor = value->constant();
  const bool small =
      tensor != nullptr && tensor->size() <= ir::kMaxContents && is_arithmetic(tensor->dtype());
  return small ? tensor : nullptr;
}

}  // namespace onnxsmith::emit
