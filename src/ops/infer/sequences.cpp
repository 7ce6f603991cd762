// Sequences and optionals. A sequence's type says what holds for all its elements.
#include <algorithm>

#include "ops/infer/inference.h"

namespace onnxsmith::ops {
namespace {

void set_sequence(Inference& in, Type element) {
  in.outputs[0].type = container_of(Type::Kind::Sequence, std::move(element));
}

/// The size of the parts along the axis of a SplitToSequence, and their number.
struct Parts {
  Expr size = Expr::unknown();
  Expr count = Expr::unknown();
};

Parts split_parts(const Expr& length, const ir::Value* split) {
  if (split == nullptr) return {1, length};
  if (!split->has_shape()) return {};
  const auto sizes = known_elements(split);
  if (split->rank() > 0) {
    Parts parts = {.count = split->dim(0)};
    if (sizes && !sizes->empty() &&
        std::ranges::count(*sizes, sizes->front()) == std::ssize(*sizes)) {
      parts.size = sizes->front();
    }
    return parts;
  }
  if (!sizes) return {};
  Parts parts = {.count = sym::ceil_div(length, sizes->front())};
  if (sym::exact_div(length, sizes->front())) parts.size = sizes->front();
  return parts;
}

Expr sequence_length(const ir::Value& sequence) {
  constexpr int kLongestChain = 64;
  int64_t added = 0;
  const ir::Node* node = sequence.producer();
  for (int step = 0; node != nullptr && step < kLongestChain; ++step) {
    if (node->is(Op::SequenceEmpty) || node->is(Op::SequenceConstruct)) {
      return added + std::ssize(node->inputs());
    }
    const ir::Value* source = node->input(0);
    if (source == nullptr) break;
    if (node->is(Op::SplitToSequence) && source->has_shape()) {
      const Expr& length = source->dim(node->attributes.integer("axis", 0));
      return split_parts(length, node->input(1)).count + added;
    }
    if (node->is(Op::SequenceInsert) || node->is(Op::SequenceErase)) {
      added += node->is(Op::SequenceInsert) ? 1 : -1;
    } else if (!node->is(Op::Identity) && !node->is(Op::SequenceMap)) {
      break;
    }
    node = source->producer();
  }
  return Expr::unknown();
}

void infer_construct(Inference& in) {
  Facts element = {in.input(0).type};
  for (size_t i = 1; i < in.node.inputs().size(); ++i) {
    generalize(element, {in.input(i).type}, in.newest_old_symbol);
  }
  set_sequence(in, std::move(element.type));
}

void infer_insert(Inference& in) {
  Facts element = {in.input(1).type};
  if (in.input(0).producer(Op::SequenceEmpty) == nullptr) {
    generalize(element, {one_element(in.input(0).type)}, in.newest_old_symbol);
  }
  set_sequence(in, std::move(element.type));
}

void infer_length(Inference& in) {
  in.set(0, DType::Int64, Shape{});
  in.outputs[0].contents = {sequence_length(in.input(0))};
}

void infer_split(Inference& in) {
  std::optional<Shape> shape = in.input(0).type.shape;
  if (shape) {
    const auto at = shape->begin() + static_cast<int64_t>(in.axis(0, shape->size()));
    *at = split_parts(*at, in.node.input(1)).size;
    if (in.attributes.integer("keepdims", 1) == 0) {
      shape->erase(at);
      // With `split`, ONNX ignores the attribute and ONNX Runtime does not always.
      if (in.has(1)) shape.reset();
    }
  }
  set_sequence(in, Type::tensor(in.dtype(), std::move(shape)));
}

void infer_concat(Inference& in) {
  Type element = one_element(in.input(0).type);
  if (element.shape) {
    Shape& shape = *element.shape;
    const bool stacks = in.attributes.integer("new_axis", 0) != 0;
    const size_t axis = in.axis(0, shape.size() + (stacks ? 1 : 0));
    if (stacks) shape.insert(shape.begin() + static_cast<int64_t>(axis), 1);
    const Expr total = shape[axis] * sequence_length(in.input(0));
    shape[axis] = mentions_newer(total, in.newest_old_symbol) ? Expr::unknown() : total;
  }
  in.set(0, element.dtype, std::move(element.shape));
}

void infer_optional(Inference& in) {
  if (!in.has(0)) return infer_from_schema(in);
  in.outputs[0].type = container_of(Type::Kind::Optional, in.input(0).type);
}

void infer_get_element(Inference& in) {
  const Type& type = in.input(0).type;
  if (type.kind != Type::Kind::Optional) {
    in.outputs[0] = facts_of(in.input(0));
  } else if (type.element) {
    in.outputs[0].type = *type.element;
  }
}

void infer_has_element(Inference& in) {
  in.set(0, DType::Bool, Shape{});
  if (!in.has(0)) {
    in.outputs[0].contents = Elements{0};
  } else if (const ir::Node* optional = in.input(0).producer(Op::Optional)) {
    in.outputs[0].contents = Elements{optional->input(0) != nullptr ? 1 : 0};
  }
}

}  // namespace

Type container_of(Type::Kind kind, Type element) {
  return {.kind = kind, .element = std::make_shared<const Type>(std::move(element))};
}

Type one_element(const Type& sequence) {
  if (sequence.kind != Type::Kind::Sequence || !sequence.element) return {};
  Type element = *sequence.element;
  if (!element.shape) return element;
  for (Expr& dim : *element.shape) {
    if (mentions_anonymous(dim)) dim = Expr::unknown();
  }
  return element;
}

void add_sequence_rules(Rules& rules) {
  rules.add({Op::ConcatFromSequence}, infer_concat);
  rules.add({Op::Optional}, infer_optional);
  rules.add({Op::OptionalGetElement}, infer_get_element);
  rules.add({Op::OptionalHasElement}, infer_has_element);
  rules.add({Op::SequenceAt},
            [](Inference& in) { in.outputs[0].type = one_element(in.input(0).type); });
  rules.add({Op::SequenceConstruct}, infer_construct);
  rules.add({Op::SequenceEmpty}, [](Inference& in) {
    set_sequence(in, Type::tensor(in.dtype_attribute("dtype", DType::Float32)));
  });
  rules.add({Op::SequenceErase}, [](Inference& in) { in.outputs[0].type = in.input(0).type; });
  rules.add({Op::SequenceInsert}, infer_insert);
  rules.add({Op::SequenceLength}, infer_length);
  rules.add({Op::SplitToSequence}, infer_split);
}

}  // namespace onnxsmith::ops
