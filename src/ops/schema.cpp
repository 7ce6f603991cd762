#include "ops/schema.h"

#include <onnx/defs/schema.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bitset>
#include <deque>
#include <memory>
#include <mutex>

#include "io/libonnx.h"
#include "ops/libonnx.h"

namespace onnx {
#define ONNXSMITH_SCHEMA(version, name)                           \
  class ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(Onnx, version, name); \
  template <>                                                     \
  OpSchema GetOpSchema<ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(Onnx, version, name)>();
#include <onnx/schema_list.inc>
#undef ONNXSMITH_SCHEMA
}  // namespace onnx

namespace onnxsmith::ops {
namespace {

using ir::Op;
using Parameter = onnx::OpSchema::FormalParameter;

constexpr int kOpsetSlots = 64;

/// A schema, and the tensor types that each of its inputs takes.
struct Form {
  std::unique_ptr<onnx::OpSchema> schema;
  std::vector<std::bitset<kDTypeCount>> input_dtypes;
};

struct Definition {
  std::string_view name;
  int since = 0;
  onnx::OpSchema (*build)() = nullptr;
};

// libonnx's registry would build them all at its first use, which takes longer than a small model.
constexpr Definition kDefinitions[] = {
#define ONNXSMITH_SCHEMA(version, name) \
  {#name, version,                      \
   onnx::GetOpSchema<onnx::ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(Onnx, version, name)>},
#include <onnx/schema_list.inc>  // NOLINT(readability-duplicate-include)
#undef ONNXSMITH_SCHEMA
};

Form make_form(Op op, int opset) {
  const std::string_view name = ir::name(op);
  const Definition* newest = nullptr;
  for (const Definition& definition : kDefinitions) {
    if (definition.name != name || definition.since > opset) continue;
    if (newest == nullptr || newest->since < definition.since) newest = &definition;
  }
  if (newest == nullptr) return {};
  Form form = {.schema = std::make_unique<onnx::OpSchema>(newest->build())};
  form.schema->Finalize();
  for (const Parameter& input : form.schema->inputs()) {
    auto& dtypes = form.input_dtypes.emplace_back();
    for (const onnx::DataType type : input.GetTypes()) {
      const int code = onnx::Utils::DataTypeUtils::ToTypeProto(type).tensor_type().elem_type();
      if (code > 0 && code < kDTypeCount) dtypes.set(code);
    }
  }
  return form;
}

const Form& find_form(Op op, int opset) {
  static std::array<std::array<std::atomic<const Form*>, kOpsetSlots>, ir::kOpCount> slots;
  static std::deque<Form> forms;
  static std::mutex mutex;

  opset = std::clamp(opset, 0, kOpsetSlots - 1);
  std::atomic<const Form*>& slot = slots.at(static_cast<size_t>(op)).at(opset);
  if (const Form* form = slot) return *form;
  const std::scoped_lock lock(mutex);
  slot = &forms.emplace_back(make_form(op, opset));
  return *slot;
}

/// Which of the formal parameters stands for an actual one.
std::optional<size_t> formal_index(const std::vector<Parameter>& formal, size_t index) {
  if (index < formal.size()) return index;
  if (formal.empty() || formal.back().GetOption() != onnx::OpSchema::Variadic) return std::nullopt;
  return formal.size() - 1;
}

std::string_view type_variable(const std::vector<Parameter>& formal, size_t index) {
  const auto at = formal_index(formal, index);
  return at ? std::string_view(formal[*at].GetTypeStr()) : std::string_view();
}

bool may_train(const ir::Node& dropout) {
  const ir::Value* training = dropout.input(2);
  return training != nullptr && training->contents != std::vector<sym::Expr>{0};
}

}  // namespace

const onnx::OpSchema* find_schema(Op op, int opset) { return find_form(op, opset).schema.get(); }

int newest_opset() {
  static const int newest = io::newest_known_opset();
  return newest;
}

int64_t lowest_ir_version(int opset) {
  // The last opset of each IR version from 4 on.
  constexpr std::array kLastOpsets = {9, 10, 11, 14, 18, 20, 22, 23, 24, 27};
  return 4 + std::ranges::count_if(kLastOpsets, [&](int last) { return last < opset; });
}

bool exists(Op op, int opset) {
  const onnx::OpSchema* schema = find_schema(op, opset);
  return schema != nullptr && !schema->Deprecated();
}

std::optional<int> since_version(Op op, int opset) {
  const onnx::OpSchema* schema = find_schema(op, opset);
  return schema != nullptr ? std::optional(schema->SinceVersion()) : std::nullopt;
}

bool has_attribute(Op op, int opset, std::string_view name) {
  const onnx::OpSchema* schema = find_schema(op, opset);
  return schema != nullptr && schema->attributes().contains(std::string(name));
}

bool accepts(Op op, int opset, size_t input, DType dtype) {
  const Form& form = find_form(op, opset);
  if (form.schema == nullptr) return false;
  const auto at = formal_index(form.schema->inputs(), input);
  return at && form.input_dtypes[*at].test(code(dtype));
}

std::string_view input_type_variable(Op op, int opset, size_t input) {
  const onnx::OpSchema* schema = find_schema(op, opset);
  return schema != nullptr ? type_variable(schema->inputs(), input) : std::string_view();
}

std::string_view output_type_variable(Op op, int opset, size_t output) {
  const onnx::OpSchema* schema = find_schema(op, opset);
  return schema != nullptr ? type_variable(schema->outputs(), output) : std::string_view();
}

bool is_deterministic(const ir::Node& node) {
  using enum Op;
  switch (node.op()) {
    case Other:
    case Bernoulli:
    case Multinomial:
    case RandomNormal:
    case RandomNormalLike:
    case RandomUniform:
    case RandomUniformLike:
      return false;
    case Dropout:
      return !may_train(node);
    default:
      break;
  }
  for (const ir::Graph* graph : node.subgraphs()) {
    for (const ir::Node* inner = graph->first(); inner != nullptr; inner = inner->next()) {
      if (!is_deterministic(*inner)) return false;
    }
  }
  return true;
}

bool is_commutative(Op op) {
  using enum Op;
  switch (op) {
    case Add:
    case And:
    case BitwiseAnd:
    case BitwiseOr:
    case BitwiseXor:
    case Equal:
    case Max:
    case Mean:
    case Min:
    case Mul:
    case Or:
    case Sum:
    case Xor:
      return true;
    default:
      return false;
  }
}

bool is_pointwise(Op op) {
  using enum Op;
  // clang-format off
  switch (op) {
    case Abs: case Acos: case Acosh: case Asin: case Asinh: case Atan: case Atanh: case BitCast:
    case BitShift: case BitwiseNot: case Cast: case Ceil: case Celu: case Clip: case CompositeGelu:
    case Cos: case Cosh: case Div: case Elu: case Erf: case Exp: case Expm1: case Floor: case Gelu:
    case Greater: case GreaterOrEqual: case HardSigmoid: case HardSwish: case Identity: case IsInf:
    case IsNaN: case LeakyRelu: case Less: case LessOrEqual: case Log: case Log1p: case Mish:
    case Mod: case Neg: case Not: case PRelu: case Pow: case Reciprocal: case RegexFullMatch:
    case Relu: case Round: case Selu: case Shrink: case Sigmoid: case Sign: case Sin: case Sinh:
    case Softplus: case Softsign: case Sqrt: case StringConcat: case Sub: case Swish: case Tan:
    case Tanh: case ThresholdedRelu: case Where:
      return true;
    default:
      return is_commutative(op);
  }
  // clang-format on
}

}  // namespace onnxsmith::ops
