#include "cli/completion.h"

#include <cstdio>

#include "base/error.h"

namespace onnxsmith::cli {
namespace {

constexpr const char* kExamples = R"text(Examples:
  eval "$(onnxsmith completion bash)"    # in ~/.bashrc
  eval "$(onnxsmith completion zsh)"     # in ~/.zshrc, after compinit
  onnxsmith completion fish > ~/.config/fish/completions/onnxsmith.fish)text";

std::vector<std::string> flags_of(const CommandSpec& command) {
  std::vector<std::string> flags = {"--help", "--json", "--quiet"};
  for (const Argument& argument : command.arguments) {
    for (const std::string_view name : split(argument.names, ',')) {
      if (name.starts_with("--")) flags.emplace_back(name);
    }
  }
  return flags;
}

/// Where it offers nothing, the shell completes file names.
std::string bash_script(const std::vector<CommandSpec>& commands) {
  std::string names;
  std::string cases;
  for (const CommandSpec& command : commands) {
    names += command.name + " ";
    cases += formatted("      {}) choices='{}' ;;\n", command.name, join(flags_of(command), " "));
  }
  return formatted(R"bash(_onnxsmith() {{
  local typed=${{COMP_WORDS[COMP_CWORD]}} choices=
  if [ "$COMP_CWORD" = 1 ]; then
    choices='{}--help --version'
  elif [[ $typed == -* ]]; then
    case ${{COMP_WORDS[1]}} in
{}    esac
  fi
  COMPREPLY=($(compgen -W "$choices" -- "$typed"))
}}
complete -o default -F _onnxsmith onnxsmith
)bash",
                   names, cases);
}

std::string fish_script(const std::vector<CommandSpec>& commands) {
  std::string script;
  for (const CommandSpec& command : commands) {
    script += formatted("complete -c onnxsmith -n __fish_use_subcommand -f -a {}\n", command.name);
    script += formatted("complete -c onnxsmith -n '__fish_seen_subcommand_from {}'", command.name);
    for (const std::string& flag : flags_of(command)) script += " -l " + flag.substr(2);
    script += '\n';
  }
  return script;
}

std::string script_for(const std::string& shell, const std::vector<CommandSpec>& commands) {
  if (shell == "bash") return bash_script(commands);
  if (shell == "zsh") return "autoload -U bashcompinit && bashcompinit\n" + bash_script(commands);
  if (shell == "fish") return fish_script(commands);
  fail("there is no completion for {}: choose bash, zsh or fish", quote(shell));
}

}  // namespace

CommandSpec completion_command(std::vector<CommandSpec> commands) {
  const auto shell = std::make_shared<std::string>();
  CommandSpec spec{.name = "completion",
                   .summary = "Print a script that completes commands and flags in a shell",
                   .examples = kExamples,
                   .arguments = {word("SHELL", shell.get(), "bash, zsh or fish")}};
  commands.push_back(spec);
  spec.run = [shell, commands = std::move(commands)](const Printing& /*printing*/) {
    std::fputs(script_for(*shell, commands).c_str(), stdout);
    return kDone;
  };
  return spec;
}

}  // namespace onnxsmith::cli
