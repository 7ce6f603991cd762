// Lets a Python function write the nodes of a custom operator. `_custom.py` gives the public face.
#include "bindings/custom.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <utility>

#include "aten/lowerings/numbers.h"
#include "base/error.h"
#include "ops/schema.h"

namespace onnxsmith::bindings {
namespace {

using aten::Builder;
using aten::Datum;
using ir::Value;

/// Python may keep what it was handed, but that works only during the call of its form.
class Writer {
 public:
  explicit Writer(Builder& b) : builder_(std::make_shared<Builder*>(&b)) {}

  Builder& builder() const {
    if (*builder_ == nullptr) fail("a graph and its values last only for the call of their form");
    return **builder_;
  }
  void close() { *builder_ = nullptr; }

 private:
  std::shared_ptr<Builder*> builder_;
};

struct Handle {
  Writer writer;
  Value* value = nullptr;

  Value* get() const {
    writer.builder();
    return value;
  }
};

nb::object to_python(const Writer& writer, const Datum& datum) {
  if (datum.is_none()) return nb::none();
  if (const bool* flag = datum.get<bool>()) return nb::cast(*flag);
  if (const double* real = datum.get<double>()) return nb::cast(*real);
  if (const auto* text = datum.get<std::string>()) return nb::cast(*text);
  if (const DType* dtype = datum.get<DType>()) return nb::cast(code(*dtype));
  if (datum.number()) return nb::cast(*datum.get<sym::Expr>()->constant());
  if (const auto* items = datum.get<Datum::List>()) {
    nb::list list;
    for (const Datum& item : *items) list.append(to_python(writer, item));
    return list;
  }
  return nb::cast(Handle{writer, aten::as_value(writer.builder(), datum)});
}

Datum to_result(nb::handle result) {
  if (nb::isinstance<Handle>(result)) return nb::cast<const Handle&>(result).get();
  if (!nb::isinstance<nb::list>(result) && !nb::isinstance<nb::tuple>(result)) return {};
  Datum::List items;
  for (const nb::handle item : result) {
    items.push_back(nb::isinstance<Handle>(item) ? to_result(item) : Datum());
  }
  return items;
}

Datum call_form(nb::handle form, Builder& b, const aten::Call& call) {
  struct Closer {
    Writer writer;
    ~Closer() { writer.close(); }
  } closer{Writer(b)};
  const Writer& writer = closer.writer;
  const nb::gil_scoped_acquire lock;
  nb::dict arguments;
  for (const auto& [name, datum] : call.arguments()) {
    arguments[nb::cast(name)] = to_python(writer, datum);
  }
  const nb::object result = form(writer, arguments);
  // The form's own failure comes as its message, so that it is reported with the user's line.
  if (nb::isinstance<nb::str>(result)) fail("{}", nb::cast<std::string_view>(result));
  return to_result(result);
}

/// The type of a number: that of another input that must have the same one, or else its own.
DType number_type(ir::Op op, int opset, const ir::Values& inputs, size_t index, bool is_real) {
  const auto variable = [&](size_t i) { return ops::input_type_variable(op, opset, i); };
  for (size_t i = 0; op != ir::Op::Other && i < inputs.size(); ++i) {
    if (inputs[i] == nullptr || variable(i) != variable(index)) continue;
    if (inputs[i]->dtype() == DType::Unknown) fail("a number needs a type here: use constant()");
    return inputs[i]->dtype();
  }
  return is_real ? DType::Float32 : DType::Int64;
}

Value* integer_vector(Builder& b, nb::handle items) {
  ir::Shape elements;
  for (const nb::handle item : items) {
    elements.push_back(nb::isinstance<Handle>(item)
                           ? aten::element_of(b, nb::cast<const Handle&>(item).get())
                           : nb::cast<int64_t>(item));
  }
  return b.vector(elements);
}

ir::Values to_inputs(Builder& b, ir::Op op, const nb::tuple& items) {
  ir::Values inputs(items.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (nb::isinstance<Handle>(items[i])) inputs[i] = nb::cast<const Handle&>(items[i]).get();
    if (nb::isinstance<nb::list>(items[i])) inputs[i] = integer_vector(b, items[i]);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] != nullptr || items[i].is_none()) continue;
    const bool is_real = nb::isinstance<nb::float_>(items[i]);
    const DType dtype = number_type(op, b.opset(), inputs, i, is_real);
    inputs[i] = is_real ? b.scalar(nb::cast<double>(items[i]), dtype)
                        : b.integer(nb::cast<int64_t>(items[i]), dtype);
  }
  return inputs;
}

using AttributeValue = std::variant<int64_t, double, std::string, Tensor, Ints, std::vector<double>,
                                    std::vector<std::string>>;

ir::AttributeValue to_attribute(nb::handle item) {
  return std::visit(
      []<typename T>(const T& value) -> ir::AttributeValue {
        if constexpr (std::is_same_v<T, double>) {
          return static_cast<float>(value);
        } else if constexpr (std::is_same_v<T, std::vector<double>>) {
          return std::vector<float>(value.begin(), value.end());
        } else {
          return value;
        }
      },
      nb::cast<AttributeValue>(item));
}

std::vector<Handle> write_node(const Writer& writer, const std::string& domain,
                               const std::string& op_type, int64_t version, const nb::tuple& items,
                               const nb::dict& named, size_t outputs) {
  Builder& b = writer.builder();
  const ir::Op op = ir::find_op(domain, op_type);
  if (op == ir::Op::Other && domain.empty()) {
    fail("ONNX has no operator {}. Write a plugin's as 'domain::Name'", quote(op_type));
  }
  ir::Attributes attributes;
  for (const auto [name, item] : named)
    attributes.set(nb::cast<std::string>(name), to_attribute(item));
  const ir::Values inputs = to_inputs(b, op, items);
  std::vector<Handle> handles;
  for (Value* value : op == ir::Op::Other ? aten::foreign_node(b, {domain, op_type, version},
                                                               inputs, attributes, outputs)
                                          : b.op(op, inputs, attributes, outputs)) {
    handles.push_back({writer, value});
  }
  return handles;
}

std::optional<std::vector<std::optional<int64_t>>> known_shape(const Handle& handle) {
  if (!handle.get()->has_shape()) return std::nullopt;
  std::vector<std::optional<int64_t>> sizes;
  for (const sym::Expr& size : handle.get()->shape()) sizes.push_back(size.constant());
  return sizes;
}

}  // namespace

aten::Extensions to_extensions(const nb::dict& fields) {
  aten::Extensions extensions = {.aten_fallback = nb::cast<bool>(fields["aten_fallback"])};
  for (const auto [target, form] : nb::cast<nb::dict>(fields["custom_operators"])) {
    extensions.custom_operators[nb::cast<std::string>(target)] =
        [callable = form](Builder& b, const aten::Call& call) {
          return call_form(callable, b, call);
        };
  }
  return extensions;
}

void bind_custom(nb::module_& module) {
  nb::class_<Handle>(module, "Value", "A tensor of the graph that a custom form writes.")
      .def_prop_ro("dtype", [](const Handle& handle) { return code(handle.get()->dtype()); })
      .def_prop_ro("shape", known_shape);
  nb::class_<Writer>(module, "Writer")
      .def_prop_ro("opset", [](const Writer& writer) { return writer.builder().opset(); })
      .def("node", write_node)
      .def("constant", [](const Writer& writer, const Tensor& tensor) {
        return Handle{writer, writer.builder().constant(tensor)};
      });
}

}  // namespace onnxsmith::bindings
