// The instruction sets that Highway compiles a file of loops for. Its own dispatch lives in a
// library that we do not link, so `ONNXSMITH_BEST_OF` chooses. Include this before Highway.
#pragma once

#ifndef HWY_DISABLED_TARGETS
#ifdef __x86_64__
// Memory bounds our loops, so wider vectors than AVX2's would only make the library larger.
#define HWY_DISABLED_TARGETS (~(HWY_AVX2 | HWY_SSE2 | HWY_EMU128 | HWY_SCALAR))
#else
#define HWY_DISABLED_TARGETS (~(HWY_NEON_WITHOUT_AES | HWY_EMU128 | HWY_SCALAR))
#endif
#endif

#include <hwy/detect_targets.h>

#if HWY_TARGETS & HWY_AVX2
namespace onnxsmith::tensor {

/// False also under ONNXSMITH_BASELINE_CPU=1, which lets tests reach the other loops.
bool has_avx2();

}  // namespace onnxsmith::tensor
#define ONNXSMITH_BEST_OF(name) (has_avx2() ? N_AVX2::name : HWY_STATIC_DISPATCH(name))
#else
#define ONNXSMITH_BEST_OF(name) HWY_STATIC_DISPATCH(name)
#endif
