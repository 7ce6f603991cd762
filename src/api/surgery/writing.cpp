#include "api/surgery/writing.h"

#include <algorithm>

#include "base/error.h"
#include "io/onnx_fields.h"
#include "ops/forms.h"
#include "ops/infer.h"
#include "ops/schema.h"
#include "tensor/recipes.h"

namespace onnxsmith::api::surgery {
namespace {

using ir::Op;

constexpr size_t kMostOutputs = 1 << 16;

/// That of another input that must have the same one, or else the plainest that fits.
DType number_type(Op op, int opset, const ir::Values& inputs, size_t index, DType own) {
  const DType plain = is_float(own) ? DType::Float32 : own;
  if (op == Op::Other) return plain;
  const std::string_view variable = ops::input_type_variable(op, opset, index);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr || ops::input_type_variable(op, opset, i) != variable) continue;
    if (inputs[i]->dtype() == DType::Unknown)
      fail("the type of {} is not known, so pass an array and not a number beside it",
           quote(inputs[i]->name));
    return inputs[i]->dtype();
  }
  const bool needs_float =
      !ops::accepts(op, opset, index, plain) && ops::accepts(op, opset, index, DType::Float32);
  return needs_float ? DType::Float32 : plain;
}

Tensor converted(const Tensor& numbers, DType dtype) {
  if (!is_arithmetic(dtype)) fail("pass an array of {} and not a plain number", name(dtype));
  const Tensor result = detached(tensor::cast(numbers, dtype));
  if (!is_float(dtype) && result.to_doubles() != numbers.to_doubles()) {
    fail("a number does not fit {}, the type that the operator needs there", name(dtype));
  }
  return result;
}

}  // namespace

bool Operator::is_that_of(const ir::Node& node) const {
  if (!node.is(op)) return false;
  const bool same_domain = node.domain == domain ||
                           (io::is_default_domain(node.domain) && io::is_default_domain(domain));
  return op != Op::Other || (node.op_type == name && same_domain);
}

Operator parse_operator(std::string_view text) {
  const size_t separator = text.rfind("::");
  Operator result = {.name = std::string(text)};
  if (separator != std::string_view::npos) {
    result = {.domain = std::string(text.substr(0, separator)),
              .name = std::string(text.substr(separator + 2))};
  }
  if (result.name.empty()) fail("{} names no operator", quote(text));
  result.op = ir::find_op(result.domain, result.name);
  if (result.op != Op::Other || separator != std::string_view::npos) return result;

  std::vector<std::string> names;
  for (int op = static_cast<int>(Op::Return) + 1; !ir::is_composite(static_cast<Op>(op)); ++op) {
    names.emplace_back(ir::name(static_cast<Op>(op)));
  }
  fail(
      "ONNX has no operator {}.{} Write a plugin's as 'domain::Name', or '::Name' without a domain",
      quote(text), suggest(text, names));
}

ir::Values resolve(ir::Graph& graph, Op op, std::span<const Operand> operands) {
  ir::Values inputs(operands.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const auto* value = std::get_if<ir::Value*>(&operands[i])) inputs[i] = *value;
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto* numbers = std::get_if<Tensor>(&operands[i]);
    if (numbers == nullptr) continue;
    const DType dtype = number_type(op, graph.opset, inputs, i, numbers->dtype());
    inputs[i] = graph.model().new_constant(converted(*numbers, dtype));
  }
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  return inputs;
}

void check_operator(const Operator& op, int opset) {
  if (op.op == Op::If || op.op == Op::Loop || op.op == Op::Scan || op.op == Op::SequenceMap) {
    unsupported("{} needs a subgraph, and new ones cannot be written", op.name);
  }
  if (op.op == Op::Other || ops::exists(op.op, opset)) return;
  for (int later = opset + 1; later <= ops::newest_opset(); ++later) {
    if (ops::exists(op.op, later))
      unsupported("{} needs opset {}, but the model has opset {}", op.name, later, opset);
  }
  unsupported("opset {} has no operator {}", opset, op.name);
}

void import_domain(ir::Model& model, const Operator& op, std::optional<int64_t> version) {
  if (io::is_default_domain(op.domain)) return;
  if (version && *version < 1) fail("a domain's versions start at 1");
  const auto imported = std::ranges::find(model.opset_imports, op.domain, &ir::OpsetImport::domain);
  if (imported == model.opset_imports.end()) {
    model.opset_imports.push_back({op.domain, version.value_or(1)});
  } else if (version && imported->version != *version) {
    fail("the domain {} is used at versions {} and {}", quote(op.domain), imported->version,
         *version);
  }
}

ir::Node& write_node(ir::Node& anchor, const NodeRequest& request) {
  ir::Graph& graph = anchor.graph();
  const Op op = request.op.op;
  check_operator(request.op, graph.opset);
  if (request.outputs < 1 || request.outputs > kMostOutputs)
    fail("a node has from 1 to {} outputs", kMostOutputs);
  const ir::Values inputs = resolve(graph, op, request.operands);
  for (const ir::Value* input : inputs) {
    if (input != nullptr && !anchor.sees(*input))
      fail("{} cannot read {}, which is computed later or elsewhere", request.op.name,
           quote(input->name));
  }
  ir::Attributes attributes = request.attributes;
  for (ir::Attribute& attribute : attributes) {
    attribute.value = ops::conform_attribute(op, graph.opset, attribute.name, attribute.value);
  }
  import_domain(graph.model(), request.op, request.version);

  ir::Node& node = *graph.insert(anchor, op, inputs, std::move(attributes), request.outputs);
  node.name = request.name;
  if (op == Op::Other) {
    node.domain = request.op.domain;
    node.op_type = request.op.name;
  }
  if (!anchor.is(Op::Return)) node.lineage = anchor.lineage;
  try {
    if (const std::string finding = ops::find_violation(node); !finding.empty())
      fail("{} is not valid in opset {}: {}", describe(node), graph.opset, finding);
    ops::infer(node);
  } catch (...) {
    graph.remove(node);
    throw;
  }
  return node;
}

Tensor detached(const Tensor& tensor) {
  if (tensor.dtype() == DType::String) return tensor;
  const Buffer elements = tensor.bytes();
  Tensor copy = Tensor::copy_of(tensor.dtype(), tensor.dims(), elements.bytes);
  elements.release();
  return copy;
}

}  // namespace onnxsmith::api::surgery
