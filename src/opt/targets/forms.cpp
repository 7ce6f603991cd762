#include "opt/targets/forms.h"

#include <algorithm>

#include "emit/layout.h"
#include "ops/arguments.h"
#include "opt/targets/table.h"

namespace onnxsmith::opt::targets {
namespace {

bool has_implicit_pads(const Node& node) {
  return node.attributes.text("auto_pad", "NOTSET") != "NOTSET" ||
         node.attributes.has("output_shape");
}

bool has_explicit_window(const Node& node) {
  return !has_implicit_pads(node) && node.attributes.has("kernel_shape") &&
         node.attributes.has("strides") && node.attributes.has("pads");
}

bool has_symmetric_pads(const Node& node) {
  const Ints pads = node.attributes.integers("pads");
  const auto middle = pads.begin() + std::ssize(pads) / 2;
  return !has_implicit_pads(node) && std::equal(pads.begin(), middle, middle);
}

bool has_sizes(const Node& node) {
  return node.input(3) != nullptr && ops::static_size(node.input(3)) != 0;
}

bool has_scales(const Node& node) { return !has_sizes(node); }

bool resizes_images(const Node& node) {
  const Value* x = node.input(0);
  const Value* y = node.output();
  if (!x->has_shape() || !y->has_shape()) return true;
  // A size that was lost on the way to `sizes` is taken to be the input's.
  const auto stays = [&](int64_t axis) {
    const sym::Symbol* lost = y->dim(axis).as_symbol();
    return x->dim(axis) == y->dim(axis) || (lost != nullptr && lost->name.empty());
  };
  return x->rank() == 4 && stays(0) && stays(1);
}

bool has_constant_second(const Node& node) {
  return node.inputs().size() != 2 || !ops::constant_tensor(node.input(0)) ||
         ops::constant_tensor(node.input(1));
}

Written swap_operands(const Draft& d) {
  const Node& node = d.node;
  if (node.is(Op::Sub) || node.is(Op::Div)) return {};
  return d.b.copy(node, {node.input(1), node.input(0)});
}

bool has_equal_ranks(const Node& node) {
  return !node.output()->has_shape() || std::ranges::all_of(node.inputs(), [&](const Value* x) {
    return !x->has_shape() || x->rank() == node.output()->rank();
  });
}

Written align_ranks(const Draft& d) {
  Values inputs;
  for (Value* x : d.node.inputs()) {
    const Ints missing = ops::all_axes(d.node.output()->rank() - x->rank());
    inputs.push_back(missing.empty() ? x : Array(d.b, x).unsqueeze(missing).value());
  }
  return d.b.copy(d.node, inputs);
}

bool has_nonnegative_axis(const Node& node) {
  const bool last_by_default = node.is(Op::LayerNormalization) || node.is(Op::TopK) ||
                               (node.opset() >= 13 && ops::softmax_axis(node));
  return node.attributes.integer("axis", last_by_default ? -1 : 0) >= 0;
}

Written count_axis_from_front(const Draft& d) {
  ir::Attributes attributes = d.node.attributes;
  attributes.set("axis", d.axis(-1));
  return d.again(d.node.inputs(), attributes);
}

/// Only those that keep the sign of any index.
const Value* without_casts(const Value* value) {
  while (value->producer(Op::Cast) != nullptr && bits(value->dtype()) >= 32 &&
         !is_unsigned(value->dtype())) {
    value = value->producer()->input(0);
  }
  return value;
}

/// Whether each element is known not to be negative, or is a size of `data`.
bool holds_sizes(const Value* value, const Value* data) {
  value = without_casts(value);
  while (value->producer(Op::Expand) != nullptr || value->producer(Op::Reshape) != nullptr ||
         value->producer(Op::Unsqueeze) != nullptr) {
    value = without_casts(value->producer()->input(0));
  }
  const auto elements = ops::known_elements(value);
  return elements && std::ranges::all_of(*elements, [&](const Expr& element) {
           return sym::known_at_most(0, element) ||
                  (data->has_shape() && std::ranges::count(data->shape(), element) > 0);
         });
}

/// Where(i < 0, 0, i)
bool zeroes_negatives(const Node& choice) {
  const Node* test = choice.input(0)->producer();
  if (test == nullptr || !(test->is(Op::Less) || test->is(Op::Greater))) return false;
  const size_t side = test->is(Op::Less) ? 0 : 1;
  return without_casts(test->input(side)) == without_casts(choice.input(2)) &&
         ops::constant_scalar(test->input(1 - side)) == 0 &&
         ops::constant_scalar(choice.input(1)) == 0;
}

/// Judged by the node that computes them, if their elements are not known.
bool has_nonnegative_indices(const Node& node) {
  if (const Tensor* constant = node.input(1)->constant())
    return std::ranges::all_of(constant->to_ints(), [](int64_t index) { return index >= 0; });
  const Value* indices = without_casts(node.input(1));
  const Node* source = indices->producer();
  if (source == nullptr) return false;
  // The remainder has the sign of the divisor.
  if (source->is(Op::Mod)) {
    return source->attributes.integer("fmod", 0) == 0 &&
           holds_sizes(source->input(1), node.input(0));
  }
  if (source->is(Op::Where)) return zeroes_negatives(*source);
  return source->is(Op::ArgMax) || source->is(Op::ArgMin) ||
         (source->is(Op::TopK) && indices->index() == 1);
}

Written wrap_negative_indices(const Draft& d) {
  const Array x = d.input();
  const Array indices = d.input(1).to(DType::Int64);
  const auto wrapped = [&](const Array& size) {
    if (d.table.find(Op::Mod) != nullptr) return d.with_input(1, indices % size);
    const Array negative = indices < 0;
    const Array shifted = where(negative, indices + size, indices);
    // That alone proves nothing: another graph may write it for indices from -2 * size on.
    return d.with_input(1, where(shifted < 0, indices.like(Expr(0)), shifted));
  };
  if (!d.node.is(Op::GatherND) && !d.node.is(Op::ScatterND))
    return wrapped(indices.like(x.dim(d.axis(0))));
  const auto depth = indices.dim(-1).constant();
  const int64_t first = d.integer("batch_dims", 0);
  if (!depth || first < 0 || first + *depth > x.rank()) return {};
  return wrapped(x.with(d.b.vector(std::span(x.shape()).subspan(first, *depth))));
}

bool has_full_indices(const Node& node) {
  const Value* x = node.input(0);
  const Value* indices = node.input(1);
  if (!x->has_shape() || !indices->has_shape() || x->rank() != indices->rank()) return true;
  const int64_t axis = node.attributes.integer("axis", 0);
  for (int64_t i = 0; i < x->rank(); ++i) {
    if (i != axis && i != axis + x->rank() && sym::known_unequal(x->dim(i), indices->dim(i)))
      return false;
  }
  return true;
}

/// Slicing the data would be cheaper, but OpenVINO takes such a Slice away again.
Written pad_indices(const Draft& d) {
  const Array indices = d.input(1);
  const Shape none(indices.rank(), 0);
  Shape missing = none;
  for (int64_t axis = 0; axis < indices.rank(); ++axis) {
    if (axis != d.axis(0)) missing[axis] = d.input().dim(axis) - indices.dim(axis);
  }
  Array y(d.b, d.with_input(1, indices.with(emit::pad(d.b, indices.value(), none, missing)))[0]);
  for (int64_t axis = 0; axis < y.rank(); ++axis) y = y.slice(axis, 0, indices.dim(axis));
  return y;
}

Shape normalized_shape(const Node& node) {
  const Shape& shape = node.input(0)->shape();
  const int64_t axis = node.attributes.integer("axis", -1);
  return {shape.begin() + ops::normalize_axis(axis, std::ssize(shape)), shape.end()};
}

bool has_full_parameters(const Node& node) {
  if (!node.input(0)->has_shape()) return true;
  return std::all_of(node.inputs().begin() + 1, node.inputs().end(), [&](const Value* parameter) {
    return parameter == nullptr || !parameter->has_shape() ||
           parameter->shape() == normalized_shape(node);
  });
}

Written expand_norm_parameters(const Draft& d) {
  const Shape shape = normalized_shape(d.node);
  Values inputs = d.node.inputs();
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (!d.has(i)) continue;
    if (d.input(i).rank() > std::ssize(shape)) return {};
    inputs[i] = d.input(i).expand(shape).value();
  }
  return d.b.copy(d.node, inputs);
}

bool has_full_mask(const Node& node) {
  const Value* mask = node.input(3);
  return mask == nullptr || !mask->has_shape() || mask->rank() == 4;
}

Written raise_mask_rank(const Draft& d) {
  return d.with_input(3, d.input(3).unsqueeze(ops::all_axes(4 - d.input(3).rank())));
}

bool has_ordered_bounds(const Node& node) {
  const auto bounds = ops::as_clip(node);
  return !bounds || !bounds->min || !bounds->max || *bounds->min <= *bounds->max;
}

Written order_bounds(const Draft& d) { return d.has(2) ? d.with_input(1, d.input(2)) : Values(); }

bool has_indices_only_of_images(const Node& node) {
  return node.output(1) == nullptr || !node.input(0)->has_shape() || node.input(0)->rank() == 4;
}

/// Scalar constants aside.
bool is_broadcast(const Value* operand, const Node& node) {
  return operand->has_shape() && node.output()->has_shape() &&
         operand->shape() != node.output()->shape() && !ops::constant_scalar(operand);
}

bool has_equal_shapes(const Node& node) {
  return std::ranges::none_of(node.inputs(), [&](const Value* x) { return is_broadcast(x, node); });
}

bool has_full_residual(const Node& node) {
  const auto is_convolved = [](const Value* x) {
    if (const Node* norm = x->producer(Op::BatchNormalization)) x = norm->input(0);
    return x->producer(Op::Conv) != nullptr || x->producer(Op::ConvTranspose) != nullptr;
  };
  return has_equal_shapes(node) || std::ranges::none_of(node.inputs(), is_convolved) ||
         std::ranges::any_of(node.inputs(), &Value::constant);
}

Written expand_operands(const Draft& d) {
  Values inputs = d.node.inputs();
  for (Value*& input : inputs) {
    if (is_broadcast(input, d.node)) input = Array(d.b, input).expand(d.result_shape()).value();
  }
  return d.b.copy(d.node, inputs);
}

bool has_channel_slopes(const Node& node) {
  const Value* x = node.input(0);
  const Value* slopes = node.input(1);
  if (!x->has_shape() || !slopes->has_shape()) return true;
  const Expr count = sym::product(slopes->shape());
  return count == 1 ||
         (x->rank() > 1 && slopes->rank() >= x->rank() - 1 && slopes->dim(1 - x->rank()) == count);
}

bool has_mode(const Node& node) { return node.attributes.has("mode"); }

Written spell_out_mode(const Draft& d) {
  ir::Attributes attributes = d.node.attributes;
  attributes.set("mode", std::string(d.node.is(Op::Pad) ? "constant" : "nearest"));
  return d.again(d.node.inputs(), attributes);
}

rewrite::Rule as_rule(const Form& form) {
  return {form.rule, form.summary, Exactness::Rounding, form.operators,
          [form](Builder& b, Node& node) {
            if (form.holds(node)) return no_match();
            const Table any;
            std::vector<std::string> assumptions;
            const Values results = form.remedy({any, node, b, assumptions}).values;
            return results.empty() ? refuse("it has no exact form of that kind")
                                   : replace(node, results);
          }};
}

}  // namespace

