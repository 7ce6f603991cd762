// What can be said about a block before it runs: which instructions matter, and what they call.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "aten/extensions.h"
#include "aten/program.h"
#include "aten/target.h"

namespace onnxsmith::aten {

struct Step;

struct Plan {
  const Block* block = nullptr;
  /// Leaves out assertions, and whatever only they or nothing at all depend on.
  std::vector<Step> steps;
  /// Some step, here or in an inner block, writes to a tensor.
  bool writes = false;
  /// Some step depends on how a tensor lies in memory.
  bool reads_strides = false;

  bool needs_memory() const { return writes || reads_strides; }
};

struct Step {
  const Instruction* instruction = nullptr;
  Operator op;
  /// Takes the place of the lowering, if there is one.
  const CustomForm* form = nullptr;
  /// One for each block among the arguments.
  std::vector<Plan> blocks;

  bool is_call() const { return op.lowering != nullptr || form != nullptr; }
};

/// Both must outlive the plan.
Plan make_plan(const Block& block, const Extensions& extensions);

/// "aten.add.Tensor in layer1.0 (model.py:12: ...)", for messages.
std::string describe(const Instruction& instruction);

}  // namespace onnxsmith::aten
