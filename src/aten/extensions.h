// Forms for operators that have no lowering, or that should not get it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "aten/call.h"
#include "aten/program.h"

namespace onnxsmith::aten {

/// As a `Lowering`, a pure function of the call. What it leaves unknown of its results' types is
/// taken from the capture, and what it knows must agree with that.
using CustomForm = std::function<Datum(Builder& b, const Call& call)>;

struct Extensions {
  /// By one overload ("mylib.swish.default") or all ("mylib.swish"). They go before our lowerings.
  std::map<std::string, CustomForm, std::less<>> custom_operators;
  /// Writes an "aten" operator that has no lowering as the node org.pytorch.aten::ATen.
  bool aten_fallback = false;

  /// Null if there is none.
  const CustomForm* find(std::string_view target, bool has_lowering) const;
};

struct ForeignOperator {
  std::string domain, op_type;
  /// Of the domain, which the model then imports.
  int64_t version = 1;
};

/// A node of another domain than ONNX's own, such as a runtime's plugin.
Values foreign_node(Builder& b, const ForeignOperator& op, const Values& inputs,
                    ir::Attributes attributes = {}, size_t outputs = 1);

/// Calls a form, and settles the types of its results.
Datum apply_form(Builder& b, const CustomForm& form, const Call& call,
                 const CapturedResult& expected);
/// The same where nothing is expected, so the form must leave no type unknown.
Datum apply_form(Builder& b, const CustomForm& form, const Call& call);
/// What another way to compute the same call has given.
CapturedResult types_of(const Datum& result);

}  // namespace onnxsmith::aten
