#include "aten/lower.h"

#include <algorithm>
#include <utility>

#include "aten/interpreter.h"
#include "aten/lowerings/numbers.h"
#include "aten/memory.h"
#include "aten/parameters.h"
#include "aten/quantized/restate.h"
#include "aten/quantized/units.h"
#include "base/error.h"
#include "base/version.h"
#include "ops/schema.h"

namespace onnxsmith::aten {
namespace {

struct Missing {
  const Instruction* first = nullptr;
  size_t calls = 0;
};

void find_missing(const Plan& plan, std::vector<Missing>& missing) {
  for (const Step& step : plan.steps) {
    const std::string& target = step.instruction->target;
    if (!step.is_call() && !Interpreter::is_built_in(target)) {
      auto found = std::find_if(missing.begin(), missing.end(),
                                [&](const Missing& seen) { return seen.first->target == target; });
      if (found == missing.end()) found = missing.insert(found, {step.instruction});
      ++found->calls;
    }
    for (const Plan& inner : step.blocks) find_missing(inner, missing);
  }
}

void refuse_missing(const Plan& plan) {
  std::vector<Missing> missing;
  find_missing(plan, missing);
  if (missing.empty()) return;
  std::string lines;
  for (const auto& [first, calls] : missing) {
    lines += "  " + describe(*first);
    lines += calls > 1 ? formatted(", and {} more\n", calls - 1) : "\n";
  }
  unsupported(
      "{} no ONNX form:\n{}Write these lines with other operators, or give each a form with "
      "custom_operators. For a .pt2 file, run_decompositions() before saving may replace them.",
      missing.size() == 1 ? "1 operator has" : formatted("{} operators have", missing.size()),
      lines);
}

void add_own_outputs(Builder& b, const Program& program, const Datum::List& results) {
  std::vector<size_t> own;
  for (size_t i = 0; i < results.size(); ++i) {
    const bool is_text = results[i].get<std::string>() != nullptr;
    if (!program.outputs[i].updates && !results[i].is_none() && !is_text) own.push_back(i);
  }
  for (size_t i = 0; i < own.size(); ++i) {
    std::string name = program.outputs[own[i]].name;
    if (name.empty()) name = own.size() == 1 ? "output" : formatted("output_{}", i);
    if (results[own[i]].get<Complex>() != nullptr) {
      unsupported("the output {} is complex. Return torch.view_as_real of it", quote(name));
    }
    b.graph().add_output(as_value(b, results[own[i]]), {.name = std::move(name)});
  }
}

}  // namespace

bool has_lowering(const Instruction& instruction) {
  const Operator op = resolve(instruction);
  return op.lowering != nullptr || op.effect == Operator::Effect::Ignored ||
         Interpreter::is_built_in(instruction.target);
}

Lowered lower(const Program& captured, int opset, const Extensions& extensions) {
  const std::optional<Program> restated = restate_quantized(captured);
  const Program& program = restated ? *restated : captured;
  const std::vector<std::string>& names = program.main.parameters;
  if (program.inputs.size() != names.size() ||
      program.outputs.size() != program.main.results.size()) {
    fail("the program's signature does not match its graph");
  }
  const Plan plan = make_plan(program.main, extensions);
  refuse_missing(plan);

  Lowered lowered = {.model = std::make_unique<ir::Model>(opset)};
  ir::Model& model = *lowered.model;
  model.ir_version = ops::lowest_ir_version(opset);
  model.producer_name = "onnxsmith";
  model.producer_version = version();
  model.graph().name = "main";

  Builder b(model.graph());
  Memory tracked(b);
  Memory* memory = plan.needs_memory() ? &tracked : nullptr;
  Interpreter interpreter(b, memory);
  interpreter.report_to(lowered);
  const Variables parameters = make_parameters(program, b, memory);
  Datum::List results;
  for (const Variable& result : interpreter.run(plan, parameters)) {
    results.push_back(interpreter.read(result));
  }
  add_own_outputs(b, program, results);

  const auto add_update = [&](const Input& input, Value* value) {
    lowered.updated.push_back(input.name);
    model.graph().add_output(value, {.name = input.name + "_updated"});
  };
  for (size_t i = 0; i < results.size(); ++i) {
    const std::optional<std::string>& updates = program.outputs[i].updates;
    if (!updates) continue;
    const auto parameter = std::find(names.begin(), names.end(), *updates);
    if (parameter == names.end()) fail("the program updates {}, which it lacks", quote(*updates));
    add_update(program.inputs[parameter - names.begin()], as_value(b, results[i]));
  }
  for (size_t i = 0; plan.writes && i < parameters.size(); ++i) {
    const Datum after = interpreter.read(parameters[i]);
    if (same_tensor(after, parameters[i].datum)) continue;
    if (after.tensor() == nullptr) {
      unsupported("the model changes {}, which is complex. Keep torch.view_as_real of it instead",
                  quote(program.inputs[i].name));
    }
    add_update(program.inputs[i], after.tensor());
  }
  if (model.graph().outputs().empty()) fail("the model returns no tensor. Return at least one");
  std::erase_if(lowered.probes, [](const Probe& probe) { return is_made_up(probe.variable); });
  finish_quantized_layers(model);
  return lowered;
}

}  // namespace onnxsmith::aten
