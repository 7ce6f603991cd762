#include "aten/extensions.h"

#include <algorithm>
#include <utility>

#include "aten/lowerings/numbers.h"
#include "aten/target.h"
#include "base/error.h"
#include "ops/infer.h"

namespace onnxsmith::aten {
namespace {

/// Stands for the fallback, which needs to know more than a form does.
const CustomForm kAtenFallback;

Datum::List items_of(const Datum& datum) {
  const auto* items = datum.get<Datum::List>();
  return items != nullptr ? *items : Datum::List{datum};
}

bool is_constant_integer(const Datum& datum) {
  return datum.get<double>() == nullptr && datum.number();
}

int64_t constant_integer(const Datum& datum) {
  const Expr* integer = datum.get<Expr>();
  return integer != nullptr ? *integer->constant() : static_cast<int64_t>(*datum.get<bool>());
}

/// Absent for what is only known at run time.
std::optional<ir::AttributeValue> as_attribute(const Datum& datum) {
  if (const auto* text = datum.get<std::string>()) return *text;
  if (const DType* dtype = datum.get<DType>()) return code(*dtype);
  if (is_constant_integer(datum)) return constant_integer(datum);
  if (const double* real = datum.get<double>()) return static_cast<float>(*real);
  const auto* items = datum.get<Datum::List>();
  const auto is_number = [](const Datum& item) { return item.number().has_value(); };
  if (items == nullptr || !std::ranges::all_of(*items, is_number)) return std::nullopt;
  if (std::ranges::all_of(*items, is_constant_integer)) {
    Ints integers;
    for (const Datum& item : *items) integers.push_back(constant_integer(item));
    return integers;
  }
  std::vector<float> reals;
  for (const Datum& item : *items) reals.push_back(static_cast<float>(*item.number()));
  return reals;
}

Datum aten_node(Builder& b, const Call& call, const CapturedResult& expected) {
  const std::string_view target = call.target();
  const std::string_view overload = target.substr(target.rfind('.') + 1);
  ir::Attributes attributes = {
      {"operator", std::string(aten_name(target))},
      {"overload_name", std::string(overload == "default" ? "" : overload)}};
  Values inputs;
  std::vector<std::string> input_names;
  for (const auto& [name, datum] : call.arguments()) {
    if (datum.is_none()) continue;
    if (auto constant = as_attribute(datum)) {
      attributes.set(name, *std::move(constant));
      continue;
    }
    for (const Datum& item : items_of(datum)) {
      inputs.push_back(item.is_none() ? nullptr : as_value(b, item));
      input_names.emplace_back(name);
    }
  }
  if (!input_names.empty()) attributes.set("input_names", std::move(input_names));
  return foreign_node(b, {"org.pytorch.aten", "ATen"}, inputs, std::move(attributes),
                      expected.types.size());
}

bool contradicts(const ir::Type& found, const ir::Type& expected) {
  if (found.dtype != DType::Unknown && found.dtype != expected.dtype) return true;
  return found.shape && expected.shape &&
         !std::ranges::equal(*found.shape, *expected.shape,
                             [](const Expr& a, const Expr& b) { return !known_unequal(a, b); });
}

void settle(Builder& b, const Datum& result, const ir::Type& expected) {
  if (expected.kind != ir::Type::Kind::Tensor) {
    unsupported("it gives something that is no tensor, and a custom form can only give those");
  }
  Value* value = result.tensor();
  if (value == nullptr) fail("its custom form gives something that is no tensor");
  if (contradicts(value->type, expected)) {
    fail("its custom form gives {}, but PyTorch gives {}", to_string(value->type),
         to_string(expected));
  }
  if (value->dtype() != DType::Unknown && value->has_shape()) return;
  value->type = expected;
  b.model().define_symbols(*value);
}

}  // namespace

const CustomForm* Extensions::find(std::string_view target, bool has_lowering) const {
  auto found = custom_operators.find(target);
  if (found == custom_operators.end()) found = custom_operators.find(without_overload(target));
  if (found != custom_operators.end()) return &found->second;
  return aten_fallback && !has_lowering && !aten_name(target).empty() ? &kAtenFallback : nullptr;
}

Values foreign_node(Builder& b, const ForeignOperator& op, const Values& inputs,
                    ir::Attributes attributes, size_t outputs) {
  if (op.domain.empty() || op.domain == "ai.onnx" || op.op_type.empty() || op.version < 1) {
    fail("an operator that is not ONNX's own needs a name, a domain, and a version from 1");
  }
  std::vector<ir::OpsetImport>& imports = b.model().opset_imports;
  const auto imported = std::ranges::find(imports, op.domain, &ir::OpsetImport::domain);
  if (imported == imports.end()) {
    imports.push_back({op.domain, op.version});
  } else if (imported->version != op.version) {
    fail("the domain {} is used at versions {} and {}", quote(op.domain), imported->version,
         op.version);
  }
  ir::Node& node = *b.graph().insert(b.anchor(), Op::Other, inputs, std::move(attributes), outputs);
  node.domain = op.domain;
  node.op_type = op.op_type;
  node.origin = b.origin();
  ops::infer(node);
  return node.outputs();
}

Datum apply_form(Builder& b, const CustomForm& form, const Call& call,
                 const CapturedResult& expected) {
  if (call.is_complex()) unsupported("a custom form cannot take complex tensors");
  if (expected.types.empty()) {
    unsupported("a form cannot change its arguments. Make the operator return new tensors");
  }
  const Datum::List results =
      items_of(&form == &kAtenFallback ? aten_node(b, call, expected) : form(b, call));
  if (results.size() != expected.types.size()) {
    fail("its custom form gives {} results, but PyTorch gives {}", results.size(),
         expected.types.size());
  }
  for (size_t i = 0; i < results.size(); ++i) settle(b, results[i], expected.types[i]);
  return expected.is_list ? results : results[0];
}

Datum apply_form(Builder& b, const CustomForm& form, const Call& call) {
  if (&form == &kAtenFallback) unsupported("an ATen node needs the types that torch.export finds");
  Datum result = form(b, call);
  for (const ir::Type& type : types_of(result).types) {
    if (type.dtype == DType::Unknown || !type.shape) {
      unsupported(
          "the type of what its custom form gives is not known. End it with ONNX's own Cast and "
          "Reshape");
    }
  }
  return result;
}

CapturedResult types_of(const Datum& result) {
  CapturedResult captured = {.is_list = result.get<Datum::List>() != nullptr};
  for (const Datum& item : items_of(result)) {
    captured.types.push_back(item.tensor() != nullptr ? item.tensor()->type : ir::Type{});
  }
  return captured;
}

}  // namespace onnxsmith::aten
