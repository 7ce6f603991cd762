#include "emit/spelled_out.h"

#include "base/error.h"
#include "emit/layout.h"

namespace onnxsmith::emit {

Value* blocks_by_transpose(Builder& b, const ir::Node& node) {
  Value* x = node.input(0);
  const int64_t block = node.attributes.integer("blocksize", 0);
  if (x->rank() != 4 || block < 1) fail("it needs an image and a block size");
  const Shape from = x->shape();
  const Shape to = node.output()->shape();
  const auto rearranged = [&](const Shape& parts, const Ints& order) {
    return reshape(b, transpose(b, reshape(b, x, parts), order), to);
  };
  const bool channels_first = node.attributes.text("mode", "DCR") == "CRD";
  if (node.is(Op::SpaceToDepth)) {
    return rearranged({from[0], from[1], to[2], block, to[3], block},
                      channels_first ? Ints{0, 1, 3, 5, 2, 4} : Ints{0, 3, 5, 1, 2, 4});
  }
  if (channels_first)
    return rearranged({from[0], to[1], block, block, from[2], from[3]}, {0, 1, 4, 2, 5, 3});
  return rearranged({from[0], block, block, to[1], from[2], from[3]}, {0, 3, 4, 1, 5, 2});
}

Value* fill_by_expand(Builder& b, const ir::Node& node) {
  const Tensor* given = node.attributes.get<Tensor>("value");
  Value* filler =
      given != nullptr ? reshape(b, b.constant(*given), {}) : b.scalar(0, DType::Float32);
  return b.op(Op::Expand, {filler, node.input(0)});
}

}  // namespace onnxsmith::emit
