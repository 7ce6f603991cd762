#include "rewrite/quantized_units.h"

#include <algorithm>
#include <array>

#include "ops/quantization.h"

namespace onnxsmith::rewrite {
namespace {

using ir::Op;

/// Whether no other operator may take its place.
bool has_integer_kernel(const ir::Node& node) {
  using enum Op;
  constexpr std::array kWithKernel = {
      Add,       AveragePool, Cast,    Concat, Conv,    ConvTranspose, Gemm, GlobalAveragePool,
      LeakyRelu, MatMul,      MaxPool, Mul,    Sigmoid, Softmax,       Where};
  return std::ranges::count(kWithKernel, node.op()) > 0 || ops::quantizes(node) ||
         ops::dequantizes(node) || ops::multiplies_integers(node);
}

bool is_respelling(const ir::Node& made, const ir::Node& old) {
  if (made.type_name() != old.type_name() && has_integer_kernel(old)) return false;
  if ((ops::quantizes(old) || ops::dequantizes(old)) && made.input(0) != old.input(0)) return false;
  return std::ranges::all_of(old.inputs(), [&](const ir::Value* input) {
    const ir::Node* source = input != nullptr ? input->producer() : nullptr;
    return source == nullptr || !ops::is_in_quantized_unit(*source) ||
           std::ranges::count(made.inputs(), input) > 0;
  });
}

}  // namespace

bool breaks_quantized_unit(const std::vector<Replacement>& patch, const Watermark& mark) {
  bool builds = false;
  for (const auto& [from, to] : patch) {
    if (to == nullptr) continue;
    const ir::Node* made = to->producer();
    const bool is_new = made != nullptr && made->id() >= mark.nodes;
    builds |= is_new;
    const ir::Node* old = from->producer();
    if (old == nullptr || !ops::is_in_quantized_unit(*old)) continue;
    if (to->constant() != nullptr || (is_new && !is_respelling(*made, *old))) return true;
  }
  // Without new nodes, whatever else goes was only left unread.
  return builds && std::ranges::any_of(dying_nodes(patch), [&](const ir::Node* node) {
           const auto is_replaced = [&](const Replacement& r) {
             return r.from->producer() == node;
           };
           return ops::is_in_quantized_unit(*node) && std::ranges::none_of(patch, is_replaced);
         });
}

}  // namespace onnxsmith::rewrite
