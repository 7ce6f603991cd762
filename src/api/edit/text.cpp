#include <algorithm>
#include <charconv>
#include <cmath>

#include "api/edit.h"
#include "api/edit/names.h"
#include "api/sizes_text.h"
#include "base/error.h"

namespace onnxsmith::api {
namespace {

std::optional<double> parse_number(std::string_view word) {
  if (word.starts_with('+')) word.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(number)
                                                                  : std::nullopt;
}

std::optional<double> parse_fraction(std::string_view word) {
  const size_t slash = word.find('/');
  if (slash == std::string_view::npos) return parse_number(word);
  const auto above = parse_number(word.substr(0, slash));
  const auto below = parse_number(word.substr(slash + 1));
  return above && below ? std::optional(*above / *below) : std::nullopt;
}

}  // namespace

std::vector<std::pair<std::string, std::string>> parse_renames(const std::string& text) {
  std::vector<std::pair<std::string, std::string>> renames;
  std::string plain = without_typography(text);
  if (plain.find('=') == std::string::npos) {
    for (size_t at = 0; (at = plain.find("->")) != std::string::npos;) plain.replace(at, 2, "=");
  }
  for (std::string_view rest = trim(plain); !rest.empty() || renames.empty();) {
    const size_t sign = rest.find('=');
    const std::string_view from = trim(rest.substr(0, sign));
    rest = sign == std::string_view::npos ? "" : trim(rest.substr(sign + 1));
    // The next pair starts after the last comma before its sign, or else after the last space.
    const std::string_view ahead = trim(rest.substr(0, rest.find('=')));
    size_t end = rest.size();
    if (rest.find('=') != std::string_view::npos)
      end = ahead.find_last_of(ahead.find(',') != std::string_view::npos ? "," : " \t\n");
    std::string_view to = end == std::string_view::npos ? "" : trim(rest.substr(0, end));
    if (to.ends_with(',')) to = trim(to.substr(0, to.size() - 1));
    if (from.empty() || to.empty())
      fail("cannot read the renaming {}. Write it as old=new", quote(text));
    renames.emplace_back(editing::unquoted(from), editing::unquoted(to));
    rest = trim(rest.substr(std::min(end + 1, rest.size())));
  }
  return renames;
}

std::vector<double> parse_numbers(const std::string& text, const std::string& label) {
  std::string spaced = without_typography(text);
  std::ranges::replace_if(
      spaced,
      [](char letter) {
        return std::string_view(",;[]()\t\r\n").find(letter) != std::string_view::npos;
      },
      ' ');
  for (const std::string_view loose : {" /", "/ "}) {
    for (size_t at = 0; (at = spaced.find(loose)) != std::string::npos;) spaced.replace(at, 2, "/");
  }
  std::vector<double> numbers;
  for (const std::string_view word : split(spaced, ' ')) {
    if (word.empty()) continue;
    const std::optional<double> number = parse_fraction(word);
    if (!number || !std::isfinite(*number))
      fail("{} in the {} is no number. Write it as 0.485,0.456,0.406 or 1/255", quote(word), label);
    numbers.push_back(*number);
  }
  if (numbers.empty()) fail("the {} is empty", label);
  return numbers;
}

double parse_scale(const std::string& text) {
  const std::vector<double> numbers = parse_numbers(text, "scale");
  if (numbers.size() != 1)
    fail("the scale {} must be one number, such as 0.5 or 1/255", quote(text));
  return numbers[0];
}

}  // namespace onnxsmith::api
