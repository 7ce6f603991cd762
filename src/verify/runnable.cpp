#include "verify/runnable.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "emit/kernels.h"
#include "emit/legalize.h"
#include "emit/plugins.h"
#include "ops/schema.h"
#include "tensor/recipes.h"

namespace onnxsmith::verify {
namespace {

using ir::Op;

/// Every ONNX Runtime that we load reads this IR version. Later ones only add types and metadata.
constexpr int64_t kSafeIrVersion = 10;

bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }

bool is_known_tensor(const ir::Value* value) {
  return value == nullptr ||
         (value->type.kind == ir::Type::Kind::Tensor && value->dtype() != DType::Unknown);
}

/// Whether the node computes the same, but for rounding, when given float32.
bool can_retype(const ir::Node& node) {
  constexpr std::array kTypeBound = {Op::Other,   Op::Cast,  Op::CastLike,
                                     Op::BitCast, Op::Shape, Op::Size};
  return std::ranges::count(kTypeBound, node.op()) == 0 && node.subgraphs().empty() &&
         std::ranges::all_of(node.inputs(), is_known_tensor) &&
         std::ranges::all_of(node.outputs(), is_known_tensor);
}

bool needs_float32(const ir::Node& node, const ir::Value* value) {
  if (value == nullptr) return false;
  return is_half(value->dtype()) || (value->dtype() == DType::Float64 &&
                                     emit::lacks_kernel(node.op(), node.opset(), DType::Float64));
}

ir::Value* insert_cast(ir::Node& before, ir::Value* value, DType to) {
  ir::Value* result =
      before.graph().insert(before, Op::Cast, {value}, {{"to", code(to)}}, 1)->output();
  result->type = ir::Type::tensor(to);
  return result;
}

class Retyper {
 public:
  void visit(ir::Node& node) {
    const auto affected = [&](const ir::Value* value) { return needs_float32(node, value); };
    if (std::ranges::none_of(node.inputs(), affected) || !can_retype(node)) return;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (affected(node.input(i))) node.set_input(i, as_float32(node, node.input(i)));
    }
    for (ir::Value* output : node.outputs()) {
      if (affected(output)) round_back(node, *output);
    }
  }

 private:
  ir::Value* as_float32(ir::Node& reader, ir::Value* value) {
    if (value->constant() == nullptr) return insert_cast(reader, value, DType::Float32);
    ir::Value*& copy = constants_[value];
    if (copy == nullptr) {
      copy = reader.graph().model().new_constant(tensor::cast(*value->constant(), DType::Float32));
    }
    return copy;
  }

  /// `output.current()` is the rounded value afterwards.
  static void round_back(ir::Node& node, ir::Value& output) {
    ir::Node& next = node.next() != nullptr ? *node.next() : node.graph().end();
    ir::Value* rounded = insert_cast(next, nullptr, output.dtype());
    output.replace_with(rounded);
    rounded->producer()->set_input(0, &output);
    std::swap(rounded->name, output.name);
    output.type = {};
    output.declaration = {};
  }

  std::unordered_map<const ir::Value*, ir::Value*> constants_;
};

}  // namespace

std::unique_ptr<ir::Model> runnable_copy(const ir::Model& model, std::string_view provider) {
  auto copy = model.clone();
  emit::expand_plugins(*copy);
  emit::legalize(*copy);
  copy->ir_version =
      std::min(copy->ir_version, std::max(kSafeIrVersion, ops::lowest_ir_version(copy->opset())));
  if (!run::is_cpu(provider)) return copy;
  Retyper retyper;
  for (ir::Node* node : ir::all_nodes(copy->graph())) retyper.visit(*node);
  std::erase_if(copy->graph().initializers, [](const ir::Value* value) {
    return value->constant() != nullptr && value->unused();
  });
  return copy;
}

DType precision(const ir::Model& model) {
  DType coarsest = DType::Unknown;
  for (const ir::Node* node : ir::all_nodes(model.graph())) {
    for (const ir::Value* output : node->outputs()) {
      if (output == nullptr || !is_arithmetic(output->dtype())) continue;
      const bool narrowed = output->dtype() == DType::Float64 && needs_float32(*node, output);
      const DType dtype = narrowed ? DType::Float32 : output->dtype();
      if (epsilon(dtype) > epsilon(coarsest)) coarsest = dtype;
    }
  }
  return coarsest;
}

run::SessionOptions plain_session(std::string_view provider) {
  return {.provider = std::string(provider), .optimize = false, .brief = true};
}

}  // namespace onnxsmith::verify
