#include "api/sizes_text.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <optional>

#include "base/error.h"

namespace onnxsmith::api {
namespace {

constexpr std::string_view kSeparators = ",; \t\r\n";
constexpr std::string_view kAssigners = ":=";
constexpr size_t kNone = std::string_view::npos;

std::string_view strip(std::string_view text, std::string_view letters) {
  text.remove_prefix(std::min(text.find_first_not_of(letters), text.size()));
  return text.substr(0, text.find_last_not_of(letters) + 1);
}

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != kNone; at += to.size())
    text.replace(at, from.size(), to);
}

/// Without the quotes and braces of a pasted dictionary, and with x for the multiplication sign.
std::string plain(std::string_view text) {
  std::string result = without_typography(text);
  std::erase_if(result,
                [](char letter) { return std::string_view("'\"{}").find(letter) != kNone; });
  replace_all(result, "\u00D7", "x");
  replace_all(result, "torch.Size", "");
  return result;
}

/// "x[1,3]" -> "x:[1,3]", unless that is the start of a name such as "x[0]:1,3".
std::string with_assigners(std::string text) {
  for (size_t open = 0; (open = text.find('[', open + 1)) != kNone;) {
    const size_t before = text.find_last_not_of(' ', open - 1);
    const size_t close = text.find(']', open);
    const size_t after = close == kNone ? kNone : text.find_first_not_of(' ', close + 1);
    if (before == kNone || std::string_view(":=,;[(").find(text[before]) != kNone) continue;
    const bool ends_item =
        after == kNone || after > close + 1 || text[after] == ',' || text[after] == ';';
    if (ends_item && (after == kNone || kAssigners.find(text[after]) == kNone))
      text.insert(open++, ":");
  }
  return text;
}

std::vector<std::string_view> words(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> found;
  while (!(text = strip(text, separators)).empty()) {
    found.push_back(text.substr(0, text.find_first_of(separators)));
    text.remove_prefix(found.back().size());
  }
  return found;
}

std::optional<int64_t> parse_integer(std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

/// The place of the ':' or '=' that ends the name at the start of `text`.
size_t end_of_name(std::string_view text, std::span<const std::string> names) {
  size_t end = text.find_first_of(kAssigners);
  for (const std::string& name : names) {
    if (end == kNone || name.size() <= end || !text.starts_with(name)) continue;
    const size_t next = text.find_first_not_of(' ', name.size());
    if (next != kNone && kAssigners.find(text[next]) != kNone) end = next;
  }
  return end;
}

AskedSize parse_size(std::string_view word) {
  constexpr std::array<std::string_view, 4> kAny = {"?", "*", "_", "None"};
  if (std::ranges::count(kAny, word) > 0) return {};
  if (const auto size = parse_integer(word); size && *size >= -1) return *size;
  if (std::isalpha(static_cast<unsigned char>(word[0])) == 0 && word[0] != '_') {
    fail("{} is no size. Give a whole number, the name of an axis, or ? to leave it as it is",
         quote(word));
  }
  return std::string(word);
}

}  // namespace

std::string without_typography(std::string_view text) {
  std::string result(text);
  for (const std::string_view space : {"\u00A0", "\u2009", "\u202F"})
    replace_all(result, space, " ");
  for (const std::string_view mark : {"\u2018", "\u2019", "\u201C", "\u201D"})
    replace_all(result, mark, "'");
  replace_all(result, "\u2212", "-");
  return result;
}

std::vector<AskedShape> split_shapes(std::string_view text, std::span<const std::string> names) {
  const std::string whole = with_assigners(plain(text));
  std::vector<AskedShape> shapes;
  for (std::string_view rest = whole; !(rest = strip(rest, kSeparators)).empty();) {
    const size_t assigner = end_of_name(rest, names);
    if (assigner == kNone) return {{.sizes = std::string(rest)}};
    const std::string_view name = trim(rest.substr(0, assigner));
    rest.remove_prefix(assigner + 1);
    size_t end = rest.find_first_of(kAssigners);
    if (end != kNone) {
      end = rest.find_last_of(kSeparators, rest.substr(0, end).find_last_not_of(' '));
      // Such as "input:0:1,3", where the model has no "input:0".
      if (end == kNone) {
        const std::string typed =
            formatted("{}:{}", name, rest.substr(0, rest.find_first_of(kAssigners)));
        fail("the model has no input {}.{}", quote(typed), suggest(typed, names));
      }
    }
    shapes.push_back({std::string(name), std::string(strip(rest.substr(0, end), kSeparators))});
    rest.remove_prefix(std::min(end, rest.size()));
  }
  return shapes;
}

std::vector<AskedSize> parse_sizes(std::string_view text, size_t rank) {
  std::vector<std::string_view> parts = words(text, "[](), \t");
  std::erase(parts, "x");
  if (parts.size() == 1 && rank != 1) parts = words(parts[0], parts[0].size() > 1 ? "xX*" : "xX");
  std::vector<AskedSize> sizes;
  for (const std::string_view part : parts) sizes.push_back(parse_size(part));
  return sizes;
}

std::map<std::string, int64_t> parse_symbolic_dims(std::span<const std::string> texts) {
  std::map<std::string, int64_t> sizes;
  for (const std::string& text : texts) {
    for (const auto& [name, size_text] : split_shapes(text, {})) {
      const auto size = parse_integer(size_text);
      if (name.empty() || !size || *size < 0) {
        fail("cannot read the sizes {}. Write them as batch=1,length=5", quote(text));
      }
      if (sizes.emplace(name, *size).first->second != *size)
        fail("{} is given two sizes", quote(name));
    }
  }
  return sizes;
}

}  // namespace onnxsmith::api
