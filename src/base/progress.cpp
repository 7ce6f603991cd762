#include "base/progress.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <indicators/progress_bar.hpp>
#include <iostream>
#include <mutex>
#include <optional>
#include <string_view>

#include "base/error.h"

namespace onnxsmith {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kDelay(500);
constexpr std::chrono::milliseconds kInterval(100);
constexpr size_t kBarWidth = 30;

std::atomic<bool> bars_enabled = true;
/// There is one line, so work inside other work shows no bar of its own.
std::atomic<bool> line_taken = false;
std::atomic<bool (*)()> interrupt_check = nullptr;

bool stderr_is_terminal() {
  const char* kind = std::getenv("TERM");
  return ::isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

}  // namespace

struct Progress::State {
  std::string label;
  uint64_t total = 0;
  std::atomic<uint64_t> done = 0;
  std::mutex drawing;
  Clock::time_point next_draw = Clock::now() + kDelay;
  std::optional<indicators::ProgressBar> bar;

  void draw() {
    const std::unique_lock lock(drawing, std::try_to_lock);
    if (!lock || Clock::now() < next_draw) return;
    next_draw = Clock::now() + kInterval;
    if (!bar) {
      if (line_taken.exchange(true)) return;
      namespace option = indicators::option;
      bar.emplace(option::BarWidth{kBarWidth}, option::PrefixText{printable(label) + " "},
                  option::ShowPercentage{true}, option::Stream{std::cerr});
    }
    // At 100 the library ends the line, which could then not be wiped.
    const double share = static_cast<double>(done) / static_cast<double>(total);
    bar->set_progress(static_cast<size_t>(std::min(100 * share, 99.0)));
  }
};

Progress::Progress(std::string label, uint64_t total) {
  if (!bars_enabled || total == 0 || !stderr_is_terminal()) return;
  state_ = std::make_unique<State>();
  state_->label = std::move(label);
  state_->total = total;
}

Progress::~Progress() {
  if (!state_ || !state_->bar) return;
  std::cerr << "\r\033[K" << std::flush;
  line_taken = false;
}

void Progress::advance(uint64_t amount) {
  check_interrupt();
  if (!state_) return;
  state_->done += amount;
  state_->draw();
}

void Progress::enable(bool enabled) { bars_enabled = enabled; }

void set_interrupt_check(bool (*requested)()) { interrupt_check = requested; }

void check_interrupt() {
  const auto requested = interrupt_check.load(std::memory_order_relaxed);
  if (requested != nullptr && requested()) throw Interrupted();
}

}  // namespace onnxsmith
