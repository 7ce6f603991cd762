// The state of `restate_quantized`, which its files share.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "aten/program.h"

namespace onnxsmith::aten::quantized {

/// Starts the names of the variables that are added.
inline constexpr std::string_view kMadeUp = "restated:";

using NamedArguments = std::vector<NamedArgument>;

/// Numbers, or tensors if they are per channel or only known at run time.
struct Quantization {
  Argument scale, zero_point;
  DType dtype = DType::UInt8;
  /// None, unless it is per channel.
  Argument axis;
};

/// A quantized tensor.
struct Coded {
  Argument codes;
  Quantization quantization;
  /// The writes in place to it and its views so far, and how many of them `codes` holds.
  std::shared_ptr<int> writes = std::make_shared<int>(0);
  int seen = 0;
  /// Whether it is known to be, which decides how a pool rounds.
  bool is_contiguous = false;
};

class Restater {
 public:
  explicit Restater(const Program& source);
  Program run();

  // What follows concerns the instruction at hand.

  const Instruction& instruction() const { return *instruction_; }
  /// None if there is no such one.
  const Argument& argument(std::string_view name) const;
  /// The first operand, or its first item, which must be quantized.
  const Coded& first() const;
  /// Null unless it is a quantized tensor.
  const Coded* find(const Argument& argument) const;
  /// A number, or a weight of one element.
  std::optional<double> number(const Argument& argument) const;
  double known_number(const Argument& argument) const;

  Argument call(std::string_view target, NamedArguments arguments);
  Argument item(const Argument& list, int64_t index);
  /// Makes a tensor a weight, named after the module. Anything else stays as it is.
  Argument weight(const Argument& tensor, std::string_view name);
  Argument dequantize(const Argument& codes, const Quantization& quantization);
  /// The argument, with all quantized tensors in it dequantized.
  Argument floats(const Argument& argument);
  Argument quantize(const Argument& x, const Quantization& quantization);
  /// The codes of relu(x), from those of x.
  Argument rectify(const Argument& codes, const Quantization& quantization);

  /// Gives the instruction's result.
  void give(const Argument& result);
  void give(const Argument& codes, const Quantization& quantization);
  /// Makes the result, once given, the new value of the first operand.
  void write_back();

 private:
  /// Floats in a list, each of which is quantized when it is taken out.
  struct Items {
    Coded like;
    bool only_first = false;
  };

  void restate();
  bool restate_conversion(std::string_view name);
  void pass_through(std::string_view name);
  void average(std::string_view name, std::string_view target);
  void take_item(const Items& items);
  void share_writes(const Coded& base);
  void note_number();
  DType type_of(Argument codes) const;
  bool is_quantized(const Argument& argument) const;
  Argument codes(const Argument& argument) const;

  const Program& source_;
  Program program_;
  const Instruction* instruction_ = nullptr;
  std::unordered_map<std::string, Coded> coded_;
  std::unordered_map<std::string, Items> lists_;
  std::unordered_map<std::string, double> numbers_;
};

/// Restates an operator of the "quantized" namespace, or a quantized recurrent layer.
void restate_operator(Restater& restater, std::string_view name);

}  // namespace onnxsmith::aten::quantized
