#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace onnxsmith {

/// A bar on stderr. It appears only if stderr is a terminal and the work has taken a while, and is
/// wiped at the end.
class Progress {
 public:
  Progress(std::string label, uint64_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Safe from any thread. Throws `Interrupted` if the user asked to stop.
  void advance(uint64_t amount = 1);

  /// Turns all bars on or off.
  static void enable(bool enabled);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Sets how to learn that the user asked to stop. `requested` may be called from any thread.
void set_interrupt_check(bool (*requested)());
/// Throws `Interrupted` if so. Cheap enough for loops over nodes.
void check_interrupt();

}  // namespace onnxsmith
