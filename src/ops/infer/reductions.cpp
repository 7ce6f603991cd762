// Operators that remove or shorten axes.
#include "ops/infer/inference.h"

namespace onnxsmith::ops {
namespace {

Shape reduced(Shape shape, const Reduce& reduce) {
  for (auto axis = reduce.axes.rbegin(); axis != reduce.axes.rend(); ++axis) {
    shape[*axis] = 1;
    if (!reduce.keep_dims) shape.erase(shape.begin() + *axis);
  }
  return shape;
}

std::optional<Expr> accumulate(Op op, const Elements& elements) {
  if (op == Op::ReduceProd) return sym::product(elements);
  if (op != Op::ReduceSum && op != Op::ReduceMin && op != Op::ReduceMax) return std::nullopt;
  if (elements.empty()) return std::nullopt;
  Expr total = elements[0];
  for (const Expr& element : std::span(elements).subspan(1)) {
    if (op == Op::ReduceSum) total = total + element;
    if (op == Op::ReduceMin) total = sym::min(total, element);
    if (op == Op::ReduceMax) total = sym::max(total, element);
  }
  return total;
}

void infer_reduce(Inference& in) {
  const auto reduce = as_reduce(in.node);
  if (!reduce) {
    if (in.attributes.integer("keepdims", 1) != 0) return in.set_shape(unknown_like(in.shape()));
    const int64_t count = static_size(in.node.input(1)).value_or(0);
    if (in.shape() != nullptr && count > 0 && count <= std::ssize(*in.shape())) {
      return in.set_shape(unknown_shape(in.shape()->size() - count));
    }
    const bool all = constant_argument(in.node, "axes", 1) == Ints{} &&
                     in.attributes.integer("noop_with_empty_axes", 0) == 0;
    return in.set_shape(all ? std::optional(Shape{}) : std::nullopt);
  }
  Shape shape = reduced(*in.shape(), *reduce);
  if (in.contents() != nullptr && sym::product(shape) == 1) {
    if (const auto total = accumulate(in.node.op(), *in.contents())) {
      in.outputs[0].contents = {*total};
    }
  }
  in.set_shape(std::move(shape));
}

void infer_arg_extreme(Inference& in) {
  const Shape* input = in.shape();
  if (input == nullptr) return in.set(0, DType::Int64);
  const Reduce reduce = {{static_cast<int64_t>(in.axis(0, input->size()))},
                         in.attributes.integer("keepdims", 1) != 0};
  in.set(0, DType::Int64, reduced(*input, reduce));
}

void infer_top_k(Inference& in) {
  std::optional<Shape> shape = in.input(0).type.shape;
  if (shape) {
    (*shape)[in.axis(-1, shape->size())] = in.has(1) ? in.scalar(1) : in.attributes.integer("k", 0);
  }
  in.set(1, DType::Int64, shape);
  in.set_shape(std::move(shape));
}

void infer_det(Inference& in) {
  const Shape* input = in.shape(0, 2);
  in.set_shape(input != nullptr ? std::optional(Shape(input->begin(), input->end() - 2))
                                : std::nullopt);
}

void infer_loss(Inference& in) {
  const bool each = in.attributes.text("reduction", "mean") == "none";
  in.set_shape(each ? in.input(1).type.shape : Shape{});
  in.set(1, in.dtype(), in.input(0).type.shape);
}

}  // namespace

void add_reduction_rules(Rules& rules) {
  using enum Op;
  rules.add({ReduceL1, ReduceL2, ReduceLogSum, ReduceLogSumExp, ReduceMax, ReduceMean, ReduceMin,
             ReduceProd, ReduceSum, ReduceSumSquare},
            infer_reduce);
  rules.add({ArgMax, ArgMin}, infer_arg_extreme);
  rules.add({Det}, infer_det);
  rules.add({NegativeLogLikelihoodLoss, SoftmaxCrossEntropyLoss}, infer_loss);
  rules.add({TopK}, infer_top_k);
}

}  // namespace onnxsmith::ops
