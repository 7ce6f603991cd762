#include "base/memory.h"

#include <sys/resource.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <optional>
#include <string>

#include "base/error.h"

namespace onnxsmith {
namespace {

constexpr uint64_t kUnlimited = std::numeric_limits<uint64_t>::max();

/// The number after the word `key`, or the file's first word if that is empty.
std::optional<uint64_t> read_number(const std::string& path, std::string_view key = {}) {
  std::ifstream file(path);
  for (std::string word; word != key && file >> word;) {
  }
  uint64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

uint64_t left_of(uint64_t limit, uint64_t used) { return limit - std::min(limit, used); }

/// Cached file pages count towards a group's limit, but give way.
uint64_t left_in_control_group() {
  const std::string root = "/sys/fs/cgroup/";
  if (const auto limit = read_number(root + "memory.max"))
    return left_of(*limit, read_number(root + "memory.stat", "anon").value_or(0));
  return left_of(read_number(root + "memory/memory.limit_in_bytes").value_or(kUnlimited),
                 read_number(root + "memory/memory.stat", "total_rss").value_or(0));
}

uint64_t left_in_address_space() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return kUnlimited;
  return left_of(limit.rlim_cur, read_number("/proc/self/status", "VmSize:").value_or(0) * 1024);
}

uint64_t parse_megabytes(std::string_view text) {
  uint32_t megabytes = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), megabytes);
  if (error != std::errc() || end != text.end())
    fail("ONNXSMITH_MEMORY_MB is {}, but must be a whole number of megabytes", quote(text));
  return uint64_t{megabytes} * 1'000'000;
}

}  // namespace

uint64_t available_memory() {
  if (const char* stated = std::getenv("ONNXSMITH_MEMORY_MB"); stated != nullptr && *stated != 0)
    return parse_megabytes(trim(stated));
  const auto kilobytes = read_number("/proc/meminfo", "MemAvailable:");
  return std::min({kilobytes ? *kilobytes * 1024 : kUnlimited, left_in_control_group(),
                   left_in_address_space()});
}

}  // namespace onnxsmith
