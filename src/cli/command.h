// How a command declares its arguments.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace onnxsmith::cli {

inline constexpr int kDone = 0;
inline constexpr int kResultsDiffer = 1;
inline constexpr int kRefused = 2;

struct Printing {
  bool json = false;
  bool quiet = false;
};

struct Argument {
  /// A bool takes no value. A list may be repeated, and takes one word each time.
  using Target =
      std::variant<bool*, std::string*, std::vector<std::string>*, uint64_t*, double*,
                   std::optional<std::string>*, std::optional<int>*, std::optional<double>*>;

  /// "--a,--b" for a flag, "IN.onnx" for a word.
  std::string names;
  Target target;
  /// How the help shows a flag's value: "N".
  std::string form;
  std::string help;
  bool required = false;
};

/// A word that must be given.
inline Argument word(std::string name, Argument::Target target, std::string help) {
  return {std::move(name), target, " ", std::move(help), true};
}
inline Argument optional_word(std::string name, Argument::Target target, std::string help) {
  return {std::move(name), target, " ", std::move(help)};
}
inline Argument flag(std::string names, bool* target, std::string help) {
  return {std::move(names), target, "", std::move(help)};
}
inline Argument option(std::string names, Argument::Target target, std::string form,
                       std::string help) {
  return {std::move(names), target, std::move(form), std::move(help)};
}

using Arguments = std::vector<Argument>;
/// Gives the exit status, or throws.
using Command = std::function<int(const Printing&)>;

struct CommandSpec {
  std::string name, summary;
  /// The end of its help, as it is written.
  std::string examples;
  /// They point into what `run` owns.
  Arguments arguments;
  Command run;
};

/// `Typed` holds the arguments as they were typed, and `declare` says where each goes.
template <typename Typed>
CommandSpec command(std::string name, std::string summary, std::string examples,
                    Arguments (*declare)(Typed&), int (*run)(const Typed&, const Printing&)) {
  const auto typed = std::make_shared<Typed>();
  return {std::move(name), std::move(summary), std::move(examples), declare(*typed),
          [typed, run](const Printing& printing) { return run(*typed, printing); }};
}

CommandSpec export_command();
CommandSpec optimize_command();
CommandSpec quantize_command();
CommandSpec verify_command();
CommandSpec run_command();
CommandSpec bench_command();
CommandSpec inspect_command();
CommandSpec edit_command();

}  // namespace onnxsmith::cli
