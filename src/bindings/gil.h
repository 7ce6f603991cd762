#pragma once

#include "bindings/module.h"

namespace onnxsmith::bindings {

/// While it lives, Ctrl-C makes `check_interrupt` throw. Python's own handler would only run once
/// the native call is over. It does nothing off the main thread, or where the program handles the
/// signal.
class InterruptScope {
 public:
  InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  bool installed_ = false;
};

/// Gives the result of `work`, during which other Python threads run and Ctrl-C works.
template <typename Work>
auto run_unlocked(const Work& work) {
  const InterruptScope interruptible;
  const nb::gil_scoped_release unlock;
  return work();
}

}  // namespace onnxsmith::bindings
