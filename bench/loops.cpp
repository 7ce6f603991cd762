// The loops over weights and activations, each as a share of memcpy's rate on the same cores.
// A rate counts the float32 bytes of one operand. Outputs are allocated in advance, as memcpy's is.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "api/stopwatch.h"
#include "base/parallel.h"
#include "tensor/recipe.h"
#include "tensor/recipes.h"
#include "tensor/rounding.h"
#include "tensor/statistics.h"
#include "verify/compare.h"

namespace onnxsmith {
namespace {

constexpr int64_t kRows = 11008, kColumns = 4096;
constexpr int kRounds = 9;

struct Loop {
  std::string name;
  std::function<void()> run;
  std::vector<double> seconds;
};

Tensor random_floats(const Ints& dims, bool rectified) {
  std::mt19937 random(0);
  std::normal_distribution<float> normal;
  std::vector<float> block(1'000'003);
  for (float& x : block) x = rectified ? std::max(normal(random), 0.0F) : normal(random);
  std::vector<float> values(element_count(dims));
  for (size_t i = 0; i < values.size(); ++i) values[i] = block[i % block.size()];
  return Tensor::copy_of(DType::Float32, dims, std::as_bytes(std::span(values)));
}

/// As `Tensor::bytes` does.
void evaluate(const Tensor& x, std::byte* out) {
  const Recipe& recipe = *x.recipe();
  const int64_t block = tensor::block_length(recipe, tensor::kBlockBytes / recipe.width);
  parallel_for((x.size() + block - 1) / block, [&](size_t index, size_t) {
    const int64_t first = static_cast<int64_t>(index) * block;
    recipe.read(first, std::min(block, x.size() - first), out + first * recipe.width);
  });
}

void copy_on_all_cores(Bytes in, std::byte* out) {
  parallel_for(core_count(), [&](size_t index, size_t) {
    const size_t first = in.size() * index / core_count();
    std::memcpy(out + first, in.data() + first, in.size() * (index + 1) / core_count() - first);
  });
}

void run() {
  const Tensor x = random_floats({kRows, kColumns}, false);
  const Tensor twin = random_floats({kRows, kColumns}, false);
  const Tensor rectified = random_floats({kRows, kColumns}, true);
  const Tensor halves = tensor::cast(x, DType::Float16);
  const Tensor stored_halves = Tensor::view(DType::Float16, x.dims(), halves.bytes());
  std::vector<std::byte> out(x.byte_size());
  const auto writing = [&](const Tensor& recipe) {
    return [&out, recipe] { evaluate(recipe, out.data()); };
  };
  std::vector<Loop> loops = {
      {"`memcpy`", [&] { copy_on_all_cores(x.stored()->bytes, out.data()); }},
      {"Transposing", writing(tensor::permute(x, {1, 0}))},
      {"Scaling rows", writing(tensor::multiply(x, random_floats({kRows, 1}, false)))},
      {"Scaling columns", writing(tensor::multiply(x, random_floats({kColumns}, false)))},
      {"Converting to float16", writing(halves)},
      {"Converting from float16", writing(tensor::cast(stored_halves, DType::Float32))},
      {"Converting to bfloat16", writing(tensor::cast(x, DType::BFloat16))},
      {"Converting to int8, with ranges", [&] { tensor::round_rows(x, {.pair_limit = 128}); }},
      {"Histogram", [&] { tensor::Histogram().add(x); }},
      {"Histogram, half zeros", [&] { tensor::Histogram().add(rectified); }},
      {"Moments of rows", [&] { tensor::channel_moments(x, 0); }},
      {"Moments of columns", [&] { tensor::channel_moments(x, 1); }},
      {"Comparing, L2", [&] { tensor::difference(x, twin); }},
      {"Comparing, as `verify` does", [&] { verify::compare({"x", x}, twin, {}); }},
  };
  for (int round = 0; round < kRounds; ++round) {
    for (Loop& loop : loops) {
      const api::Stopwatch stopwatch;
      loop.run();
      loop.seconds.push_back(stopwatch.seconds());
    }
  }

  std::printf("%zu cores, %lld x %lld float32, the median of %d turns\n\n", core_count(),
              static_cast<long long>(kRows), static_cast<long long>(kColumns), kRounds);
  std::printf("| Loop | GB/s | Share of `memcpy` |\n|---|--:|--:|\n");
  for (Loop& loop : loops) {
    std::ranges::sort(loop.seconds);
    const double seconds = loop.seconds[kRounds / 2];
    std::printf("| %s | %.1f | %.2f |\n", loop.name.c_str(),
                static_cast<double>(x.byte_size()) / seconds / 1e9,
                loops[0].seconds[kRounds / 2] / seconds);
  }
}

}  // namespace
}  // namespace onnxsmith

int main() { onnxsmith::run(); }
