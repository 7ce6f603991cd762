// Composite operators stay one node until `emit::legalize`, which spells them for the opset. Each
// has one output. Unless noted, it has the type and shape of the first input.
//
// CompositeLayerNorm(x, scale?, bias?)       <axis, epsilon>   over the axes from `axis` on
// CompositeRmsNorm(x, scale?)                <axis, epsilon>   the same
// CompositeGroupNorm(x, scale?, bias?)       <groups, epsilon> scale and bias are [channels]
// CompositeGelu(x)                           <approximate>     "none" or "tanh"
// CompositeAttention(q, k, v, mask?, scale?) <causal>
//   As PyTorch's scaled_dot_product_attention. q is [..., heads, L, E], k [..., kv_heads, S, E] and
//   v [..., kv_heads, S, Ev]; the result is [..., heads, L, Ev]. Leading axes broadcast, but that
//   neighbouring heads share a key head. The mask is bool (true attends) or added, and `scale` is a
//   scalar of q's type, 1/sqrt(E) if absent. A row that may attend to nothing gives zeros.
// CompositeResize(x, sizes)                  <mode, align_corners, antialias, scales?>
//   As PyTorch's interpolate. `sizes` is an int64 vector with the new size of each axis after the
//   first two. `mode` is "nearest", "nearest-exact", "linear", "cubic" or "lanczos". `scales` is a
//   float64 tensor with one for each size. Unless it is 0, it replaces the ratio of the sizes in
//   the mapping of coordinates.
#pragma once

#include <cstddef>

namespace onnxsmith::ops {

inline constexpr size_t kAttentionMaskInput = 3;
inline constexpr size_t kAttentionScaleInput = 4;

}  // namespace onnxsmith::ops
