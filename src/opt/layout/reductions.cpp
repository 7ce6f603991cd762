// Rules for the axes of reductions.
#include <algorithm>

#include "emit/arithmetic.h"
#include "ops/arguments.h"
#include "opt/layout/rearrangement.h"
#include "opt/layout/trial.h"

namespace onnxsmith::opt::layout {
namespace {

/// The operators that give a lone element back, and may reduce in any number of stages.
std::vector<Op> plain_reductions() {
  return {Op::ReduceSum, Op::ReduceMean, Op::ReduceMax, Op::ReduceMin, Op::ReduceProd};
}

bool is_arg_reduction(const Node& node) { return node.is(Op::ArgMax) || node.is(Op::ArgMin); }

std::optional<ops::Reduce> as_any_reduction(const Node& node) {
  if (!is_shaped(node)) return std::nullopt;
  if (!is_arg_reduction(node)) return ops::as_reduce(node);
  return ops::Reduce{{axis_of(node)}, node.attributes.integer("keepdims", 1) != 0};
}

Shape reduced_shape(Shape shape, const Ints& axes, bool keep_dims) {
  for (size_t i = axes.size(); i-- > 0;) {
    shape.at(axes[i]) = 1;
    if (!keep_dims) shape.erase(shape.begin() + axes[i]);
  }
  return shape;
}

Outcome remove_noop_reduce(Builder& b, Node& node) {
  const auto reduce = as_any_reduction(node);
  if (!reduce) return no_match();
  Value* x = node.input(0);
  const auto is_one = [&](int64_t axis) { return x->dim(axis) == 1; };
  if (!std::all_of(reduce->axes.begin(), reduce->axes.end(), is_one)) return no_match();
  return replace(node, reduce->keep_dims ? x : emit::squeeze(b, x, reduce->axes));
}

Outcome merge_reduces(Builder& b, Node& node) {
  const Node* inner = shaped_producer(node.input(0), node.op());
  if (inner == nullptr || node.input(0)->only_reader() == nullptr) return no_match();
  const auto first = as_any_reduction(*inner);
  const auto second = as_any_reduction(node);
  if (!first || !second || first->axes.empty() || second->axes.empty()) return no_match();
  Value* x = inner->input(0);
  if ((node.is(Op::ReduceMean) || node.is(Op::ReduceL2)) && !is_float(x->dtype())) {
    return refuse("a mean or a root of integers is rounded at each stage");
  }

  Ints survivors = ops::all_axes(x->rank());
  if (!first->keep_dims) {
    std::erase_if(survivors, [&](int64_t axis) {
      return std::binary_search(first->axes.begin(), first->axes.end(), axis);
    });
  }
  Ints axes = permuted(survivors, second->axes);
  axes.insert(axes.end(), first->axes.begin(), first->axes.end());
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());

  const Trial trial(b);
  Value* y = emit::reduce(b, node.op(), x, axes, first->keep_dims && second->keep_dims);
  return trial.if_cheaper(replace(node, view_as(b, y, node.output()->shape())));
}

Outcome reshape_of_reduce(Builder& b, Node& node) {
  const Node* producer = is_shaped(node) ? node.input(0)->producer() : nullptr;
  const auto reduce = producer != nullptr ? as_any_reduction(*producer) : std::nullopt;
  if (!reduce || reduce->axes.empty()) return no_match();
  Value* x = producer->input(0);
  const bool keep_dims = !reduce->keep_dims;
  if (node.output()->shape() != reduced_shape(x->shape(), reduce->axes, keep_dims)) {
    return no_match();
  }
  if (node.input(0)->only_reader() == nullptr) return refuse_as_no_gain();
  ir::Attributes attributes = producer->attributes;
  attributes.set("keepdims", int64_t{keep_dims ? 1 : 0});
  const Trial trial(b);
  return trial.if_cheaper(replace(node, b.op(producer->op(), producer->inputs(), attributes)));
}

}  // namespace

void add_reduction_rules(Rules& rules) {
  rules.push_back({"remove_noop_reduce", "ReduceSum(x) and its like over axes of size 1 -> x",
                   Exactness::Rounding, plain_reductions(), remove_noop_reduce});
  std::vector<Op> staged = plain_reductions();
  staged.insert(staged.end(), {Op::ReduceL1, Op::ReduceL2});
  rules.push_back({"merge_reduces", "ReduceSum(ReduceSum(x)) and its like -> ReduceSum(x)",
                   Exactness::Rounding, staged, merge_reduces});
  rules.push_back({"reshape_of_reduce",
                   "Unsqueeze or Squeeze of a reduction's axes -> the reduction, with keepdims",
                   Exactness::Exact, view_ops(), reshape_of_reduce});
}

}  // namespace onnxsmith::opt::layout
