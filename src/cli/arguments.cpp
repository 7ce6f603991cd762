// The only file that includes CLI11, which is slow to compile.
#include "cli/arguments.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <span>

#include "base/error.h"
#include "base/version.h"
#include "cli/completion.h"
#include "cli/lists.h"

namespace onnxsmith::cli {
namespace {

constexpr const char* kMainFooter = R"(Examples:
  onnxsmith export model.pt2 model.onnx
  onnxsmith optimize model.onnx small.onnx
  onnxsmith verify model.onnx small.onnx
  onnxsmith quantize small.onnx int8.onnx --inputs samples.npz --max-error 0.02
  onnxsmith bench int8.onnx --against model.onnx
  onnxsmith run small.onnx --inputs in.npz --outputs out.npz

Exit status: 0 done, 1 results differ, 2 bad input or refused.
`onnxsmith COMMAND --help` tells more.)";

/// Prints footers as they are written, and not reflowed.
class Formatter : public CLI::Formatter {
 public:
  std::string make_footer(const CLI::App* /*app*/) const override { return {}; }
  std::string make_help(const CLI::App* app, std::string name,
                        CLI::AppFormatMode mode) const override {
    const std::string help = CLI::Formatter::make_help(app, std::move(name), mode);
    return std::string(trim(help)) + "\n\n" + app->get_footer() + "\n";
  }
};

template <typename T>
CLI::Option* add_target(CLI::App& app, const Argument& argument, T* target) {
  CLI::Option* added = app.add_option(argument.names, *target, argument.help);
  if constexpr (std::is_unsigned_v<T>) {
    added->check([](const std::string& text) {
      return text.starts_with('-') ? "it cannot be negative" : "";
    });
  }
  return added;
}

CLI::Option* add_target(CLI::App& app, const Argument& argument, bool* target) {
  return app.add_flag(argument.names, *target, argument.help);
}

CLI::Option* add_target(CLI::App& app, const Argument& argument, std::vector<std::string>* target) {
  const auto keep = [target](const CLI::results_t& words) {
    *target = words;
    return true;
  };
  return app.add_option(argument.names, keep, argument.help)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void add_command(CLI::App& root, const CommandSpec& spec) {
  CLI::App& app =
      *root.add_subcommand(spec.name, spec.summary)->footer(spec.examples)->allow_extras();
  for (const Argument& argument : spec.arguments) {
    std::visit([&](auto* target) { return add_target(app, argument, target); }, argument.target)
        ->required(argument.required)
        ->option_text(argument.form);
  }
  app.add_flag("--json", "Print the result as one JSON object");
  app.add_flag("-q,--quiet", "Print only warnings and errors");
}

[[noreturn]] void refuse_word(const CLI::App& command, const std::string& word) {
  if (!word.starts_with('-')) {
    fail("{} is one argument too many. See `onnxsmith {} --help`", quote(word), command.get_name());
  }
  std::vector<std::string> known;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
  }
  const std::string flag = word.substr(0, word.find('='));
  fail("{0} has no option {1}.{2} See `onnxsmith {0} --help`", command.get_name(), quote(flag),
       suggest(flag, known));
}

[[noreturn]] void refuse_command(CLI::App& root, const std::string& word) {
  std::vector<std::string> known;
  for (const CLI::App* command : root.get_subcommands({})) known.push_back(command->get_name());
  fail("there is no command {}.{} The commands are {}; see `onnxsmith --help`", quote(word),
       suggest(word, known), join(known, ", "));
}

/// The words in the reverse order that CLI11 takes.
std::vector<std::string> prepare(std::span<const char* const> arguments,
                                 std::span<const CommandSpec> commands) {
  std::vector<std::string> words(arguments.begin(), arguments.end());
  const auto name =
      std::ranges::find_if(words, [](const std::string& word) { return !word.starts_with('-'); });
  const auto command =
      name != words.end() ? std::ranges::find(commands, *name, &CommandSpec::name) : commands.end();
  if (command != commands.end()) {
    const std::vector<std::string> rest = join_lists({name + 1, words.end()}, command->arguments);
    words.erase(name + 1, words.end());
    words.insert(words.end(), rest.begin(), rest.end());
  }
  std::ranges::reverse(words);
  return words;
}

Command print_text(std::string text) {
  return [text = std::move(text)](const Printing& /*printing*/) {
    std::fputs(text.c_str(), stdout);
    return kDone;
  };
}

}  // namespace

Command parse_arguments(int count, const char* const* arguments, Printing& printing) {
  std::vector<CommandSpec> commands = {export_command(),  optimize_command(), quantize_command(),
                                       verify_command(),  run_command(),      bench_command(),
                                       inspect_command(), edit_command()};
  commands.push_back(completion_command(commands));
  std::vector<std::string> words =
      prepare(std::span(arguments, count).subspan(std::min(count, 1)), commands);
  printing.json = std::ranges::count(words, "--json") > 0;
  printing.quiet = std::ranges::count(words, "--quiet") + std::ranges::count(words, "-q") > 0;

  CLI::App root("Export PyTorch models to ONNX, optimize, verify and run them.", "onnxsmith");
  root.formatter(std::make_shared<Formatter>());
  root.get_formatter()->right_column_width(70);
  root.set_version_flag("--version", "onnxsmith " + std::string(version()),
                        "Print the version and exit");
  root.footer(kMainFooter)->allow_extras()->require_subcommand(0, 1);
  for (const CommandSpec& spec : commands) add_command(root, spec);
  root.add_flag("--json")->group("");
  root.add_flag("-q,--quiet")->group("");

  try {
    root.parse(words);
  } catch (const CLI::CallForHelp&) {
    return print_text(root.help());
  } catch (const CLI::CallForVersion& request) {
    return print_text(std::string(request.what()) + "\n");
  } catch (const CLI::ParseError& error) {
    const std::string command =
        root.get_subcommands().empty() ? "" : root.get_subcommands()[0]->get_name() + " ";
    fail("{}. See `onnxsmith {}--help`", printable(error.what()), command);
  }
  if (root.get_subcommands().empty()) {
    if (root.remaining().empty()) fail("give a command.\n\n{}", trim(root.help()));
    refuse_command(root, root.remaining()[0]);
  }
  for (const std::string& word : root.remaining(true)) {
    if (word != "--") refuse_word(*root.get_subcommands()[0], word);
  }

  return std::ranges::find(commands, root.get_subcommands()[0]->get_name(), &CommandSpec::name)
      ->run;
}

}  // namespace onnxsmith::cli
