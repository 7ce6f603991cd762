#include "tensor/statistics.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <mutex>
#include <span>

#include "base/error.h"
#include "base/parallel.h"
#include "tensor/recipe.h"
#include "tensor/recipes.h"
#include "tensor/simd_statistics.h"

namespace onnxsmith::tensor {
namespace {

/// A piece is worth a thread, and a chunk fits in a core's cache.
constexpr int64_t kLeastPiece = 1 << 18;
constexpr int64_t kMostPieces = 16;
constexpr int64_t kChunk = 1 << 16;

/// A tensor's elements as float32: in place if they are stored so, and else evaluated.
class FloatReader {
 public:
  explicit FloatReader(const Tensor& x)
      : floats_(cast(x, DType::Float32)), stored_(floats_.stored()) {}

  /// Valid until the next call.
  const std::byte* read(int64_t first, int64_t count) {
    if (stored_) return stored_->bytes.data() + first * sizeof(float);
    buffer_.resize(count * sizeof(float));
    floats_.read(first * sizeof(float), buffer_);
    return buffer_.data();
  }

 private:
  Tensor floats_;
  std::optional<Buffer> stored_;
  std::vector<std::byte> buffer_;
};

/// Cuts `rows` rows of `length` elements into pieces, and adds up `sum_up(first, end)` of each.
template <typename Sum, typename SumUp>
Sum sum_pieces(int64_t rows, int64_t length, const SumUp& sum_up) {
  const int64_t pieces =
      std::min(std::clamp<int64_t>(rows * length / kLeastPiece, 1, kMostPieces), rows);
  std::vector<Sum> sums(pieces);
  parallel_for(pieces, [&](size_t piece, size_t) {
    sums[piece] = sum_up(rows * piece / pieces, rows * (piece + 1) / pieces);
  });
  Sum total;
  for (const Sum& sum : sums) total.add(sum);
  return total;
}

ChannelMoments moments_of_columns(const Tensor& x, int64_t columns) {
  const int64_t rows_at_once = std::max<int64_t>(kChunk / columns, 128);
  return sum_pieces<ChannelMoments>(x.size() / columns, columns, [&](int64_t first, int64_t end) {
    FloatReader reader(x);
    ChannelMoments result{.channels = std::vector<Moments>(columns), .count = end - first};
    std::vector<float> low(columns, Moments().low), high(columns, Moments().high), sum, squares;
    for (int64_t row = first; row < end; row += rows_at_once) {
      const int64_t rows = std::min(rows_at_once, end - row);
      sum.assign(columns, 0);
      squares.assign(columns, 0);
      statistics_kernels().add_columns(reader.read(row * columns, rows * columns), rows, columns,
                                       {low.data(), high.data(), sum.data(), squares.data()});
      for (int64_t i = 0; i < columns; ++i)
        result.channels[i].add({low[i], high[i], sum[i], squares[i]});
    }
    return result;
  });
}

ChannelMoments moments_of_runs(const Tensor& x, int64_t channels, int64_t length) {
  ChannelMoments all =
      sum_pieces<ChannelMoments>(x.size() / length, length, [&](int64_t first, int64_t end) {
        FloatReader reader(x);
        ChannelMoments result{.channels = std::vector<Moments>(channels)};
        for (int64_t run = first; run < end; ++run) {
          result.channels[run % channels].add(
              statistics_kernels().moments(reader.read(run * length, length), length));
        }
        return result;
      });
  all.count = x.size() / channels;
  return all;
}

}  // namespace

void Moments::add(const Moments& other) {
  low = std::min(low, other.low);
  high = std::max(high, other.high);
  sum += other.sum;
  squares += other.squares;
}

void ChannelMoments::add(const ChannelMoments& other) {
  channels.resize(std::max(channels.size(), other.channels.size()));
  for (size_t i = 0; i < other.channels.size(); ++i) channels[i].add(other.channels[i]);
  count += other.count;
}

ChannelMoments channel_moments(const Tensor& x, int64_t axis) {
  if (axis < 0 || axis >= x.rank()) fail("{} has no axis {}", to_string(x), axis);
  const int64_t channels = x.dims()[axis];
  if (x.size() == 0) return {.channels = std::vector<Moments>(channels)};
  const int64_t length = element_count(std::span(x.dims()).subspan(axis + 1));
  return length == 1 ? moments_of_columns(x, channels) : moments_of_runs(x, channels, length);
}

void Histogram::add(const Tensor& x) {
  // Each piece clears and merges its tables, and their counts have 32 bits.
  const int64_t piece = std::clamp<int64_t>(x.size() / kMostPieces + 1, 4 * kLeastPiece, 1 << 30);
  std::mutex mutex;
  parallel_for((x.size() + piece - 1) / piece, [&](size_t index, size_t) {
    FloatReader reader(x);
    std::vector<uint32_t> tables(kHistogramTables * kTableStride);
    Moments extremes;
    const int64_t first = static_cast<int64_t>(index) * piece;
    for_each_block(
        first, std::min(piece, x.size() - first), kChunk, [&](int64_t at, int64_t count) {
          extremes.add(statistics_kernels().count(reader.read(at, count), count, tables.data()));
        });
    const std::lock_guard lock(mutex);
    for (size_t bin = 0; bin < kBins; ++bin) {
      for (size_t table = 0; table < kHistogramTables; ++table)
        counts_[bin] += tables[table * kTableStride + bin];
    }
    low_ = std::min(low_, extremes.low);
    high_ = std::max(high_, extremes.high);
  });
}

std::vector<Histogram::Bin> Histogram::bins(bool negative) const {
  const auto edge = [](size_t bin) {
    return std::bit_cast<float>(static_cast<uint32_t>(bin << kDroppedBits));
  };
  std::vector<Bin> found;
  for (size_t bin = negative ? kBins / 2 : 0; std::isfinite(edge(bin)); ++bin) {
    if (counts_[bin] > 0)
      found.push_back({edge(bin), std::clamp(edge(bin + 1), low_, high_), counts_[bin]});
  }
  return found;
}

void Difference::add(const Difference& other) {
  squared_error += other.squared_error;
  squared_expected += other.squared_expected;
  largest_error = std::max(largest_error, other.largest_error);
  largest_expected = std::max(largest_expected, other.largest_expected);
}

bool Difference::is_finite() const { return std::isfinite(squared_error + squared_expected); }

Difference difference(const Tensor& expected, const Tensor& actual) {
  if (expected.size() != actual.size())
    fail("{} cannot be compared with {}", to_string(actual), to_string(expected));
  return sum_pieces<Difference>(expected.size(), 1, [&](int64_t first, int64_t end) {
    FloatReader left(expected), right(actual);
    Difference result;
    for_each_block(first, end - first, kChunk, [&](int64_t at, int64_t count) {
      result.add(
          statistics_kernels().difference(left.read(at, count), right.read(at, count), count));
    });
    return result;
  });
}

}  // namespace onnxsmith::tensor
