// What the name of an instruction's target says, and which pure operator stands behind it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "aten/program.h"
#include "aten/registry.h"

namespace onnxsmith::aten {

/// "aten.add" for "aten.add.Tensor".
std::string_view without_overload(std::string_view target);
/// "add" for "aten.add.Tensor". Empty outside of the "aten" namespace.
std::string_view aten_name(std::string_view target);
/// Whether `name` is one of the words in `list`, which has a space between each two.
bool is_listed(std::string_view name, std::string_view list);

/// Whether the operator of this `aten_name` picks elements by where they lie in the storage.
bool addresses_storage(std::string_view name);

struct Operator {
  enum class Effect : uint8_t {
    None,
    /// An assertion or a hint: it is left out.
    Ignored,
    /// Writes its result into the arguments `written`.
    Writes,
    /// Has results of its own, and writes the last ones of the pure operator into `written`.
    Updates,
    /// Makes its first argument another view of the same elements: `unsqueeze_`, `t_`.
    Reviews,
  };
  Effect effect = Effect::None;
  /// The pure operator: "aten.add.Tensor" for "aten.add_.Tensor" and "aten.add.out".
  std::string target;
  /// Null if there is none.
  Lowering lowering = nullptr;
  /// Indices into the instruction's arguments, one for each result.
  std::vector<size_t> written;
  /// The written arguments are no operands, and take the shapes of the results.
  bool is_out_form = false;
  /// What the pure operator calls the first argument, if it has another name there.
  std::string_view first_argument;
};

Operator resolve(const Instruction& instruction);

}  // namespace onnxsmith::aten
