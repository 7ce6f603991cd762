#include "opt/half/forms.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "ops/cost.h"
#include "ops/schema.h"
#include "ops/views.h"

namespace onnxsmith::opt::half {
namespace {

/// An operator of ONNX Runtime whose float operands all have one type.
struct Fused {
  std::string_view type;
  std::optional<size_t> attention_bias;
  /// Outputs 1 and 2 are a mean and an inverse deviation, which are float32 in any case.
  bool gives_statistics = false;
};

constexpr std::array<Fused, 19> kFused = {{
    {.type = "Attention", .attention_bias = 5},
    {.type = "BiasAdd"},
    {.type = "BiasGelu"},
    {.type = "BiasSplitGelu"},
    {.type = "EmbedLayerNormalization"},
    {.type = "FastGelu"},
    {.type = "FusedMatMul"},
    {.type = "Gelu"},
    {.type = "GroupNorm"},
    {.type = "GroupQueryAttention", .attention_bias = 10},
    {.type = "LayerNormalization", .gives_statistics = true},
    {.type = "MultiHeadAttention", .attention_bias = 5},
    {.type = "NhwcConv"},
    {.type = "QuickGelu"},
    {.type = "RotaryEmbedding"},
    {.type = "SimplifiedLayerNormalization", .gives_statistics = true},
    {.type = "SkipGroupNorm"},
    {.type = "SkipLayerNormalization", .gives_statistics = true},
    {.type = "SkipSimplifiedLayerNormalization", .gives_statistics = true},
}};

const Fused* as_fused(const Node& node) {
  if (!node.is(Op::Other) || ir::find_function(node) != nullptr) return nullptr;
  // ONNX Runtime keeps one of its operators in the default domain.
  const bool is_its_own = node.domain == "com.microsoft" ||
                          (node.domain.empty() && node.op_type == "SimplifiedLayerNormalization");
  const auto* found = std::ranges::find(kFused, node.op_type, &Fused::type);
  return is_its_own && found != kFused.end() ? found : nullptr;
}

bool is_known_tensor(const Value* value) {
  return value == nullptr ||
         (value->type.kind == ir::Type::Kind::Tensor && value->dtype() != DType::Unknown);
}

bool is_float32_sequence(const Value* value) {
  return value != nullptr && value->type.element && value->type.element->dtype == DType::Float32;
}

/// Their meaning, their random numbers or the type of their result hang on the type of the input.
bool is_bound_to_type(Op op) {
  using enum Op;
  return op == BitCast || op == Bernoulli || op == EyeLike || op == LinearAttention ||
         op == Multinomial || op == OneHot || op == RandomNormalLike || op == RandomUniformLike;
}

}  // namespace

bool works_on_float32(const Node& node) {
  const auto holds_float32 = [](const Value* x) { return is_float32(x) || is_float32_sequence(x); };
  return node.subgraphs().empty() &&
         (std::ranges::any_of(node.outputs(), holds_float32) ||
          (!reads_any_type(node) && std::ranges::any_of(node.inputs(), holds_float32)));
}

bool has_half_form(const Node& node) {
  if (!std::ranges::all_of(node.inputs(), is_known_tensor)) return false;
  const auto is_settled = [](const Value* x) { return is_known_tensor(x) || x->unused(); };
  if (!std::ranges::all_of(node.outputs(), is_settled)) return false;
  if (node.is(Op::Other)) return as_fused(node) != nullptr;
  if (node.is(Op::Cast) || node.is(Op::ConstantOfShape)) return true;
  const auto data = std::ranges::find_if(node.inputs(), is_float32);
  return data != node.inputs().end() && !is_bound_to_type(node.op()) &&
         input_follows(node, data - node.inputs().begin());
}

bool input_follows(const Node& node, size_t index) {
  if (!is_float32(node.input(index)) || reads_any_type(node)) return false;
  if (node.is(Op::Other)) return true;
  if (node.is(Op::Resize) && index > 0) return false;
  return ops::accepts(node.op(), node.opset(), index, DType::Float16);
}

bool output_follows(const Node& node, size_t index) {
  if (!is_float32(node.output(index))) return false;
  if (node.is(Op::Cast) || node.is(Op::ConstantOfShape)) return true;
  if (const Fused* fused = as_fused(node))
    return !fused->gives_statistics || (index != 1 && index != 2);
  const std::string_view variable = ops::output_type_variable(node.op(), node.opset(), index);
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (input_follows(node, i) && ops::input_type_variable(node.op(), node.opset(), i) == variable)
      return true;
  }
  return false;
}

bool reads_any_type(const Node& node) {
  return node.is(Op::Shape) || node.is(Op::Size) || node.is(Op::Cast);
}

bool is_attention_bias(const Node& node, size_t index) {
  constexpr size_t kMaskInput = 3;
  if (node.is(Op::Attention)) return index == kMaskInput;
  const Fused* fused = as_fused(node);
  return fused != nullptr && fused->attention_bias == index;
}

bool is_distant_bound(const Node& node, size_t index) {
  if (!node.is(Op::Clip) && !node.is(Op::Min) && !node.is(Op::Max)) return false;
  const auto bound = ops::constant_scalar(node.input(index));
  if (!bound || (node.is(Op::Clip) && index == 0)) return false;
  const bool is_upper = node.is(Op::Min) || (node.is(Op::Clip) && index == 2);
  return (is_upper ? *bound : -*bound) > highest(DType::Float16);
}

bool moves_elements(const Node& node) {
  using enum Op;
  // clang-format off
  switch (node.op()) {
    case Compress: case Concat: case DepthToSpace: case Expand: case Flatten: case Gather:
    case GatherElements: case GatherND: case Identity: case Pad: case Reshape: case ReverseSequence:
    case Scatter: case ScatterElements: case ScatterND: case Slice: case SpaceToDepth: case Split:
    case Squeeze: case Tile: case Transpose: case Trilu: case Unsqueeze: case Where:
      return true;
    default:
      return false;
  }
  // clang-format on
}

bool is_heavy(const Node& node) { return ops::multiply_adds(node) != Expr(0); }

}  // namespace onnxsmith::opt::half
