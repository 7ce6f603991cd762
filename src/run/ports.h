// The inputs and outputs of a loaded model.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "run/value.h"

struct OrtSession;

namespace onnxsmith::run {

/// Of a fixed size, or else dynamic, with or without a name.
struct Axis {
  std::optional<int64_t> size;
  std::string name;
};

struct Port {
  std::string name;
  /// As ONNX spells it: "seq(tensor(float))".
  std::string type;
  /// Of what an optional holds, too.
  Value::Kind kind = Value::Kind::Other;
  /// Of the innermost tensor.
  DType dtype = DType::Unknown;
  /// Of a map's keys.
  DType key_dtype = DType::Unknown;
  /// Of a tensor whose rank is declared.
  std::optional<std::vector<Axis>> shape;
  bool is_optional = false;
  /// An initializer that a caller may override.
  bool has_default = false;
};

/// In order, and then the overridable initializers.
std::vector<Port> read_inputs(const OrtSession* session);
std::vector<Port> read_outputs(const OrtSession* session);

/// "x: float32[batch, 3]"
std::string to_string(const Port& port);
/// The same for several, of which it lists only the first few.
std::string to_string(std::span<const Port> ports);

/// Throws, with what there is, if no port has the name. `role` is "input" or "output".
size_t position_of(std::span<const Port> ports, std::string_view name, std::string_view role);

/// Throws, with what the model expects, if a value is missing or has the wrong type or shape.
void check_inputs(std::span<const Port> ports, std::span<const Value> values);

/// Tells of an axis that has two sizes in the values. Many models run even so, so this only serves
/// to explain a failure.
std::optional<std::string> find_size_conflict(std::span<const Port> ports,
                                              std::span<const Value> values);

}  // namespace onnxsmith::run
