// The only file that includes CLI11, which is slow to compile.
#include "cli/arguments.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <span>

#include "base/error.h"
#include "base/version.h"

namespace onnxsmith::cli {
namespace {

constexpr const char* kMainFooter = R"(Examples:
  onnxsmith export model.pt2 model.onnx
  onnxsmith optimize model.onnx small.onnx
  onnxsmith verify model.onnx small.onnx
  onnxsmith run small.onnx --inputs in.npz --outputs out.npz

Exit status: 0 done, 1 results differ, 2 bad input or refused.
`onnxsmith COMMAND --help` tells more.)";

constexpr const char* kExportFooter = R"(Examples:
  onnxsmith export model.pt2 model.onnx
  onnxsmith export model.pt2 model.onnx --opset 11

torch.export.save writes a .pt2 file. To export a module, call onnxsmith.export in Python.)";

constexpr const char* kOptimizeFooter = R"(Examples:
  onnxsmith optimize model.onnx small.onnx
  onnxsmith optimize model.onnx small.onnx --shape images:1,3,224,224
  onnxsmith optimize model.onnx small.onnx --inputs real.npz --require-verified
  onnxsmith optimize --list-rules)";

constexpr const char* kVerifyFooter = R"(Examples:
  onnxsmith verify model.onnx small.onnx --symbolic_dims batch=4,length=128
  onnxsmith verify model.onnx --inputs in.npz --expected device.npz
  onnxsmith verify model.onnx --provider cuda)";

constexpr const char* kRunFooter = R"(Examples:
  onnxsmith run model.onnx --inputs in.npz --outputs out.npz
  onnxsmith run model.onnx --symbolic_dims batch=1 --save-inputs in.npz)";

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

/// A flag that may be repeated, and takes one word each time.
void add_list(CLI::App& app, const std::string& names, std::vector<std::string>& values,
              const std::string& form, const std::string& help) {
  const auto keep = [&values](const CLI::results_t& words) {
    values = words;
    return true;
  };
  app.add_option(names, keep, help)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->option_text(form);
}

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& help,
                      const char* footer) {
  return *app.add_subcommand(name, help)->footer(footer)->allow_extras();
}

void add_printing_flags(CLI::App& app) {
  app.add_flag("--json", "Print the result as one JSON object");
  app.add_flag("-q,--quiet", "Print only warnings and errors");
}

void add_run_flags(CLI::App& app, CheckFlags& flags) {
  const CLI::Validator not_negative(
      [](const std::string& text) { return text.starts_with('-') ? "it cannot be negative" : ""; },
      "");
  app.add_option("--inputs", flags.inputs, "Values for the inputs, by name; the rest are generated")
      ->option_text("FILE.npz");
  add_list(app, "--symbolic_dims,--symbolic-dims", flags.symbolic_dims, "NAME=N,...",
           "Sizes at which to run dynamic axes");
  app.add_option("--seed", flags.seed, "For generated inputs (default: 0)")
      ->check(not_negative)
      ->option_text("N");
  app.add_option("--provider", flags.provider, "ONNX Runtime's provider (default: cpu)")
      ->option_text("NAME");
}

void add_check_flags(CLI::App& app, CheckFlags& flags) {
  add_run_flags(app, flags);
  app.add_option("--rtol", flags.rtol,
                 "Allowed error, as a share of an output's largest magnitude (float32: 1e-4)")
      ->option_text("X");
  app.add_option("--atol", flags.atol, "Allowed absolute error, on top of that")->option_text("X");
  app.add_flag("--require-verified", flags.require_verified,
               "Exit with status 1 if it cannot be verified");
}

void add_write_flags(CLI::App& app, WriteFlags& flags, const std::string& opset_help) {
  app.add_option("--opset", flags.opset, opset_help)->option_text("N");
  app.add_option("--target", flags.target, "Which operators the file may hold: onnx")
      ->option_text("T");
  app.add_flag("--fp16", flags.fp16)->group("");
  app.add_flag("--external-data", flags.external_data,
               "Write weights to OUT.onnx.data even below 2 GB");
  app.add_flag("--no-verify", flags.no_verify, "Do not run and compare");
}

CLI::App& add_export(CLI::App& root, ExportArguments& to) {
  CLI::App& app =
      add_command(root, "export", "Convert a program saved by torch.export to ONNX", kExportFooter);
  app.add_option("MODEL.pt2", to.input, "The program")->required()->option_text(" ");
  app.add_option("OUT.onnx", to.output, "Where to write the model")->required()->option_text(" ");
  add_write_flags(app, to.write, "The opset to write (default: 18)");
  app.add_flag("--no-optimize", to.no_optimize, "Write the graph as it is lowered");
  add_check_flags(app, to.check);
  return app;
}

