// A captured PyTorch program, as it is: with in-place operators, views and wrappers. Every front
// end fills this one form.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/graph.h"
#include "tensor/tensor.h"

namespace onnxsmith::aten {

/// A variable of the enclosing block, by its name.
struct Ref {
  std::string name;
};

struct Block;
struct Argument;
using Arguments = std::vector<Argument>;

/// Devices, layouts and memory formats are strings: "cpu", "strided", "channels_last". A tensor is
/// a constant that capture left inside of a block.
struct Argument {
  std::variant<std::monostate, bool, int64_t, double, std::string, DType, Ref, Tensor, Arguments,
               std::shared_ptr<const Block>>
      value;
};

struct NamedArgument {
  /// As in the operator's schema. Empty for what has none: Python's operators, and wrappers.
  std::string name;
  Argument argument;
};

/// What a call gave at capture. An item that is no tensor has an unknown type.
struct CapturedResult {
  std::vector<ir::Type> types;
  bool is_list = false;
};

struct Instruction {
  /// "aten.add.Tensor", "operator.mul", "math.ceil", "torch.sym_max", "higher_order.cond". Taking
  /// an element of a result is "operator.getitem".
  std::string target;
  /// Those that the call gave; defaults may be missing.
  std::vector<NamedArgument> arguments;
  /// One name for the whole result, or, if `unpacks`, one for each element (empty if unused).
  std::vector<std::string> results;
  bool unpacks = false;
  std::shared_ptr<const ir::Origin> origin;
  /// Only needed for an operator that has no lowering.
  std::optional<CapturedResult> captured;
};

struct Block {
  std::vector<std::string> parameters;
  std::vector<Instruction> instructions;
  Arguments results;
};

/// What one parameter of the main block stands for.
struct Input {
  enum class Kind : uint8_t {
    /// A tensor that the user feeds.
    Tensor,
    /// An integer that the user feeds; `shape` holds it, and the model takes an int64 scalar.
    Integer,
    /// An argument that capture fixed: `literal`.
    Literal,
    Parameter,
    Buffer,
    /// A tensor that the module's code holds.
    Constant,
  };
  Kind kind = Kind::Tensor;
  /// The name that the ONNX input or initializer gets: "image", "layer1.0.conv1.weight".
  std::string name;
  DType dtype = DType::Unknown;
  ir::Shape shape;
  /// Of the example or the weight, in elements. They decide what `reshape` and the like alias.
  Ints strides;
  /// Where the example or the weight starts in its storage, from which `as_strided` counts.
  int64_t storage_offset = 0;
  /// Of a parameter, buffer or constant. Tied weights are the same view of the same bytes.
  std::optional<Tensor> data;
  Argument literal;
};

/// What one result of the main block stands for.
struct Output {
  /// Empty for a default: "output" if it is the only one, else "output_0", "output_1", ...
  std::string name;
  /// In a program that was functionalized: the parameter of the main block whose new value this is.
  std::optional<std::string> updates;
};

struct Program {
  Block main;
  /// One for each of `main.parameters`.
  std::vector<Input> inputs;
  /// One for each of `main.results`. A result that is None gives no ONNX output.
  std::vector<Output> outputs;
};

}  // namespace onnxsmith::aten