std::span<const Form> forms() {
  using enum Op;
  static const std::vector<Op> windows = {Conv, ConvTranspose, AveragePool, MaxPool, LpPool};
  static const std::vector<Op> broadcasting = {
      Add, Sub,   Mul,   Div,   Pow,  Max,     Min,         Sum,
      Mod, PRelu, Where, Equal, Less, Greater, LessOrEqual, GreaterOrEqual,
      And, Or,    Xor};
  static const std::vector<Form> all = {
      {"explicit_window", "it needs kernel_shape, strides and pads, without auto_pad", windows,
       has_explicit_window, "spell_out_window",
       "A convolution or pool -> the same, with kernel_shape, strides and pads", spell_out_window},
      {"symmetric_pads", "it needs equal pads at both ends", windows, has_symmetric_pads,
       "pad_before_window", "Conv(x) with unequal pads -> Conv(Pad(x)); also pools",
       pad_before_window},
      {"explicit_mode",
       "it needs the attribute mode",
       {Pad, Resize},
       has_mode,
       "spell_out_mode",
       "Resize or Pad -> the same, with its default mode written",
       spell_out_mode},
      {"sizes",
       "it needs sizes, not scales",
       {Resize},
       has_sizes,
       "resize_by_sizes",
       "Resize(x, scales) -> Resize(x, sizes), where both sample at the same places",
       resize_by_sizes},
      {"scales",
       "it needs scales, not sizes",
       {Resize},
       has_scales,
       "resize_by_scales",
       "Resize(x, sizes) -> Resize(x, scales), where both give the same size",
       resize_by_scales},
      {"images",
       "it may resize only the last two of four axes",
       {Resize},
       resizes_images,
       "resize_as_images",
       "Resize(x) of any axes -> one Resize of images for each axis",
       resize_each_axis},
      {"constant_second",
       "a constant operand must be the second",
       {Add, Mul, Sub, Div, Max, Min, Equal, And, Or, Xor},
       has_constant_second,
       "move_constant_operand_second",
       "c + x -> x + c, for any operator that commutes",
       swap_operands},
      {"equal_ranks", "its operands need equal ranks", broadcasting, has_equal_ranks, "align_ranks",
       "Operands that broadcast -> the same, with leading axes of size 1", align_ranks},
      {"nonnegative_axis",
       "its axis must not be negative",
       {ArgMax, ArgMin, Concat, Flatten, Gather, GatherElements, LayerNormalization, LogSoftmax,
        ScatterElements, Softmax, Split, TopK},
       has_nonnegative_axis,
       "count_axis_from_front",
       "A negative axis -> the same, counted from the front",
       count_axis_from_front},
      {"nonnegative_indices",
       "its indices must not be negative",
       {Gather, GatherElements, GatherND, ScatterElements, ScatterND},
       has_nonnegative_indices,
       "wrap_negative_indices",
       "Gather(x, i) -> Gather(x, i mod size); also scatters",
       wrap_negative_indices},
      {"full_indices",
       "its indices need the data's size on all other axes",
       {GatherElements},
       has_full_indices,
       "pad_indices",
       "GatherElements(x, i) -> Slice(GatherElements(x, Pad(i)))",
       pad_indices},
      {"full_parameters",
       "its scale and bias need the shape of the normalized axes",
       {LayerNormalization, RMSNormalization},
       has_full_parameters,
       "expand_norm_parameters",
       "A norm's scale and bias that broadcast -> the same, expanded",
       expand_norm_parameters},
      {"full_mask",
       "its mask needs four axes",
       {Attention},
       has_full_mask,
       "raise_mask_rank",
       "Attention(q, k, v, mask) -> the same, with a mask of four axes",
       raise_mask_rank},
      {"ordered_bounds",
       "its lower bound must not exceed the upper",
       {Clip},
       has_ordered_bounds,
       "order_clip_bounds",
       "Clip(x, low, high) with low > high -> Clip(x, high, high)",
       order_bounds},
      {"indices_of_images",
       "it gives indices only for four axes",
       {MaxPool},
       has_indices_only_of_images,
       "pool_as_image",
       "MaxPool of one axis, with indices -> of two",
       raise_rank},
      {"equal_shapes", "its operands need equal shapes", broadcasting, has_equal_shapes,
       "expand_operands", "Operands that broadcast -> the same, expanded", expand_operands},
      {"full_residual",
       "what it adds to a convolution needs the same shape",
       {Add, Sum},
       has_full_residual,
       "expand_residual",
       "Conv(x) + r -> Conv(x) + Expand(r)",
       expand_operands},
      {"channel_slopes",
       "it needs one slope, or one for each channel",
       {PRelu},
       has_channel_slopes}};
  return all;
}

Rules form_rules() {
  Rules rules;
  for (const Form& form : forms()) {
    if (form.remedy != nullptr) rules.push_back(as_rule(form));
  }
  rules.push_back(as_rule({.operators = {Op::InstanceNormalization},
                           .holds = [](const Node&) { return false; },
                           .rule = "decompose_instance_norm",
                           .summary = "InstanceNormalization(x) -> its formula",
                           .remedy = decompose_instance_norm}));
  return rules;
}

}  // namespace onnxsmith::opt::targets
