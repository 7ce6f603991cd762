#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

namespace onnxsmith::api {

/// Finds by how much the resident memory of the process grows at most while it lives.
class MemoryWatch {
 public:
  MemoryWatch();

  uint64_t peak_bytes() const;

 private:
  uint64_t start_ = 0, earlier_peak_ = 0;
  /// The system's own peak is exact, but only tells once it passes `earlier_peak_`.
  std::atomic<uint64_t> sampled_ = 0;
  std::jthread sampler_;
};

}  // namespace onnxsmith::api
