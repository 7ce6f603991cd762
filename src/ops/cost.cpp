#include "ops/cost.h"

#include <algorithm>
#include <map>

#include "base/error.h"

namespace onnxsmith::ops {
namespace {

using ir::Op;
using ir::Shape;
using sym::Expr;

// These throw where a shape is missing, which `multiply_adds` turns into "not known".
const Shape& shape_of(const ir::Value* value, size_t lowest_rank = 1) {
  if (value == nullptr || !value->has_shape() || value->shape().size() < lowest_rank) {
    unsupported("a shape is not known");
  }
  return value->shape();
}

/// The product of the sizes, less some at each end.
Expr count(const ir::Value* value, size_t skip_first = 0, size_t skip_last = 0) {
  const Shape& shape = shape_of(value, skip_first + skip_last);
  return sym::product(std::span(shape).subspan(skip_first, shape.size() - skip_first - skip_last));
}

const Expr& from_end(const ir::Value* value, size_t place) {
  const Shape& shape = shape_of(value, place);
  return shape[shape.size() - place];
}

Expr matrix_product(const ir::Node& node, size_t right_input) {
  const ir::Value* left = node.input(0);
  const ir::Value* right = node.input(right_input);
  const bool right_transposed = node.attributes.integer("transB", 0) != 0;
  // One matrix for all rows needs no output shape, which another domain's operator may lack.
  if (shape_of(right).size() == 2) return count(left) * from_end(right, right_transposed ? 2 : 1);
  const bool left_transposed = node.attributes.integer("transA", 0) != 0;
  return count(node.output()) * from_end(left, left_transposed ? 2 : 1);
}

using Labels = std::map<char, Expr>;

/// The size of each letter of an operand. The axes of an ellipsis are labelled 1, 2, ... from its
/// end.
Labels label(std::string_view term, const ir::Value* operand) {
  const size_t letters = term.size() - std::ranges::count(term, '.');
  const Shape& shape = shape_of(operand, letters);
  size_t unnamed = shape.size() - letters;
  Labels labels;
  size_t axis = 0;
  for (const char letter : term) {
    if (letter != '.') labels[letter] = shape[axis++];
    for (; letter == '.' && unnamed > 0; --unnamed) {
      labels[static_cast<char>(unnamed)] = shape[axis++];
    }
  }
  return labels;
}

/// Operands are multiplied from left to right, and a letter is summed once nothing later needs it.
Expr einsum(const ir::Node& node) {
  std::string equation = node.attributes.text("equation", "");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string_view operands = std::string_view(equation).substr(0, arrow);
  const std::vector<std::string_view> terms = split(operands, ',');
  if (terms.size() != node.inputs().size() || terms.empty()) unsupported("a term is missing");
  Labels held = label(terms[0], node.input(0));
  Expr total;
  for (size_t i = 1; i < terms.size(); ++i) {
    for (const auto& [letter, size] : label(terms[i], node.input(i))) {
      Expr& known = held.try_emplace(letter, 1).first->second;
      known = sym::broadcast(known, size);
    }
    Expr step = 1;
    for (const auto& [letter, size] : held) step = step * size;
    total = total + step;
    const size_t rest = terms[i].data() + terms[i].size() - equation.data();
    std::erase_if(held, [&](const auto& entry) {
      const bool implicit =
          arrow == std::string::npos && std::ranges::count(operands, entry.first) == 1;
      return entry.first >= 'A' && !implicit &&
             equation.find(entry.first, rest) == std::string::npos;
    });
  }
  return total;
}

/// Queries, keys and values are [batch, heads, length, width] or [batch, length, heads * width].
/// Each element of the queries and of the result meets every key once.
Expr attention(const ir::Node& node, size_t past_input) {
  const ir::Value* past = node.input(past_input);
  const Expr keys = from_end(node.input(1), 2) + (past != nullptr ? from_end(past, 2) : 0);
  const bool has_result = node.output() != nullptr && node.output()->has_shape();
  return (count(node.input(0)) + count(has_result ? node.output() : node.input(0))) * keys;
}

Expr composite_attention(const ir::Node& node) {
  return count(node.output(), 0, 1) * from_end(node.input(1), 2) *
         (from_end(node.input(0), 1) + from_end(node.input(2), 1));
}

/// Every step of every sequence meets each element of both weights once.
Expr recurrent(const ir::Node& node) {
  return count(node.input(0), 0, 1) * (count(node.input(1)) + count(node.input(2)));
}

/// ONNX Runtime's Attention: one packed projection, then self-attention.
Expr projected_attention(const ir::Node& node, size_t past_input) {
  const Expr& packed = from_end(node.input(1), 1);
  const Ints widths = node.attributes.integers("qkv_hidden_sizes");
  const Expr met = widths.size() == 3 ? Expr(widths[0]) + widths[2] : 2 * sym::floor_div(packed, 3);
  const ir::Value* past = node.input(past_input);
  const Expr keys = from_end(node.input(0), 2) + (past != nullptr ? from_end(past, 2) : 0);
  return count(node.input(0)) * packed + count(node.input(0), 0, 1) * met * keys;
}

/// Self-attention over [batch, length, heads, 3, width], or queries over [batch, length, heads, 2,
/// width].
Expr packed_attention(const ir::Node& node) {
  const ir::Value* queries = node.input(0);
  if (node.input(1) != nullptr) return 2 * count(queries) * from_end(node.input(1), 4);
  return 2 * count(queries, 0, 2) * from_end(queries, 1) * from_end(queries, 4);
}

Expr grouped_query_attention(const ir::Node& node) {
  if (node.input(1) != nullptr) return attention(node, 3);
  const int64_t heads = node.attributes.integer("num_heads", 0);
  const Expr all_heads = heads + 2 * Expr(node.attributes.integer("kv_num_heads", 0));
  const Expr width = sym::floor_div(from_end(node.input(0), 1), all_heads) * heads;
  const Expr past = node.input(3) != nullptr ? from_end(node.input(3), 2) : 0;
  return 2 * count(node.input(0), 0, 1) * width * (from_end(node.input(0), 2) + past);
}

Expr convolution(const ir::Node& node, size_t weight_input) {
  return count(node.output()) * count(node.input(weight_input), 1);
}

/// ONNX Runtime's operators, and TensorRT's attention plugins.
Expr foreign(const ir::Node& node) {
  const std::string& type = node.op_type;
  if (type == "fMHA_V2" || type == "fMHCA") return packed_attention(node);
  if (node.domain != "com.microsoft") return 0;
  if (type == "FusedConv" || type == "NhwcConv") return convolution(node, 1);
  if (type == "QLinearConv") return convolution(node, 3);
  if (type == "FusedGemm" || type == "FusedMatMul" || type == "GemmFastGelu" ||
      type == "DynamicQuantizeMatMul" || type == "MatMulIntegerToFloat") {
    return matrix_product(node, 1);
  }
  if (type == "QGemm") return matrix_product(node, 3);
  if (type == "MatMulNBits" || type == "MatMulBnb4") {
    return count(node.input(0)) * node.attributes.integer("N", 0);
  }
  if (type == "DynamicQuantizeLSTM") return recurrent(node);
  if (type == "Attention") return projected_attention(node, 4);
  if (type == "QAttention") return projected_attention(node, 8);
  if (type == "GroupQueryAttention") return grouped_query_attention(node);
  if (type != "MultiHeadAttention") return 0;
  const ir::Value* keys = node.input(node.input(1) != nullptr ? 1 : 0);
  return shape_of(keys).size() == 5 ? packed_attention(node) : attention(node, 6);
}

Expr known_multiply_adds(const ir::Node& node) {
  switch (node.op()) {
    case Op::Conv:
    case Op::ConvInteger:
    case Op::DeformConv:
    case Op::CausalConvWithState:
      return convolution(node, 1);
    case Op::QLinearConv:
      return convolution(node, 3);
    case Op::ConvTranspose:
      return count(node.input(0)) * count(node.input(1), 1);
    case Op::Gemm:
    case Op::MatMul:
    case Op::MatMulInteger:
      return matrix_product(node, 1);
    case Op::QLinearMatMul:
      return matrix_product(node, 3);
    case Op::GroupedMatMul:
      return count(node.output()) * from_end(node.input(0), 1);
    case Op::Einsum:
      return einsum(node);
    case Op::Attention:
      return attention(node, 4);
    case Op::CompositeAttention:
      return composite_attention(node);
    case Op::GRU:
    case Op::LSTM:
    case Op::RNN:
      return recurrent(node);
    case Op::Other:
      return foreign(node);
    default:
      return 0;
  }
}

}  // namespace

std::optional<Expr> multiply_adds(const ir::Node& node) {
  try {
    return known_multiply_adds(node);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<Expr> byte_size(const ir::Value& value) {
  const int width = value.dtype() == DType::Unknown ? 0 : bits(value.dtype());
  if (width == 0 || !value.has_shape()) return std::nullopt;
  const Expr elements = sym::product(value.shape());
  return width % 8 == 0 ? elements * (width / 8) : sym::ceil_div(elements * width, 8);
}

std::optional<Expr> bytes_moved(const ir::Node& node) {
  ir::Values values = node.outputs();
  if (!node.is(Op::Shape) && !node.is(Op::Size)) {
    values.insert(values.end(), node.inputs().begin(), node.inputs().end());
  }
  Expr total;
  for (const ir::Value* value : values) {
    if (value == nullptr) continue;
    const std::optional<Expr> size = byte_size(*value);
    if (!size) return std::nullopt;
    total = total + *size;
  }
  return total;
}

double estimate(const Expr& cost, int64_t otherwise) {
  std::vector<sym::Binding> bindings;
  for (const Expr& symbol : cost.symbols()) {
    const sym::Range range = symbol.range();
    bindings.push_back(
        {symbol, std::clamp(symbol.example().value_or(otherwise), range.min, range.max)});
  }
  // Only an overflow or a division by 0 leaves a symbol.
  const Expr number = sym::substitute(cost, bindings);
  return static_cast<double>(number.constant().value_or(number.range().max));
}

}  // namespace onnxsmith::ops
