#include "cli/lists.h"

#include <algorithm>

#include "base/text.h"

namespace onnxsmith::cli {
namespace {

constexpr std::string_view kDigits = "0123456789";

bool holds_only(std::string_view word, std::string_view letters) {
  return word.find_first_not_of(letters) == std::string_view::npos;
}

/// "-1" and "-.5" are values.
bool is_flag(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && word[1] != '.' &&
         !holds_only(word.substr(1, 1), kDigits);
}

bool is_word(const Argument& argument) { return !argument.names.starts_with('-'); }

const Argument* find_flag(std::string_view typed, const Arguments& arguments) {
  const auto found = std::ranges::find_if(arguments, [&](const Argument& argument) {
    return std::ranges::count(split(argument.names, ','), typed.substr(0, typed.find('='))) > 0;
  });
  return found != arguments.end() ? &*found : nullptr;
}

/// `awaited` is what the word would be otherwise, if the command takes one more.
bool continues(std::string_view list, std::string_view word, const Argument* awaited) {
  if (is_flag(word) || word.ends_with(".onnx") || word.ends_with(".pt2")) return false;
  if (awaited == nullptr || word.starts_with(',')) return true;
  if (!list.empty() && holds_only(list.substr(list.size() - 1), ",:=")) return true;
  const bool awaits_path = awaited->names.find('.') != std::string::npos;
  if (holds_only(word, kDigits)) return awaits_path;
  return word.find_first_of(":=") != std::string_view::npos || holds_only(word, "0123456789.,-]");
}

}  // namespace

std::vector<std::string> join_lists(std::span<const std::string> words,
                                    const Arguments& arguments) {
  std::vector<std::string> joined;
  auto awaited = std::ranges::find_if(arguments, is_word);
  for (auto next = words.begin(); next != words.end();) {
    const std::string& word = joined.emplace_back(*next++);
    if (word == "--") {
      joined.insert(joined.end(), next, words.end());
      break;
    }
    if (!is_flag(word)) {
      if (awaited != arguments.end()) awaited = std::find_if(awaited + 1, arguments.end(), is_word);
      continue;
    }
    const Argument* flag = find_flag(word, arguments);
    if (flag == nullptr || flag->form.empty()) continue;
    if (word.find('=') == std::string::npos && next != words.end()) joined.push_back(*next++);
    if (flag->form.find(',') == std::string::npos) continue;
    while (next != words.end() &&
           continues(joined.back(), *next, awaited != arguments.end() ? &*awaited : nullptr))
      joined.back() += " " + *next++;
  }
  return joined;
}

}  // namespace onnxsmith::cli
