#include "opt/rule_case.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <fstream>
#include <string_view>

#include "base/error.h"
#include "ops/schema.h"
#include "support.h"

namespace onnxsmith::testing {
namespace {

constexpr int kDefaultOpset = 18;

struct GraphText {
  std::string header, signature, constants, body;
};

/// Takes `text` up to and with the first `last`.
std::string take_through(std::string_view& text, char last, size_t from = 0) {
  const size_t end = text.find(last, from);
  if (end == std::string_view::npos) fail("a graph lacks a '{}'", last);
  const std::string taken(text.substr(0, end + 1));
  text = trim(text.substr(end + 1));
  return taken;
}

GraphText split_graph(std::string_view text) {
  GraphText graph;
  text = trim(text);
  if (text.starts_with("<ir_version")) graph.header = take_through(text, '>');
  if (!text.starts_with('<') && !text.starts_with('{')) {
    // The outputs' types may nest parentheses, as in seq(float[N]).
    const size_t rest = text.find_first_of("<{", text.find("=>"));
    graph.signature = take_through(text, ')', text.rfind(')', rest));
  }
  if (text.starts_with('<')) {
    const std::string list = take_through(text, '>');
    graph.constants = list.substr(1, list.size() - 2);
  }
  graph.body = text;
  return graph;
}

void append_constants(std::string& list, const std::string& more) {
  if (!list.empty() && !more.empty()) list += ", ";
  list += more;
}

std::string declare_literal(std::string_view literal, const std::string& name) {
  if (!literal.starts_with('[')) {
    const bool is_real = literal.find_first_of(".e") != std::string_view::npos;
    return formatted("{} {} = {{{}}}", is_real ? "float" : "int64", name, literal);
  }
  const std::string_view elements = trim(literal.substr(1, literal.size() - 2));
  const size_t count = elements.empty() ? 0 : split(elements, ',').size();
  const bool is_real = elements.find('.') != std::string_view::npos;
  return formatted("{}[{}] {} = {{{}}}", is_real ? "float" : "int64", count, name, elements);
}

/// Moves the literals among the nodes' arguments into the list of constants.
void name_literals(GraphText& graph) {
  std::string body, open;
  char previous = ' ';
  for (std::string_view rest = graph.body; !rest.empty();) {
    const char c = rest.front();
    const bool at_argument = open.ends_with('(') && (previous == '(' || previous == ',');
    if (at_argument && (c == '[' || c == '-' || std::isdigit(c) != 0)) {
      const size_t length = c == '[' ? rest.find(']') + 1 : rest.find_first_of(",)");
      const std::string name = formatted("literal_{}", body.size());
      append_constants(graph.constants, declare_literal(rest.substr(0, length), name));
      body += name;
      rest.remove_prefix(std::min(length, rest.size()));
      previous = '_';
      continue;
    }
    if (c == '(' || c == '[' || c == '{') open.push_back(c);
    if ((c == ')' || c == ']' || c == '}') && !open.empty()) open.pop_back();
    if (std::isspace(c) == 0) previous = c;
    body += c;
    rest.remove_prefix(1);
  }
  graph.body = body;
}

std::string plain_text(GraphText graph) {
  name_literals(graph);
  const std::string constants = graph.constants.empty() ? "" : "<" + graph.constants + ">";
  return formatted("{}\n{}\n{}\n{}", graph.header, graph.signature, constants, graph.body);
}

/// Collects the lines of one case.
class CaseReader {
 public:
  explicit CaseReader(std::string place) { case_.place = std::move(place); }

  void read(std::string_view line) {
    if (!line.starts_with('#')) {
      (case_.after ? *case_.after : case_.before).append(line).push_back('\n');
      return;
    }
    const size_t colon = line.find(':');
    const std::string_view value = colon == std::string_view::npos ? "" : line.substr(colon + 1);
    read_directive(trim(line.substr(0, colon).substr(1)), trim(value));
  }

  RuleCase finish() {
    if (outcomes_ != 1) fail("{}: needs one of becomes, refuses and unchanged", case_.place);
    GraphText before = split_graph(case_.before);
    if (before.header.empty()) {
      const bool has_contrib = before.body.find("com.microsoft") != std::string::npos;
      before.header =
          formatted("<ir_version: {}, opset_import: [\"\" : {}{}]>", ops::lowest_ir_version(opset_),
                    opset_, has_contrib ? ", \"com.microsoft\" : 1" : "");
    }
    case_.before = plain_text(before);
    if (!case_.after) return case_;

    GraphText after = split_graph(*case_.after);
    if (after.header.empty()) after.header = before.header;
    if (after.signature.empty()) {
      after.signature = before.signature;
      append_constants(after.constants, before.constants);
    }
    case_.after = plain_text(after);
    return case_;
  }

 private:
  void read_directive(std::string_view key, std::string_view value) {
    constexpr std::array kKeys = {"becomes", "input", "opset",     "provider",  "refuses",
                                  "rule",    "sizes", "unchanged", "unrunnable"};
    // A comment has a capital letter or a space.
    const bool is_word = std::ranges::all_of(key, [](char c) { return c >= 'a' && c <= 'z'; });
    if (is_word && !key.empty() && std::ranges::find(kKeys, key) == kKeys.end()) {
      fail("{}: there is no directive {}", case_.place, quote(key));
    }
    if (key == "becomes" || key == "refuses" || key == "unchanged") ++outcomes_;
    if (key == "becomes") case_.after.emplace();
    if (key == "refuses") case_.refusal = value;
    if (key == "unrunnable") case_.runnable = false;
    if (key == "provider") case_.provider = value;
    if (key == "opset") opset_ = std::stoi(std::string(value));
    if (key == "rule") {
      for (const std::string_view name : split(value, ',')) case_.rules.emplace_back(trim(name));
    }
    if (key == "sizes") {
      Sizes& sizes = case_.sizes.emplace_back();
      for (const std::string_view entry : split(value, ',')) {
        const auto sides = split(entry, '=');
        sizes[std::string(trim(sides.at(0)))] = std::stoll(std::string(sides.at(1)));
      }
    }
    if (key == "input") {
      const auto sides = split(value, '=');
      auto& values = case_.inputs[std::string(trim(sides.at(0)))];
      for (const std::string_view number : split(sides.at(1), ',')) {
        values.push_back(std::stod(std::string(number)));
      }
    }
  }

  RuleCase case_;
  int opset_ = kDefaultOpset;
  int outcomes_ = 0;
};

}  // namespace

std::vector<RuleCase> read_rule_cases() {
  const std::filesystem::path folder = tests_folder() + "/rules";
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.path().extension() != ".onnxtxt") continue;
    files.push_back(entry.path().lexically_relative(folder));
  }
  std::sort(files.begin(), files.end());

  std::vector<RuleCase> cases;
  for (const std::string& file : files) {
    std::ifstream stream(folder / file);
    std::optional<CaseReader> reader;
    std::string line;
    for (int number = 1; std::getline(stream, line); ++number) {
      if (line.starts_with("# rule:")) {
        if (reader) cases.push_back(reader->finish());
        reader.emplace(formatted("{}:{}", file, number));
      }
      if (reader) reader->read(trim(line));
    }
    if (reader) cases.push_back(reader->finish());
  }
  return cases;
}

}  // namespace onnxsmith::testing
