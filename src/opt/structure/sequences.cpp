// Sequences and optionals whose elements are known become plain tensors, which every runtime has.
#include <algorithm>

#include "emit/layout.h"
#include "ops/arguments.h"
#include "ops/views.h"
#include "opt/structure/facts.h"

namespace onnxsmith::opt::structure {
namespace {

/// Each edit copies the list, so a longer one is left alone.
constexpr int64_t kLongestList = 1024;
constexpr std::string_view kUnknownPosition = "the position is not constant, or out of range";

std::optional<Values> listed_elements(const Value* sequence) {
  const Node* producer = sequence != nullptr ? sequence->producer() : nullptr;
  if (producer == nullptr ||
      (!producer->is(Op::SequenceConstruct) && !producer->is(Op::SequenceEmpty)) ||
      std::ranges::count(producer->inputs(), nullptr) > 0) {
    return std::nullopt;
  }
  return producer->inputs();
}

std::optional<int64_t> constant_position(const Value* position) {
  const auto numbers = ops::constant_ints(position);
  return numbers && numbers->size() == 1 ? std::optional(numbers->front()) : std::nullopt;
}

/// From 0 to `last`; a negative one counts back from `length`.
std::optional<int64_t> position_within(const Value* position, int64_t length, int64_t last) {
  const auto given = constant_position(position);
  if (!given || *given < -length || *given > last) return std::nullopt;
  return *given < 0 ? *given + length : *given;
}

Outcome list_edited_sequence(Builder& b, Node& node) {
  auto elements = listed_elements(node.input(0));
  if (!elements || std::ssize(*elements) >= kLongestList) return no_match();
  const bool inserts = node.is(Op::SequenceInsert);
  const int64_t length = std::ssize(*elements);
  const int64_t last = inserts ? length : length - 1;
  const Value* given = node.input(inserts ? 2 : 1);
  const auto position = given != nullptr ? position_within(given, length, last) : last;
  if (!position || *position < 0) return refuse(kUnknownPosition);
  if (inserts) {
    elements->insert(elements->begin() + *position, node.input(1));
  } else {
    elements->erase(elements->begin() + *position);
  }
  if (elements->empty() || !may_be_forwarded(*node.output())) return no_match();
  return replace(node, b.op(Op::SequenceConstruct, *elements));
}

Outcome pick_listed_element(Builder& /*b*/, Node& node) {
  const auto elements = listed_elements(node.input(0));
  if (!elements) return no_match();
  const auto position =
      position_within(node.input(1), std::ssize(*elements), std::ssize(*elements) - 1);
  return position ? replace(node, (*elements)[*position]) : refuse(kUnknownPosition);
}

/// A SplitToSequence of a tensor of known rank.
struct Parts {
  Value* whole = nullptr;
  int64_t axis = 0;
  /// Null for parts of size 1.
  Value* split = nullptr;
  bool keeps_axis = true;
};

std::optional<Parts> as_parts(const Value* sequence) {
  const Node* node = sequence != nullptr ? sequence->producer(Op::SplitToSequence) : nullptr;
  if (node == nullptr || node->input(0) == nullptr || !node->input(0)->has_shape())
    return std::nullopt;
  const Parts parts = {
      .whole = node->input(0),
      .axis = ops::normalize_axis(node->attributes.integer("axis", 0), node->input(0)->rank()),
      .split = node->input(1),
      .keeps_axis = node->attributes.integer("keepdims", 1) != 0};
  // With `split`, ONNX ignores `keepdims` and ONNX Runtime does not always.
  const bool is_clear = parts.split == nullptr || (parts.keeps_axis && parts.split->has_shape());
  return is_clear ? std::optional(parts) : std::nullopt;
}

/// The size of all parts but the last, if they have one.
std::optional<int64_t> chunk_size(const Parts& parts) {
  if (parts.split == nullptr) return 1;
  const auto size = parts.split->rank() == 0 ? constant_position(parts.split) : std::nullopt;
  return size > 0 ? size : std::nullopt;
}

std::optional<Shape> part_sizes(const Parts& parts) {
  if (parts.split != nullptr && parts.split->rank() == 1) return ops::known_elements(parts.split);
  const auto chunk = chunk_size(parts);
  const auto length = parts.whole->dim(parts.axis).constant();
  if (!chunk || !length || *length / *chunk > kLongestList) return std::nullopt;
  Shape sizes(*length / *chunk, *chunk);
  if (*length % *chunk != 0) sizes.emplace_back(*length % *chunk);
  return sizes;
}

Value* pick_part(Builder& b, const Parts& parts, Value* position) {
  if (!parts.keeps_axis) {
    const bool is_scalar = position->has_shape() && position->rank() == 0;
    return is_scalar ? emit::gather(b, parts.whole, parts.axis, position) : nullptr;
  }
  if (const auto sizes = part_sizes(parts)) {
    const auto index = position_within(position, std::ssize(*sizes), std::ssize(*sizes) - 1);
    return index ? emit::split(b, parts.whole, parts.axis, *sizes).at(*index) : nullptr;
  }
  const auto chunk = chunk_size(parts);
  const auto index = constant_position(position);
  if (!chunk || !index || *index < 0) return nullptr;
  const Expr start = Expr(*index) * *chunk;
  return emit::slice(b, parts.whole, parts.axis, start, start + *chunk);
}

Outcome pick_split_part(Builder& b, Node& node) {
  const auto parts = as_parts(node.input(0));
  if (!parts || node.input(1) == nullptr) return no_match();
  const NodeBalance balance(b);
  Value* part = pick_part(b, *parts, node.input(1));
  if (part == nullptr) return refuse("where the part lies is not known");
  const Outcome outcome = replace(node, part);
  return balance.saved(outcome) >= 0 ? outcome : no_match();
}

/// In two nodes where it can, however many elements there are.
Value* stack(Builder& b, Values elements, int64_t axis) {
  const Value& first = *elements.front();
  axis = ops::normalize_axis(axis, first.rank() + 1);
  if (elements.size() > 1 && axis < first.rank()) {
    Shape shape = first.shape();
    shape.insert(shape.begin() + axis, std::ssize(elements));
    const bool is_plain =
        std::ranges::count_if(shape, [](const Expr& size) { return !size.is_constant(); }) <= 1;
    if (is_plain) return emit::reshape(b, emit::concat(b, elements, axis), shape);
  }
  for (Value*& element : elements) element = emit::unsqueeze(b, element, {axis});
  return emit::concat(b, elements, axis);
}

Outcome concat_listed_elements(Builder& b, Node& node) {
  const int64_t axis = node.attributes.integer("axis", 0);
  const bool stacks = node.attributes.integer("new_axis", 0) != 0;
  if (const auto parts = as_parts(node.input(0))) {
    const bool restores = stacks != parts->keeps_axis &&
                          ops::normalize_axis(axis, parts->whole->rank()) == parts->axis;
    return restores ? replace(node, parts->whole) : no_match();
  }
  const auto elements = listed_elements(node.input(0));
  if (!elements || elements->empty()) return no_match();
  if (!stacks) return replace(node, b.op(Op::Concat, *elements, {{"axis", axis}}));
  const NodeBalance balance(b);
  const Outcome outcome = replace(node, stack(b, *elements, axis));
  return balance.saved(outcome) >= 0 ? outcome : refuse("stacking would take more nodes");
}

Outcome unwrap_optional(Builder& /*b*/, Node& node) {
  Value* x = node.input(0);
  if (x == nullptr) return no_match();
  if (x->type.kind == ir::Type::Kind::Tensor) return replace(node, x);
  const Node* wrapper = x->producer(Op::Optional);
  return wrapper != nullptr && wrapper->input(0) != nullptr ? replace(node, wrapper->input(0))
                                                            : no_match();
}

}  // namespace

void add_sequence_rules(Rules& rules) {
  using enum Op;
  constexpr Exactness kExact = Exactness::Exact;
  rules.push_back({"list_edited_sequence",
                   "SequenceInsert or SequenceErase on a known list -> SequenceConstruct",
                   kExact,
                   {SequenceErase, SequenceInsert},
                   list_edited_sequence});
  rules.push_back({"pick_listed_element",
                   "SequenceAt(SequenceConstruct(a, b), 1) -> b",
                   kExact,
                   {SequenceAt},
                   pick_listed_element});
  rules.push_back({"pick_split_part",
                   "SequenceAt(SplitToSequence(x)) -> Split, Slice or Gather",
                   kExact,
                   {SequenceAt},
                   pick_split_part});
  rules.push_back({"concat_listed_elements",
                   "ConcatFromSequence of a known list -> Concat",
                   kExact,
                   {ConcatFromSequence},
                   concat_listed_elements});
  rules.push_back({"unwrap_optional",
                   "OptionalGetElement(Optional(x)) -> x",
                   kExact,
                   {OptionalGetElement},
                   unwrap_optional});
}

}  // namespace onnxsmith::opt::structure
