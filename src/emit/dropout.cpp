#include "emit/dropout.h"

#include "emit/floats.h"
#include "emit/layout.h"

namespace onnxsmith::emit {

Dropped training_dropout(Builder& b, Value* x, double ratio) {
  if (ratio >= 1) return {scaled(b, x, 0), fill(b, b.scalar(0, DType::Bool), x->shape())};
  if (b.opset() >= 12) {
    const Values inputs = {x, b.scalar(ratio, DType::Float32), b.scalar(1, DType::Bool)};
    const Values outputs = b.op(Op::Dropout, inputs, {}, 2);
    // ONNX Runtime removes a Dropout whose mask has no reader, even in training mode.
    return {where(b, outputs[1], outputs[0], b.scalar_like(x, 0)), outputs[1]};
  }
  // The older Dropout has no way to ask for training.
  Value* draws = b.op(Op::RandomUniformLike, {x}, {{"dtype", code(DType::Float32)}});
  Value* kept = greater_equal(b, draws, b.scalar_like(draws, ratio));
  return {mul(b, x, divided(b, cast(b, kept, x->dtype()), 1 - ratio)), kept};
}

}  // namespace onnxsmith::emit
