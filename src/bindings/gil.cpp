#include "bindings/gil.h"

#include <atomic>
#include <csignal>

#include "base/progress.h"

namespace onnxsmith::bindings {
namespace {

std::atomic<bool> interrupted = false;
PyOS_sighandler_t python_handler = nullptr;

void on_interrupt(int number) {
  interrupted = true;
  python_handler(number);
}

bool interrupt_raises_here() {
  const nb::module_ signal = nb::module_::import_("signal");
  const nb::module_ threading = nb::module_::import_("threading");
  const PyOS_sighandler_t current = PyOS_getsig(SIGINT);
  return current != on_interrupt && current != SIG_DFL && current != SIG_IGN &&
         threading.attr("current_thread")().is(threading.attr("main_thread")()) &&
         signal.attr("getsignal")(SIGINT).is(signal.attr("default_int_handler"));
}

}  // namespace

InterruptScope::InterruptScope() : installed_(interrupt_raises_here()) {
  if (!installed_) return;
  set_interrupt_check([] { return interrupted.load(); });
  python_handler = PyOS_getsig(SIGINT);
  PyOS_setsig(SIGINT, on_interrupt);
}

InterruptScope::~InterruptScope() {
  if (!installed_) return;
  PyOS_setsig(SIGINT, python_handler);
  interrupted = false;
}

}  // namespace onnxsmith::bindings
