#include "base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace onnxsmith {
namespace {

thread_local bool inside_loop = false;

size_t count_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1U, std::thread::hardware_concurrency());
}

}  // namespace

size_t core_count() {
  static const size_t count = count_cores();
  return count;
}

void parallel_for(size_t count, const std::function<void(size_t, size_t)>& body) {
  // Our loops are bound by memory, which this many cores saturate.
  constexpr size_t kMostWorkers = 16;
  const size_t workers = inside_loop ? 1 : std::min({count, core_count(), kMostWorkers});
  std::atomic<size_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  const auto work = [&](size_t worker) {
    const bool was_inside = std::exchange(inside_loop, inside_loop || workers > 1);
    try {
      for (size_t index = next++; index < count && !failed; index = next++) body(index, worker);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
    inside_loop = was_inside;
  };

  std::vector<std::thread> threads;
  threads.reserve(workers);
  for (size_t worker = 1; worker < workers; ++worker) {
    try {
      threads.emplace_back(work, worker);
    } catch (const std::system_error&) {
      break;  // The threads that did start do all the work.
    }
  }
  work(0);
  for (std::thread& thread : threads) thread.join();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace onnxsmith
