// Matrix products, attention, recurrent layers and norms.
#include <algorithm>
#include <map>

#include "ops/infer/inference.h"

namespace onnxsmith::ops {
namespace {

std::span<const Expr> all_but_last(const Shape& shape, size_t count) {
  return std::span(shape).first(shape.size() - std::min(count, shape.size()));
}

void infer_matmul(Inference& in) {
  const bool quantized = in.node.is(Op::QLinearMatMul);
  DType dtype = in.node.is(Op::MatMulInteger) ? DType::Int32 : in.dtype(quantized ? 7 : 0);
  if (dtype == DType::Unknown && !quantized) dtype = in.dtype(1);
  const Shape* a = in.shape(0, 1);
  const Shape* b = in.shape(quantized ? 3 : 1, 1);
  if (a == nullptr || b == nullptr) return in.set(0, dtype);
  same_size(a->back(), (*b)[b->size() > 1 ? b->size() - 2 : 0]);
  Shape shape = broadcast_shapes(all_but_last(*a, 2), all_but_last(*b, 2));
  if (a->size() > 1) shape.push_back((*a)[a->size() - 2]);
  if (b->size() > 1) shape.push_back(b->back());
  in.set(0, dtype, std::move(shape));
}

void infer_gemm(Inference& in) {
  const DType dtype = in.dtype(in.dtype() != DType::Unknown ? 0 : 1);
  const bool any_rank = in.node.opset() >= 29;
  const Shape* given = in.shape(0, 1);
  // Before that, ONNX Runtime takes a vector for a matrix of one row.
  if (given == nullptr ? any_rank : given->size() == 1 && !any_rank) return in.set(0, dtype);
  Shape a = any_rank ? *given : in.shape_of_rank(0, 2);
  Shape b = in.shape_of_rank(1, 2);
  if (in.attributes.integer("transA", 0) != 0 && a.size() > 1) std::swap(a.back(), a[a.size() - 2]);
  if (in.attributes.integer("transB", 0) != 0) std::swap(b[0], b[1]);
  same_size(a.back(), b[0]);
  a.back() = b[1];
  in.set(0, dtype, std::move(a));
}

void infer_grouped_matmul(Inference& in) {
  const Shape groups = in.shape_of_rank(2, 2);
  const size_t columns = in.attributes.integer("transB", 0) != 0 ? 1 : 2;
  in.set_shape(Shape{groups[0], groups[1], in.shape_of_rank(1, 3)[columns]});
}

/// What the letters and the ellipsis of an Einsum equation stand for.
struct Subscripts {
  std::map<char, Expr> sizes;
  std::map<char, int> counts;
  Shape ellipsis;

