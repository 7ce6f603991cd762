#include <malloc.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <new>

#include "api/json.h"
#include "base/error.h"
#include "base/progress.h"
#include "cli/arguments.h"
#include "cli/printing.h"

namespace onnxsmith::cli {
namespace {

std::atomic<int> received_signal = 0;

/// A signal only sets a flag, so that the work unwinds and removes its temporary files.
void catch_signals() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    const auto earlier = std::signal(number, [](int received) { received_signal = received; });
    if (earlier == SIG_IGN) std::signal(number, SIG_IGN);  // as under nohup
  }
  // A write past the size limit then fails, and is reported.
  std::signal(SIGXFSZ, SIG_IGN);
  set_interrupt_check([] { return received_signal != 0; });
}

/// A shell stops its script only if the command dies of the signal.
int die_of_signal() {
  std::signal(received_signal, SIG_DFL);
  std::raise(received_signal);
  return kRefused;
}

int report_failure(std::string_view message, int status, const Printing& printing) {
  print_message("error", message);
  if (printing.json) std::puts(api::error_json(message).c_str());
  return status;
}

/// Merging the fast bins' free blocks, long after they left the cache, is slow on a large graph.
void tune_allocator() {
#ifdef M_MXFAST
  mallopt(M_MXFAST, 0);
#endif
}

int run_program(int count, const char* const* arguments) {
  catch_signals();
  tune_allocator();
  Printing printing;
  try {
    const Command command = parse_arguments(count, arguments, printing);
    Progress::enable(!printing.quiet);
    const int status = command(printing);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      fail("cannot write to the standard output");
    check_interrupt();
    return status;
  } catch (const Interrupted&) {
    return die_of_signal();
  } catch (const Mismatch& error) {
    return report_failure(error.what(), kResultsDiffer, printing);
  } catch (const Error& error) {
    return report_failure(error.what(), kRefused, printing);
  } catch (const std::bad_alloc&) {
    return report_failure("out of memory", kRefused, printing);
  } catch (const std::exception& error) {
    return report_failure(formatted("{}. This is a fault in onnxsmith", error.what()), kRefused,
                          printing);
  }
}

}  // namespace
}  // namespace onnxsmith::cli

int main(int count, char** arguments) { return onnxsmith::cli::run_program(count, arguments); }
