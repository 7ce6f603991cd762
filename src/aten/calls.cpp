// How the interpreter calls an operator, and what it does with one that writes.
#include <algorithm>
#include <utility>

#include "aten/aliasing.h"
#include "aten/autocast.h"
#include "aten/interpreter.h"
#include "aten/lowerings/math/complex.h"
#include "base/error.h"
#include "emit/arithmetic.h"

namespace onnxsmith::aten {
namespace {

Place* only_place(const Variable& variable) {
  if (real_part(variable.datum) == nullptr) unsupported("only a single tensor can be written to");
  return variable.places.at(0);
}

/// `result`, in the type of the tensor that it is written to.
Datum converted(Builder& b, const Datum& result, const Datum& target) {
  const auto* complex = result.get<Complex>();
  if (real_part(result) == nullptr) unsupported("a result that it writes has no ONNX form");
  if ((complex == nullptr) != (target.get<Complex>() == nullptr)) {
    unsupported("only one of its result and the tensor that it writes to is complex");
  }
  const DType dtype = real_part(target)->dtype();
  if (complex == nullptr) return emit::cast(b, result.tensor(), dtype);
  return Complex{emit::cast(b, complex->real, dtype), emit::cast(b, complex->imag, dtype)};
}

Datum lower_call(Builder& b, const Step& step, const Call& call) {
  const Lowering lowering = step.op.lowering;
  if (lowering == nullptr) {
    const auto& captured = step.instruction->captured;
    return captured ? apply_form(b, *step.form, call, *captured) : apply_form(b, *step.form, call);
  }
  const auto lower = [&] {
    return call.is_complex() ? lower_complex(b, call, lowering) : lowering(b, call);
  };
  if (step.form == nullptr) return lower();
  // The lowering tells the types, unless its refusal is why there is a form.
  CapturedResult expected;
  try {
    expected = types_of(lower());
  } catch (const Unsupported&) {
    return apply_form(b, *step.form, call);
  }
  return apply_form(b, *step.form, call, expected);
}

/// Whether an `out` argument must be resized, which gives it new memory.
bool has_other_shape(const Value* out, const Value* result) {
  return out->rank() != result->rank() ||
         !std::ranges::equal(out->shape(), result->shape(),
                             [](const Expr& a, const Expr& b) { return !known_unequal(a, b); });
}

/// Whether `squeeze` looks at a dynamic axis that it leaves in place.
bool keeps_possible_one(const Call& call) {
  const Value* x = call.optional_tensor("self");
  if (x == nullptr || x->rank() == 0) return false;
  Shape sizes = call.has("dim") ? Shape{} : x->shape();
  for (const int64_t axis : call.integers("dim", {})) sizes.push_back(x->dim(axis));
  return std::ranges::any_of(
      sizes, [](const Expr& size) { return size.example() != 1 && !known_unequal(size, 1); });
}

/// `as_strided` counts from the start of the storage, so that takes the place of `self`.
void address_storage(Memory& memory, std::string_view name, Operands& operands) {
  Place* self = operands.places.at(0);
  Place* storage = memory.storage(self);
  const Layout& layout = *self->layout;
  const Call call(name, operands.arguments);
  if (call.has("storage_offset") && root_of(self)->is_doubtful) {
    unsupported("it is not known where the storage of its input starts. Call .clone() on that");
  }
  // The others are only known to work within `self`.
  const bool within_self = name != "as_strided" && name != "as_strided_copy";
  if (within_self && same_strides(layout, dense_layout(layout.shape)) != true) {
    unsupported("its input is not contiguous. Call .contiguous() on that first");
  }
  Place* base = within_self ? self : storage;
  const Expr offset = call.size("storage_offset", layout.offset) - base->layout->offset;
  std::erase_if(operands.arguments, [](const NamedDatum& x) { return x.name == "storage_offset"; });
  operands.arguments.push_back({"storage_offset", offset});
  operands.arguments[0].datum = base->tensor;
  operands.places[0] = base;
}

}  // namespace

Operands Interpreter::gather_operands(const Step& step) {
  const auto& arguments = step.instruction->arguments;
  Operands operands;
  operands.arguments.reserve(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (step.op.is_out_form && std::ranges::count(step.op.written, i) > 0) continue;
    const Variable variable = evaluate(arguments[i].argument);
    const bool renamed = i == 0 && !step.op.first_argument.empty();
    operands.arguments.push_back(
        {renamed ? step.op.first_argument : arguments[i].name, read(variable)});
    for (Place* place : variable.places) {
      if (place != nullptr) operands.places.push_back(place);
    }
  }
  return operands;
}

Variable Interpreter::call_operator(const Step& step) {
  const Operator& op = step.op;
  const std::string_view name = aten_name(op.target);
  Operands operands = gather_operands(step);
  if (addresses_storage(name)) address_storage(*memory_, name, operands);
  // `x[i] += y` ends by copying x[i] onto itself.
  const bool writes = op.effect == Operator::Effect::Writes;
  if (writes && name == "copy" && operands.places.size() == 2 &&
      same_elements(operands.places[0], operands.places[1])) {
    return {operands.arguments[0].datum, {operands.places[0]}};
  }

  if (autocast_ && !writes) apply_autocast(b_, name, *autocast_, operands.arguments);
  const Call call(op.target, std::move(operands.arguments));
  Variable result = {lower_call(b_, step, call)};
  if (writes) return write_results(step, result.datum);
  if (report_ != nullptr && name == "squeeze" && keeps_possible_one(call)) {
    report_->warnings.push_back(formatted(
        "{} keeps a dynamic axis, which PyTorch would remove where its size is 1. Name only the "
        "axes that are always 1",
        describe(*step.instruction)));
  }
  if (op.effect == Operator::Effect::Updates) {
    const auto* items = result.datum.get<Datum::List>();
    if (items == nullptr || items->size() <= op.written.size())
      fail("it gives no new values for the arguments that it updates");
    const Datum::List all = *items;
    const auto updates = all.end() - std::ssize(op.written);
    write_results(step, Datum::List(updates, all.end()));
    const bool gives_one =
        is_listed(aten_name(step.instruction->target), "batch_norm instance_norm");
    result.datum = gives_one ? all[0] : Datum(Datum::List(all.begin(), updates));
  }
  if (memory_ != nullptr) {
    result.places = place_results(*memory_, *step.instruction, call, operands.places, result.datum);
  }
  if (op.effect == Operator::Effect::Reviews) rebind(step.instruction->arguments[0], result);
  return result;
}

Variable Interpreter::write_results(const Step& step, const Datum& results) {
  const auto* items = results.get<Datum::List>();
  const bool is_uniform = is_listed(aten_name(step.op.target), "fill zero");
  Variables written;
  for (const size_t index : step.op.written) {
    const NamedArgument& argument = step.instruction->arguments[index];
    Place* place = only_place(evaluate(argument.argument));
    const Datum value =
        converted(b_, items != nullptr ? items->at(written.size()) : results, place->tensor);
    if (has_other_shape(real_part(place->tensor), real_part(value))) {
      if (!step.op.is_out_form) unsupported("it changes the size of a tensor in place");
      place = memory_->allocate(value, std::nullopt);
      rebind(argument, {value, {place}});
    } else if (step.op.is_out_form || !same_tensor(value, memory_->read(place))) {
      memory_->write(place, value, is_uniform);
    }
    written.push_back({value, {place}});
  }
  return items != nullptr ? make_list(std::move(written)) : written.at(0);
}

Variable Interpreter::read_stride(const Step& step) {
  Operands operands = gather_operands(step);
  Place* self = operands.places.at(0);
  const Call call(step.op.target, std::move(operands.arguments));
  if (!self->layout || (!call.has("dim") && root_of(self)->is_doubtful)) {
    unsupported("it is not known how its input lies in memory. Call .clone() on that first");
  }
  if (!call.has("dim")) return {self->layout->offset};
  return {self->layout->strides.at(wrap_axis(call.integer("dim"), std::ssize(self->shape())))};
}

void Interpreter::rebind(const NamedArgument& argument, const Variable& variable) {
  if (const auto* ref = std::get_if<Ref>(&argument.argument.value)) lookup(*ref) = variable;
}

}  // namespace onnxsmith::aten
