#include "emit/kernels.h"

#include <doctest/doctest.h>

#include <string>

#include "base/error.h"
#include "ops/schema.h"
#include "run/session.h"

namespace onnxsmith {
namespace {

using ir::Op;

constexpr int kFirstOpset = 10;
constexpr int kLastOpset = 26;

enum class Probe : uint8_t { Loads, NoKernel, Malformed };

size_t data_input(Op op) { return op == Op::Where ? 1 : 0; }

DType input_type(Op op, int opset, size_t input, DType data) {
  const auto variable = [&](size_t i) { return ops::input_type_variable(op, opset, i); };
  if (variable(input) == variable(data_input(op))) return data;
  for (const DType other : {data, DType::Int64, DType::Float32, DType::Bool}) {
    const bool is_index = is_integer(other) && other != DType::Int64;
    if (!is_index && ops::accepts(op, opset, input, other)) return other;
  }
  return data;
}

/// Those that some operator requires.
ir::Attributes required_attributes(Op op, int opset) {
  const ir::Attributes known = {{"axis", 0},
                                {"blocksize", 2},
                                {"dtype", code(DType::Float32)},
                                {"size", 3},
                                {"kernel_shape", Ints{2}},
                                {"equation", std::string("i->i")},
                                {"direction", std::string("LEFT")}};
  ir::Attributes attributes;
  for (const ir::Attribute& attribute : known) {
    if (attribute.name == "direction" && op != Op::BitShift) continue;
    if (ops::has_attribute(op, opset, attribute.name)) attributes.add(attribute);
  }
  return attributes;
}

Probe load_node(Op op, int opset, DType dtype, size_t inputs) {
  ir::Model model(opset);
  model.ir_version = ops::lowest_ir_version(opset);
  ir::Graph& graph = model.graph();
  ir::Values operands;
  for (size_t i = 0; i < inputs; ++i) {
    operands.push_back(
        graph.add_input(formatted("x{}", i), ir::Type::tensor(input_type(op, opset, i, dtype))));
  }
  ir::Node* node = graph.insert(graph.end(), op, operands, required_attributes(op, opset),
                                op == Op::TopK ? 2 : 1);
  graph.add_output(node->output(), {.name = "y"});
  try {
    const run::Session session(model, {.optimize = false, .threads = 1});
    return Probe::Loads;
  } catch (const Error& error) {
    const bool missing =
        std::string(error.what()).find("Could not find an implementation") != std::string::npos;
    return missing ? Probe::NoKernel : Probe::Malformed;
  }
}

Probe probe(Op op, int opset, DType dtype) {
  for (size_t inputs = 1; inputs <= 3; ++inputs) {
    if (ops::input_type_variable(op, opset, inputs - 1).empty()) break;
    if (const Probe result = load_node(op, opset, dtype, inputs); result != Probe::Malformed)
      return result;
  }
  return Probe::Malformed;
}

// Only this direction can hold for every version: a newer ONNX Runtime may have more kernels.
TEST_CASE("ONNX Runtime has every kernel that the table does not list as missing") {
  int loaded = 0;
  int missing = 0;
  for (int code = static_cast<int>(Op::Abs); !is_composite(static_cast<Op>(code)); ++code) {
    const auto op = static_cast<Op>(code);
    for (int opset = kFirstOpset; opset <= kLastOpset; ++opset) {
      if (!ops::exists(op, opset)) continue;
      if (opset > kFirstOpset && ops::since_version(op, opset) != opset) continue;
      for (int type = 0; type < kDTypeCount; ++type) {
        const auto dtype = static_cast<DType>(type);
        const bool is_half = is_float(dtype) && bits(dtype) == 16;
        if (!is_arithmetic(dtype) || is_half || !ops::accepts(op, opset, data_input(op), dtype))
          continue;
        const Probe result = probe(op, opset, dtype);
        loaded += result == Probe::Loads;
        missing += result == Probe::NoKernel;
        INFO(formatted("{} of {} at opset {}", name(op), name(dtype), opset));
        if (result == Probe::NoKernel) CHECK(emit::lacks_kernel(op, opset, dtype));
      }
    }
  }
  // The probe itself works.
  CHECK(loaded > 1000);
  CHECK(missing > 0);
}

TEST_CASE("half precision is left to the runtime") {
  CHECK_FALSE(emit::lacks_kernel(Op::RoiAlign, 16, DType::Float16));
  CHECK(emit::lacks_kernel(Op::RoiAlign, 22, DType::Float16));
  CHECK_FALSE(emit::lacks_kernel(Op::Add, 18, DType::BFloat16));
}

}  // namespace
}  // namespace onnxsmith
