#include "api/memory_watch.h"

#include <algorithm>
#include <chrono>
#include <fstream>
#include <string>
#include <string_view>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace onnxsmith::api {
namespace {

constexpr std::string_view kResident = "VmRSS:";
constexpr std::string_view kPeak = "VmHWM:";

uint64_t status_bytes(std::string_view key) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(key)) return std::stoull(line.substr(key.size())) * 1024;
  }
  return 0;
}

}  // namespace

MemoryWatch::MemoryWatch() {
#ifdef __GLIBC__
  // Memory that was freed but kept would be used again unseen.
  malloc_trim(0);
#endif
  start_ = status_bytes(kResident);
  earlier_peak_ = status_bytes(kPeak);
  sampler_ = std::jthread([this](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      sampled_ = std::max(sampled_.load(), status_bytes(kResident));
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  });
}

uint64_t MemoryWatch::peak_bytes() const {
  const uint64_t peak = status_bytes(kPeak);
  return std::max(
             {peak > earlier_peak_ ? peak : 0, sampled_.load(), status_bytes(kResident), start_}) -
         start_;
}

}  // namespace onnxsmith::api
