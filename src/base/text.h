#pragma once

#include <fmt/base.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace onnxsmith {

// fmt's formatter is compiled once, behind this function, and not in every file.
std::string format_packed(fmt::string_view pattern, fmt::format_args arguments);

template <typename... Args>
std::string formatted(fmt::format_string<Args...> pattern, Args&&... arguments) {
  return format_packed(pattern.get(), fmt::make_format_args(arguments...));
}

std::string join(std::span<const std::string> parts, std::string_view separator);

/// "[2, 3]"
std::string to_string(std::span<const int64_t> numbers);

/// "44.6 MB"
std::string human_bytes(uint64_t bytes);

/// Escapes control characters and invalid UTF-8, so that text from a model cannot drive a terminal.
/// Line feeds stay only if asked for.
std::string printable(std::string_view text, bool keep_line_feeds = false);

/// `'name'`, printable and of bounded length: how messages quote text from a model or a user.
std::string quote(std::string_view text);

/// " Did you mean 'a' or 'b'?" with the nearest of `known`, or nothing when none is near.
std::string suggest(std::string_view unknown, std::span<const std::string> known);

std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);

}  // namespace onnxsmith
