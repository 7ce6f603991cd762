// Lets a Python function write the nodes of a custom operator. `_custom.py` gives the public face.
#include "bindings/custom.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "aten/lowerings/numbers.h"
#include "base/error.h"
#include "bindings/text.h"
#include "bindings/workspace.h"

namespace onnxsmith::bindings {
namespace {

using aten::Builder;
using aten::Datum;

/// A value is a tuple of its id.
nb::object to_python(Builder& b, const Datum& datum) {
  if (datum.is_none()) return nb::none();
  if (const bool* flag = datum.get<bool>()) return nb::cast(*flag);
  if (const double* real = datum.get<double>()) return nb::cast(*real);
  if (const auto* text = datum.get<std::string>()) return nb::cast(*text);
  if (const DType* dtype = datum.get<DType>()) return nb::cast(code(*dtype));
  if (datum.number()) return nb::cast(*datum.get<sym::Expr>()->constant());
  if (const auto* items = datum.get<Datum::List>()) {
    nb::list list;
    for (const Datum& item : *items) list.append(to_python(b, item));
    return list;
  }
  return nb::make_tuple(aten::as_value(b, datum)->id());
}

/// From an id, a list of them, or None for anything else.
Datum to_result(const Workspace& workspace, nb::handle result) {
  if (result.is_none()) return {};
  if (nb::isinstance<nb::list>(result)) {
    Datum::List items;
    for (const nb::handle item : result) items.push_back(to_result(workspace, item));
    return items;
  }
  ir::Value& value = workspace.value(nb::cast<size_t>(result));
  if (!workspace.builder()->anchor().sees(value))
    fail("its custom form gives a value of another subgraph");
  return &value;
}

Datum call_form(nb::handle form, Builder& b, const aten::Call& call) {
  const nb::gil_scoped_acquire lock;
  nb::dict arguments;
  for (const auto& [name, datum] : call.arguments())
    arguments[nb::cast(name)] = to_python(b, datum);
  const Loan loan(b);
  const nb::object result = form(loan.object(), arguments);
  // The form's own failure comes as its message, so that it is reported with the user's line.
  if (nb::isinstance<nb::str>(result)) fail("{}", nb::cast<Text>(result).bytes);
  return to_result(loan.workspace(), result);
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

}  // namespace onnxsmith::bindings
