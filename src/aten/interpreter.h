// Runs the blocks of a program on symbolic values, which writes their ONNX nodes.
#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "aten/call.h"
#include "aten/lower.h"
#include "aten/plan.h"

namespace onnxsmith::aten {

class Memory;
struct Place;

/// What a name stands for. Where tensors may change, `datum` is what they held when it was bound.
struct Variable {
  Datum datum;
  /// Where the tensor lives, or each item of the list (null for other items). Empty unless memory
  /// is tracked.
  std::vector<Place*> places;
};
using Variables = std::vector<Variable>;

/// The arguments of a call as they are now, and the places of the tensors among them.
struct Operands {
  std::vector<NamedDatum> arguments;
  std::vector<Place*> places;
};

/// Runs one block once.
class Interpreter {
 public:
  /// `memory` is null if nothing depends on which tensors share elements.
  Interpreter(Builder& builder, Memory* memory) : b_(builder), memory_(memory) {}

  /// Has the probes and the warnings of this block noted there.
  void report_to(Lowered& lowered) { report_ = &lowered; }
  /// Gives the block's results.
  Variables run(const Plan& plan, Variables parameters);
  Variable evaluate(const Argument& argument);
  /// What a variable holds now.
  Datum read(const Variable& variable);

  /// Whether the interpreter runs this target itself, without a lowering.
  static bool is_built_in(std::string_view target);

 private:
  Variable execute(const Step& step);
  Variable get_item(const Step& step);
  Variable run_region(const Step& step);
  Variable run_control_flow(const Step& step);
  Datum::List run_apart(Builder& b, const Plan& plan, const Datum::List& arguments) const;

  // calls.cpp
  Operands gather_operands(const Step& step);
  Variable call_operator(const Step& step);
  Variable write_results(const Step& step, const Datum& results);
  Variable read_stride(const Step& step);
  void rebind(const NamedArgument& argument, const Variable& variable);

  Variable make_list(Variables items) const;
  Variable& lookup(const Ref& ref);
  void bind(const Instruction& instruction, Variable result);
  void bind(const std::string& name, Variable variable);

  Builder& b_;
  Memory* memory_;
  Lowered* report_ = nullptr;
  /// The type of the enclosing autocast region.
  std::optional<DType> autocast_;
  std::unordered_map<std::string_view, Variable> scope_;
};

}  // namespace onnxsmith::aten