  void bind(std::string_view term, std::span<const Expr> shape) {
    const size_t dots = std::ranges::count(term, '.');
    const size_t letters = term.size() - dots;
    if (dots > 1 || letters > shape.size() || (dots == 0 && letters != shape.size())) {
      fail("its equation does not fit the shape {}", sym::to_string(shape));
    }
    size_t axis = 0;
    for (const char letter : term) {
      if (letter == '.') {
        ellipsis = broadcast_shapes(ellipsis, shape.subspan(axis, shape.size() - letters));
        axis += shape.size() - letters;
        continue;
      }
      Expr& size = sizes.try_emplace(letter, 1).first->second;
      size = sym::broadcast(size, shape[axis++]);
      ++counts[letter];
    }
  }
};

void infer_einsum(Inference& in) {
  std::string equation = in.attributes.text("equation", "");
  std::erase(equation, ' ');
  for (size_t at = 0; (at = equation.find("...", at)) != std::string::npos;)
    equation.erase(++at, 2);
  const size_t arrow = equation.find("->");
  const std::string_view left = std::string_view(equation).substr(0, arrow);
  Subscripts subscripts;
  size_t start = 0;
  for (size_t i = 0; i < in.node.inputs().size(); ++i) {
    if (in.shape(i) == nullptr) return in.set_shape(std::nullopt);
    if (start > left.size()) fail("its equation has too few terms");
    const size_t end = std::min(left.find(',', start), left.size());
    subscripts.bind(left.substr(start, end - start), *in.shape(i));
    start = end + 1;
  }
  std::string result = arrow == std::string::npos ? "." : equation.substr(arrow + 2);
  for (const auto& [letter, count] : subscripts.counts) {
    if (arrow == std::string::npos && count == 1) result += letter;
  }
  Shape shape;
  for (const char letter : result) {
    if (letter == '.') {
      shape.insert(shape.end(), subscripts.ellipsis.begin(), subscripts.ellipsis.end());
    } else if (subscripts.sizes.contains(letter)) {
      shape.push_back(subscripts.sizes.at(letter));
    } else {
      fail("its equation has a result that no operand names");
    }
  }
  in.set_shape(std::move(shape));
}

/// An input of Attention as [batch, heads, length, width].
Shape split_heads(const Inference& in, size_t index, size_t rank, std::string_view attribute) {
  Shape shape = in.shape_of_rank(index, rank);
  if (rank == 4) return shape;
  const int64_t heads = in.attributes.integer(attribute, 0);
  return {shape[0], heads, shape[1], sym::floor_div(shape[2], heads)};
}

void infer_attention(Inference& in) {
  for (size_t i = 0; i < 4; ++i) in.set(i, in.dtype(i == 2 ? 2 : 0));
  if (in.shape(0, 3, 4) == nullptr || in.shape(1, 3, 4) == nullptr ||
      in.shape(2, 3, 4) == nullptr) {
    return;
  }
  const Shape q = split_heads(in, 0, in.shape(0)->size(), "q_num_heads");
  Shape k = split_heads(in, 1, in.shape(1)->size(), "kv_num_heads");
  Shape v = split_heads(in, 2, in.shape(2)->size(), "kv_num_heads");
  if (in.has(4)) k[2] = k[2] + in.shape_of_rank(4, 4)[2];
  v[2] = k[2];
  in.set_shape(in.shape()->size() == 4 ? Shape{q[0], q[1], q[2], v[3]}
                                       : Shape{q[0], q[2], q[1] * v[3]});
  in.set(3, in.dtype(), Shape{q[0], q[1], q[2], k[2]});
  in.set(1, in.dtype(), std::move(k));
  in.set(2, in.dtype(2), std::move(v));
}

void infer_composite_attention(Inference& in) {
  const Shape* q = in.shape(0, 2);
  if (q == nullptr || in.shape(1, 2) == nullptr || in.shape(2, 2) == nullptr) {
    return in.set_shape(std::nullopt);
  }
  Shape shape = concatenated({all_but_last(*q, 2)});
  for (const size_t index : {1, 2}) {
    Shape leading = concatenated({all_but_last(*in.shape(index), 2)});
    // Several query heads may share a key head, and a single one broadcasts.
    if (!leading.empty() && !shape.empty() && shape.back() != 1) leading.back() = 1;
    shape = broadcast_shapes(shape, leading);
  }
  shape.push_back((*q)[q->size() - 2]);
  shape.push_back(in.shape(2)->back());
  in.set_shape(std::move(shape));
}

void infer_recurrent(Inference& in) {
  const Shape x = in.shape_of_rank(0, 3);
  const Expr directions = in.attributes.text("direction", "") == "bidirectional" ? 2 : 1;
  const Expr hidden = in.attributes.has("hidden_size") ? in.attributes.integer("hidden_size", 0)
                                                       : in.shape_of_rank(2, 3)[2];
  const bool batch_first = in.attributes.integer("layout", 0) != 0;
  in.set_shape(batch_first ? Shape{x[0], x[1], directions, hidden}
                           : Shape{x[0], directions, x[1], hidden});
  for (const size_t state : {1, 2}) {
    in.set(state, in.dtype(),
           batch_first ? Shape{x[0], directions, hidden} : Shape{directions, x[1], hidden});
  }
}

void infer_batch_norm(Inference& in) {
  in.set_shape(in.input(0).type.shape);
  for (size_t i = 1; i < in.outputs.size(); ++i) in.set(i, in.dtype(3), in.input(3).type.shape);
}

void infer_layer_norm(Inference& in) {
  std::optional<Shape> shape = in.input(0).type.shape;
  in.set_shape(shape);
  if (in.outputs.size() == 1) return;
  if (shape) {
    std::fill(shape->begin() + static_cast<int64_t>(in.axis(-1, shape->size())), shape->end(), 1);
  }
  for (const size_t i : {1, 2}) in.set(i, in.dtype_attribute("stash_type", DType::Float32), shape);
}

void infer_causal_conv(Inference& in) {
  Shape shape = in.shape_of_rank(0, 3);
  in.set_shape(shape);
  shape[2] = (in.shape_of_rank(1, 3)[2] - 1) * in.attributes.integer("dilation", 1);
  in.set(1, in.dtype(), std::move(shape));
}

}  // namespace

void add_layer_rules(Rules& rules) {
  rules.add({Op::Attention}, infer_attention);
  rules.add({Op::BatchNormalization}, infer_batch_norm);
  rules.add({Op::CausalConvWithState}, infer_causal_conv);
  rules.add({Op::CompositeAttention}, infer_composite_attention);
  rules.add({Op::Einsum}, infer_einsum);
  rules.add({Op::GRU, Op::LSTM, Op::RNN}, infer_recurrent);
  rules.add({Op::Gemm}, infer_gemm);
  rules.add({Op::GroupedMatMul}, infer_grouped_matmul);
  rules.add({Op::LayerNormalization}, infer_layer_norm);
  rules.add({Op::MatMul, Op::MatMulInteger, Op::QLinearMatMul}, infer_matmul);
  rules.add({Op::RMSNormalization},
            [](Inference& in) { in.set(0, in.dtype(1), in.input(0).type.shape); });
}

}  // namespace onnxsmith::ops
