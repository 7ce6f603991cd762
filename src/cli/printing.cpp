#include "cli/printing.h"

#include <algorithm>
#include <cstdio>

#include "base/text.h"

namespace onnxsmith::cli {
namespace {

size_t width(std::string_view text) {
  return std::ranges::count_if(text, [](char letter) { return (letter & 0xC0) != 0x80; });
}

}  // namespace

void print_line(std::string_view line) { std::puts(printable(line).c_str()); }

void print_message(std::string_view kind, std::string_view message) {
  std::fflush(stdout);
  std::fputs(formatted("{}: {}\n", kind, printable(message, true)).c_str(), stderr);
}

void print_table(const std::vector<Row>& rows, std::string_view alignments) {
  std::vector<size_t> widths(alignments.size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      widths.at(i) = std::max(widths.at(i), width(printable(row[i])));
  }
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      const std::string padding(widths[i] - width(cell), ' ');
      line += (alignments[i] == 'r' ? padding + cell : cell + padding) + "  ";
    }
    print_line(line.erase(line.find_last_not_of(' ') + 1));
  }
}

std::string grouped(int64_t number) {
  std::string digits = std::to_string(number);
  for (auto at = std::ssize(digits) - 3; at > (number < 0 ? 1 : 0); at -= 3) digits.insert(at, ",");
  return digits;
}

std::string verdict(const api::Result& result) {
  if (result.verified != true) return "not verified";
  return formatted("verified (largest error {:.2g})", result.max_error.value_or(0));
}

void report(const api::Result& result, const Printing& printing,
            const std::function<std::string()>& json, const std::function<void()>& print_text) {
  for (const std::string& warning : result.warnings) print_message("warning", warning);
  if (printing.json) {
    std::puts(json().c_str());
  } else if (!printing.quiet) {
    if (const auto& half = result.float16) {
      print_line(formatted("float16: {} nodes converted, {} kept in float32, {} casts",
                           half->converted, half->kept.size(), half->casts));
    }
    print_text();
  }
}

}  // namespace onnxsmith::cli
