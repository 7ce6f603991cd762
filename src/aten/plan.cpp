#include "aten/plan.h"

#include <algorithm>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "base/text.h"

namespace onnxsmith::aten {
namespace {

using Names = std::unordered_set<std::string_view>;

void note_reads(const Argument& argument, Names& needed) {
  if (const auto* ref = std::get_if<Ref>(&argument.value)) needed.insert(ref->name);
  if (const auto* items = std::get_if<Arguments>(&argument.value)) {
    for (const Argument& item : *items) note_reads(item, needed);
  }
}

/// An operator that we don't know may write to its arguments, whatever its name.
bool has_effect(const Step& step) {
  if (!step.blocks.empty()) {
    return std::any_of(step.blocks.begin(), step.blocks.end(), [](const Plan& inner) {
      return std::any_of(inner.steps.begin(), inner.steps.end(), has_effect);
    });
  }
  const std::string& target = step.instruction->target;
  const bool known =
      step.op.lowering != nullptr || target == "operator.getitem" || !aten_name(target).empty();
  return !known || step.op.effect != Operator::Effect::None;
}

}  // namespace

Plan make_plan(const Block& block, const Extensions& extensions) {
  Plan plan = {.block = &block};
  Names needed;
  needed.reserve(block.instructions.size() + block.parameters.size());
  for (const Argument& result : block.results) note_reads(result, needed);

  plan.steps.reserve(block.instructions.size());
  for (auto at = block.instructions.rbegin(); at != block.instructions.rend(); ++at) {
    Step step = {.instruction = &*at, .op = resolve(*at)};
    if (step.op.effect == Operator::Effect::Ignored) continue;
    step.form = extensions.find(step.op.target, step.op.lowering != nullptr);
    for (const NamedArgument& named : at->arguments) {
      const auto* inner = std::get_if<std::shared_ptr<const Block>>(&named.argument.value);
      if (inner != nullptr) step.blocks.push_back(make_plan(**inner, extensions));
    }
    const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
    if (std::none_of(at->results.begin(), at->results.end(), is_needed) && !has_effect(step)) {
      continue;
    }

    for (const NamedArgument& named : at->arguments) note_reads(named.argument, needed);
    plan.writes |=
        step.op.effect == Operator::Effect::Writes || step.op.effect == Operator::Effect::Updates;
    const std::string_view name = aten_name(step.op.target);
    plan.reads_strides |=
        addresses_storage(name) || name == "sym_stride" || name == "sym_storage_offset";
    for (const Plan& inner : step.blocks) {
      plan.writes |= inner.writes;
      plan.reads_strides |= inner.reads_strides;
    }
    plan.steps.push_back(std::move(step));
  }
  std::reverse(plan.steps.begin(), plan.steps.end());
  return plan;
}

std::string describe(const Instruction& instruction) {
  std::string text = printable(instruction.target);
  const ir::Origin* origin = instruction.origin.get();
  if (origin == nullptr) return text;
  if (!origin->module.empty()) text += " in " + printable(origin->module);
  if (!origin->source.empty()) text += " (" + printable(origin->source) + ")";
  return text;
}

}  // namespace onnxsmith::aten
