#include "opt/half/convert.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "emit/floats.h"
#include "opt/half/forms.h"
#include "tensor/recipes.h"

namespace onnxsmith::opt::half {
namespace {

/// What a mask's huge values become. Any score of half this size can be added without overflow.
constexpr double kBlocked = -32768;
/// A larger weight that is needed in both types is stored once, and cast.
constexpr int64_t kMostCopiedElements = 1024;

Tensor clamped(const Tensor& tensor, double low, double high) {
  std::vector<double> values = tensor.to_doubles();
  for (double& value : values) value = std::isfinite(value) ? std::clamp(value, low, high) : value;
  return Tensor::from_doubles(DType::Float16, tensor.dims(), values);
}

/// max(mask, kBlocked), but that -inf stays: the second term is below 1 for any finite float32.
Value* clamp_mask(Builder& b, Value* mask) {
  Value* finite = emit::maximum(b, mask, b.scalar_like(mask, kBlocked));
  return emit::add(b, finite, emit::scaled(b, emit::scaled(b, mask, 0x1p-64), 0x1p-64));
}

/// Where a node goes that every reader of the value can see.
Node& just_after(const Value& value, ir::Graph& main) {
  ir::Graph& graph = value.graph() != nullptr ? *value.graph() : main;
  Node* next = value.producer() != nullptr ? value.producer()->next() : graph.first();
  return next != nullptr ? *next : graph.end();
}

/// It reads types from the original, and edits the copy, where all has the same ids.
class Converter {
 public:
  Converter(const ir::Model& model, const Plan& plan)
      : original_(model), plan_(plan), copy_(model.clone()) {}

  Converted run() {
    const std::vector<Node*> nodes = ir::all_nodes(original_.graph());
    std::vector<const ir::Graph*> graphs = {&original_.graph()};
    for (const Node* node : nodes) {
      if (plan_.converts(*node)) narrow_outputs(*node);
      for (const ir::Graph* subgraph : node->subgraphs()) graphs.push_back(subgraph);
    }
    for (const Node* node : nodes) serve(*node);
    for (const ir::Graph* graph : graphs) serve(graph->end());
    for (const Node* node : nodes) drop_if_idle_cast(*node);
    for (const ir::Graph* graph : graphs) {
      std::erase_if(twin(graph->end()).graph().initializers,
                    [](const Value* value) { return value->constant() && value->unused(); });
    }
    return {std::move(copy_), casts_};
  }

 private:
  Node& twin(const Node& node) const { return copy_->node(node.id()); }

  bool reads_half(const Node& node, size_t index) const {
    return plan_.converts(node) && input_follows(node, index);
  }

  void narrow_outputs(const Node& node) {
    Node& narrow = twin(node);
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      if (!output_follows(node, i)) continue;
      narrow.output(i)->type.dtype = DType::Float16;
      narrow.output(i)->declaration.type.clear();
    }
    if (node.is(Op::Cast)) narrow.attributes.set("to", code(DType::Float16));
    if (node.is(Op::ConstantOfShape)) {
      const auto* filler = node.attributes.get<Tensor>("value");
      narrow.attributes.set("value", filler != nullptr
                                         ? tensor::cast(*filler, DType::Float16)
                                         : Tensor::from_ints(DType::Float16, {1}, Ints{0}));
    }
  }

  /// Gives each input the type in which the node reads it.
  void serve(const Node& node) {
    if (reads_any_type(node)) return;
    Node& reader = twin(node);
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (!is_float32(node.input(i))) continue;
      Value* value = reader.input(i);
      const bool half = reads_half(node, i);
      if (half == (value->dtype() == DType::Float16)) continue;
      if (half && is_distant_bound(node, i)) {
        const double limit = highest(DType::Float16);
        reader.set_input(i, copy_->new_constant(clamped(*value->constant(), -limit, limit)));
      } else if (half && is_attention_bias(node, i) && plan_.masks.contains(value->id())) {
        reader.set_input(i, narrow_mask(*value));
      } else {
        reader.set_input(i, in_other_type(*value));
      }
    }
  }

  Value* narrow_mask(Value& mask) {
    Value*& narrow = masks_[&mask];
    if (narrow != nullptr) return narrow;
    if (mask.constant() != nullptr) {
      narrow = copy_->new_constant(clamped(*mask.constant(), kBlocked, emit::kInfinite), mask.name);
    } else {
      Builder b(just_after(mask, copy_->graph()));
      narrow = cast(*clamp_mask(b, &mask));
    }
    return narrow;
  }

  bool is_stored_once(const Value& constant) const {
    const auto reads_float32 = [&](const ir::Use& use) {
      return !reads_half(*use.node, use.index);
    };
    return constant.constant()->size() > kMostCopiedElements &&
           std::ranges::any_of(original_.value(constant.id()).uses(), reads_float32);
  }

  Value* in_other_type(Value& value) {
    Value*& other = others_[&value];
    if (other != nullptr) return other;
    if (value.constant() == nullptr || is_stored_once(value)) return other = cast(value);
    return other = copy_->new_constant(tensor::cast(*value.constant(), DType::Float16), value.name);
  }

  Value* cast(Value& value) {
    const DType to = value.dtype() == DType::Float16 ? DType::Float32 : DType::Float16;
    Node& place = just_after(value, copy_->graph());
    Node* node = place.graph().insert(place, Op::Cast, {&value}, {{"to", code(to)}}, 1);
    if (value.producer() != nullptr) node->origin = value.producer()->origin;
    Value* result = node->output();
    result->type = ir::Type::tensor(to, value.type.shape);
    // The name stays with the type that it had.
    if (!value.name.empty()) result->name = value.name + "_float16";
    if (to == DType::Float32) std::swap(result->name, value.name);
    ++casts_;
    return result;
  }

  /// A model that had float16 parts has casts into and out of them.
  void drop_if_idle_cast(const Node& node) {
    Node& cast = twin(node);
    if (!cast.is(Op::Cast) || cast.input(0)->dtype() != DType::Float16 ||
        cast.output()->dtype() != DType::Float16) {
      return;
    }
    cast.output()->replace_with(cast.input(0));
    cast.graph().remove(cast);
  }

  const ir::Model& original_;
  const Plan& plan_;
  std::unique_ptr<ir::Model> copy_;
  std::unordered_map<const Value*, Value*> others_, masks_;
  int64_t casts_ = 0;
};

}  // namespace

Converted convert(const ir::Model& model, const Plan& plan) { return Converter(model, plan).run(); }

}  // namespace onnxsmith::opt::half
