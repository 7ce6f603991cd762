#include "aten/interpreter.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "aten/control_flow.h"
#include "aten/memory.h"
#include "base/error.h"
#include "base/progress.h"

namespace onnxsmith::aten {
namespace {

constexpr std::string_view kGetItem = "operator.getitem";
constexpr std::string_view kAutocast = "higher_order.wrap_with_autocast";
constexpr std::string_view kStrideQueries = "aten.sym_stride.int aten.sym_storage_offset.default";
/// These just call their block on the arguments that follow it.
constexpr std::string_view kRegions =
    "higher_order.wrap_with_set_grad_enabled higher_order.wrap_with_autocast higher_order.wrap "
    "higher_order.tag_activation_checkpoint";

/// An error that already names its instruction, so that enclosing ones add nothing.
template <typename Base>
class Located : public Base {
 public:
  Located(const Instruction& instruction, const std::exception& cause)
      : Base(formatted("cannot export {}: {}", describe(instruction), cause.what())) {}
};

bool is_block(const Argument& argument) {
  return std::holds_alternative<std::shared_ptr<const Block>>(argument.value);
}

/// A variable that shares elements with no other.
Variable on_its_own(Memory* memory, const Datum& datum) {
  if (memory == nullptr || real_part(datum) == nullptr) return {datum};
  return {datum, {memory->allocate(datum, std::nullopt)}};
}

/// `settings` are the device, the type, and whether the region is enabled.
std::optional<DType> autocast_type(const Variables& settings, std::optional<DType> outer) {
  const auto* device = settings.at(0).datum.get<std::string>();
  const bool is_cpu = device != nullptr && *device == "cpu";
  if (settings.at(2).datum.number() == 0) return is_cpu ? std::nullopt : outer;
  if (!is_cpu) {
    unsupported("only autocast on the CPU is known. Export without it, and use fp16=True instead");
  }
  const DType* dtype = settings[1].datum.get<DType>();
  return dtype != nullptr ? *dtype : DType::BFloat16;
}

Variable item_of(const Variable& list, int64_t index) {
  const auto* items = list.datum.get<Datum::List>();
  const auto count = static_cast<int64_t>(items != nullptr ? items->size() : 0);
  if (index < -count || index >= count) fail("a result of {} items has no item {}", count, index);
  if (index < 0) index += count;
  if (list.places.empty() || list.places[index] == nullptr) return {(*items)[index]};
  return {(*items)[index], {list.places[index]}};
}

}  // namespace

bool Interpreter::is_built_in(std::string_view target) {
  return target == kGetItem || is_control_flow(target) || is_listed(target, kRegions) ||
         is_listed(target, kStrideQueries);
}

Variables Interpreter::run(const Plan& plan, Variables parameters) {
  const Block& block = *plan.block;
  if (parameters.size() != block.parameters.size()) {
    fail("a block of {} parameters gets {} arguments", block.parameters.size(), parameters.size());
  }
  scope_.reserve(parameters.size() + plan.steps.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    scope_[block.parameters[i]] = std::move(parameters[i]);
  }

  for (const Step& step : plan.steps) {
    check_interrupt();
    const Instruction& instruction = *step.instruction;
    if (instruction.origin) b_.set_origin(instruction.origin);
    try {
      bind(instruction, execute(step));
    } catch (const Located<Unsupported>&) {
      throw;
    } catch (const Located<Error>&) {
      throw;
    } catch (const Unsupported& error) {
      throw Located<Unsupported>(instruction, error);
    } catch (const Error& error) {
      throw Located<Error>(instruction, error);
    } catch (const std::logic_error& error) {
      throw Located<Error>(instruction, error);
    }
  }

  Variables results;
  for (const Argument& result : block.results) results.push_back(evaluate(result));
  return results;
}

Datum Interpreter::read(const Variable& variable) {
  if (variable.places.empty()) return variable.datum;
  const auto now = [&](const Datum& bound, Place* place) {
    return place != nullptr ? memory_->read(place) : bound;
  };
  const auto* items = variable.datum.get<Datum::List>();
  if (items == nullptr) return now(variable.datum, variable.places[0]);
  Datum::List current;
  for (size_t i = 0; i < items->size(); ++i)
    current.push_back(now((*items)[i], variable.places[i]));
  return current;
}

Variable Interpreter::execute(const Step& step) {
  if (step.instruction->target == kGetItem) return get_item(step);
  if (is_listed(step.instruction->target, kStrideQueries)) return read_stride(step);
  if (step.is_call()) return call_operator(step);
  return is_control_flow(step.instruction->target) ? run_control_flow(step) : run_region(step);
}

Variable Interpreter::get_item(const Step& step) {
  const auto& arguments = step.instruction->arguments;
  if (arguments.size() != 2) fail("it takes a list and an index");
  const auto* list = std::get_if<Ref>(&arguments[0].argument.value);
  const auto* index = std::get_if<int64_t>(&arguments[1].argument.value);
  if (list == nullptr || index == nullptr) unsupported("the index is only known at run time");
  Variable item = item_of(lookup(*list), *index);
  if (item.datum.is_none()) unsupported("result {} of its operator has no ONNX form", *index);
  return item;
}

Variable Interpreter::run_region(const Step& step) {
  if (step.blocks.size() != 1) fail("it takes one block");
  Variables settings;
  Variables parameters;
  bool after_block = false;
  for (const auto& [name, argument] : step.instruction->arguments) {
    if (is_block(argument)) {
      after_block = true;
    } else if (!after_block) {
      settings.push_back(evaluate(argument));
    } else if (parameters.size() < step.blocks[0].block->parameters.size()) {
      parameters.push_back(evaluate(argument));
    }
  }
  Interpreter inner(b_, memory_);
  inner.autocast_ = autocast_;
  if (step.instruction->target == kAutocast) inner.autocast_ = autocast_type(settings, autocast_);
  return make_list(inner.run(step.blocks[0], std::move(parameters)));
}

Variable Interpreter::run_control_flow(const Step& step) {
  Datum::List arguments;
  for (const auto& [name, argument] : step.instruction->arguments) {
    if (!is_block(argument)) arguments.push_back(read(evaluate(argument)));
  }
  const auto run = [&](Builder& b, const Plan& plan, const Datum::List& parameters) {
    return run_apart(b, plan, parameters);
  };
  Variables results;
  for (const Datum& result : lower_control_flow(b_, step, arguments, run)) {
    results.push_back(on_its_own(memory_, result));
  }
  return make_list(std::move(results));
}

Datum::List Interpreter::run_apart(Builder& b, const Plan& plan,
                                   const Datum::List& arguments) const {
  Memory memory(b);
  Interpreter inner(b, plan.needs_memory() ? &memory : nullptr);
  inner.autocast_ = autocast_;
  Variables parameters;
  for (const Datum& argument : arguments) parameters.push_back(on_its_own(inner.memory_, argument));
  Datum::List results;
  for (const Variable& result : inner.run(plan, parameters)) results.push_back(inner.read(result));
  for (const Variable& parameter : parameters) {
    if (!same_tensor(inner.read(parameter), parameter.datum)) {
      unsupported("its function changes an operand in place. Return the new value instead");
    }
  }
  return results;
}

Variable Interpreter::make_list(Variables items) const {
  Variable list;
  Datum::List data;
  data.reserve(items.size());
  for (Variable& item : items) {
    if (memory_ != nullptr) {
      list.places.push_back(real_part(item.datum) != nullptr ? item.places.at(0) : nullptr);
    }
    data.push_back(std::move(item.datum));
  }
  list.datum = std::move(data);
  return list;
}

Variable& Interpreter::lookup(const Ref& ref) {
  const auto found = scope_.find(ref.name);
  if (found == scope_.end()) fail("{} is used before it is defined", quote(ref.name));
  return found->second;
}

Variable Interpreter::evaluate(const Argument& argument) {
  const auto& value = argument.value;
  if (const auto* ref = std::get_if<Ref>(&value)) return lookup(*ref);
  if (const auto* integer = std::get_if<int64_t>(&value)) return {Expr(*integer)};
  if (const auto* flag = std::get_if<bool>(&value)) return {Datum(*flag)};
  if (const auto* real = std::get_if<double>(&value)) return {Datum(*real)};
  if (const auto* text = std::get_if<std::string>(&value)) return {Datum(*text)};
  if (const auto* dtype = std::get_if<DType>(&value)) return {Datum(*dtype)};
  if (const auto* tensor = std::get_if<Tensor>(&value))
    return on_its_own(memory_, b_.constant(*tensor));
  const auto* list = std::get_if<Arguments>(&value);
  if (list == nullptr) return {};
  Variables items;
  items.reserve(list->size());
  for (const Argument& item : *list) items.push_back(evaluate(item));
  return make_list(std::move(items));
}

void Interpreter::bind(const Instruction& instruction, Variable result) {
  if (!instruction.unpacks) {
    if (!instruction.results.empty()) bind(instruction.results[0], std::move(result));
    return;
  }
  for (size_t i = 0; i < instruction.results.size(); ++i) {
    if (instruction.results[i].empty()) continue;
    bind(instruction.results[i], item_of(result, static_cast<int64_t>(i)));
  }
}

void Interpreter::bind(const std::string& name, Variable variable) {
  if (const Value* tensor = variable.datum.tensor(); tensor != nullptr && report_ != nullptr) {
    report_->probes.push_back({.variable = name, .value = tensor->id(), .origin = b_.origin()});
  }
  scope_[name] = std::move(variable);
}

}  // namespace onnxsmith::aten