CLI::App& add_optimize(CLI::App& root, OptimizeArguments& to) {
  CLI::App& app =
      add_command(root, "optimize", "Simplify a model, and verify the result", kOptimizeFooter);
  app.add_option("IN.onnx", to.input, "The model")->option_text(" ");
  app.add_option("OUT.onnx", to.output, "Where to write the result; may be IN.onnx")
      ->option_text(" ");
  add_list(app, "--shape", to.shapes, "INPUT:N,N,...",
           "Fix an input's dynamic axes first; AXIS=N fixes one axis");
  app.add_flag("--freeze-initializers", to.freeze_initializers,
               "Treat initializers that are also inputs as constants");
  add_list(app, "--skip", to.skip, "RULE,...", "Leave these rules out");
  app.add_flag("--explain", to.explain, "Say why near matches were refused");
  app.add_flag("--list-rules", to.list_rules, "List the rules and exit");
  add_write_flags(app, to.write, "Convert to this opset, exactly or not at all");
  add_check_flags(app, to.check);
  return app;
}

CLI::App& add_verify(CLI::App& root, VerifyArguments& to) {
  CLI::App& app = add_command(
      root, "verify", "Compare a model with another, with saved outputs, or across providers",
      kVerifyFooter);
  app.add_option("A.onnx", to.reference, "The reference")->required()->option_text(" ");
  app.add_option("B.onnx", to.other, "The model to compare with it")->option_text(" ");
  app.add_option("--expected", to.expected, "Outputs to compare with, such as a device's")
      ->option_text("OUT.npz");
  add_check_flags(app, to.check);
  return app;
}

CLI::App& add_run(CLI::App& root, RunArguments& to) {
  CLI::App& app = add_command(root, "run", "Run a model once in ONNX Runtime", kRunFooter);
  app.add_option("MODEL.onnx", to.model, "The model")->required()->option_text(" ");
  app.add_option("--outputs", to.outputs, "Where to save the outputs")->option_text("OUT.npz");
  app.add_option("--save-inputs", to.save_inputs, "Where to save the inputs")
      ->option_text("IN.npz");
  add_run_flags(app, to.check);
  return app;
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

/// The words in the reverse order that CLI11 takes. In "--shape a:1,3 b:2" the flag goes on to the
/// second word, which no path looks like.
std::vector<std::string> prepare(std::span<const char* const> arguments) {
  std::vector<std::string> words;
  for (const std::string_view word : arguments) {
    const std::string flag = words.size() >= 2 ? words[words.size() - 2] : "";
    const bool takes_sizes =
        flag == "--shape" || flag == "--symbolic_dims" || flag == "--symbolic-dims";
    if (takes_sizes && !word.starts_with('-') &&
        word.find_first_of(":=") != std::string_view::npos && !word.ends_with(".onnx") &&
        !word.ends_with(".pt2")) {
      words.push_back(flag);
    }
    words.emplace_back(word);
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

template <typename Arguments>
Command bind_command(int (*command)(const Arguments&, const Printing&), Arguments arguments) {
  return [command, arguments = std::move(arguments)](const Printing& printing) {
    return command(arguments, printing);
  };
}

}  // namespace

Command parse_arguments(int count, const char* const* arguments, Printing& printing) {
  std::vector<std::string> words = prepare(std::span(arguments, count).subspan(std::min(count, 1)));
  printing.json = std::ranges::count(words, "--json") > 0;
  printing.quiet = std::ranges::count(words, "--quiet") + std::ranges::count(words, "-q") > 0;

  CLI::App root("Export PyTorch models to ONNX, optimize, verify and run them.", "onnxsmith");
  root.formatter(std::make_shared<Formatter>());
  root.get_formatter()->right_column_width(70);
  root.set_version_flag("--version", "onnxsmith " + std::string(version()),
                        "Print the version and exit");
  root.footer(kMainFooter)->allow_extras()->require_subcommand(0, 1);
  ExportArguments for_export;
  OptimizeArguments for_optimize;
  VerifyArguments for_verify;
  RunArguments for_run;
  const CLI::App& export_app = add_export(root, for_export);
  const CLI::App& optimize_app = add_optimize(root, for_optimize);
  const CLI::App& verify_app = add_verify(root, for_verify);
  add_run(root, for_run);
  for (CLI::App* command : root.get_subcommands({})) add_printing_flags(*command);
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

  if (export_app.parsed()) return bind_command(export_command, std::move(for_export));
  if (optimize_app.parsed()) return bind_command(optimize_command, std::move(for_optimize));
  if (verify_app.parsed()) return bind_command(verify_command, std::move(for_verify));
  return bind_command(run_command, std::move(for_run));
}

}  // namespace onnxsmith::cli
