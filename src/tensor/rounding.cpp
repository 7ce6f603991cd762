#include "tensor/rounding.h"

#include <sys/mman.h>

#include <algorithm>
#include <limits>

#include "base/parallel.h"
#include "tensor/recipe.h"
#include "tensor/simd_statistics.h"

namespace onnxsmith::tensor {
namespace {

/// Its product with any other scale that occurs is still a normal float32.
constexpr float kLeastScale = 1e-15F;

float find_scale(const std::byte* in, size_t count, const RowRounding& rounding, std::byte* out) {
  const StatisticsKernels& kernels = statistics_kernels();
  const Peaks peaks = kernels.peaks(in, count);
  const auto limit = static_cast<float>(rounding.limit);
  const float whole = std::max(peaks.single / limit, kLeastScale);
  if (rounding.pair_limit > 0) {
    // Rounding adds up to a half to each of the two.
    return std::max(whole, peaks.pair / static_cast<float>(rounding.pair_limit - 1));
  }
  if (!rounding.least_error) return whole;
  float best = whole;
  double least = std::numeric_limits<double>::infinity();
  for (const float share : {1.0F, 0.97F, 0.94F, 0.91F, 0.88F, 0.84F, 0.8F}) {
    const double error = kernels.round(in, count, {whole * share, limit, nullptr}, out);
    if (error >= least) continue;
    least = error;
    best = whole * share;
  }
  return best;
}

/// With small pages, first touching the result takes as long as computing it.
Scratch large_scratch(int64_t bytes) {
  Scratch memory = scratch(bytes);
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = 2 << 20;
  void* start = memory.get();
  auto length = static_cast<size_t>(bytes);
  if (std::align(kHugePage, kHugePage, start, length) != nullptr)
    ::madvise(start, length - length % kHugePage, MADV_HUGEPAGE);
#endif
  return memory;
}

}  // namespace

RoundedRows round_rows(const Tensor& matrix, const RowRounding& rounding) {
  const int64_t rows = matrix.dims()[0];
  const int64_t columns = matrix.dims()[1];
  const int64_t block = rounding.block > 0 ? rounding.block : columns;
  const int64_t blocks = (columns + block - 1) / block;
  const int64_t groups = std::ssize(rounding.error_weights) / columns;
  const std::shared_ptr<std::byte[]> levels = large_scratch(matrix.size());
  RoundedRows result{.scales = std::vector<float>(rows * blocks),
                     .weighted_errors = std::vector<double>(rows)};

  const auto round_row = [&](int64_t row, const std::byte* elements) {
    const float* weights =
        groups > 0 ? &rounding.error_weights[row / (rows / groups) * columns] : nullptr;
    for (int64_t at = 0; at < columns; at += block) {
      const std::byte* in = elements + at * sizeof(float);
      std::byte* out = levels.get() + row * columns + at;
      const size_t count = std::min(block, columns - at);
      float scale = find_scale(in, count, rounding, out);
      if (!rounding.least_scales.empty()) scale = std::max(scale, rounding.least_scales[row]);
      result.scales[row * blocks + at / block] = scale;
      const Rounding each{scale, static_cast<float>(rounding.limit),
                          weights != nullptr ? weights + at : nullptr};
      const double error = statistics_kernels().round(in, count, each, out);
      if (weights != nullptr) result.weighted_errors[row] += error;
    }
  };
  const std::optional<Buffer> stored = matrix.stored();
  const int64_t row_bytes = columns * sizeof(float);
  const int64_t rows_at_once =
      std::max<int64_t>(block_length(*matrix.recipe(), kBlockBytes / sizeof(float)) / columns, 1);
  parallel_for((rows + rows_at_once - 1) / rows_at_once, [&](size_t index, size_t) {
    const int64_t first = static_cast<int64_t>(index) * rows_at_once;
    const int64_t count = std::min(rows_at_once, rows - first);
    const Scratch evaluated = stored ? nullptr : scratch(count * row_bytes);
    if (!stored) matrix.recipe()->read(first * columns, count * columns, evaluated.get());
    const std::byte* in = stored ? stored->bytes.data() + first * row_bytes : evaluated.get();
    for (int64_t row = 0; row < count; ++row) round_row(first + row, in + row * row_bytes);
  });
  result.levels =
      Tensor::view(DType::Int8, matrix.dims(),
                   {.bytes = {levels.get(), static_cast<size_t>(matrix.size())}, .owner = levels});
  return result;
}

}  // namespace onnxsmith::tensor
