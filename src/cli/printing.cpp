#include "cli/printing.h"

#include <algorithm>
#include <cstdio>

#include "api/counts.h"
#include "base/text.h"

namespace onnxsmith::cli {
namespace {

bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

size_t width(std::string_view text) { return std::ranges::count_if(text, starts_character); }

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

void print_counts(Row heading, const std::map<std::string, int64_t>& counts) {
  if (counts.empty()) return;
  std::vector<Row> rows = {Row(), std::move(heading)};
  for (const auto& [name, count] : api::most_frequent_first(counts))
    rows.push_back({name, grouped(count)});
  print_table(rows, "lr");
}

void print_findings(const std::map<std::string, std::vector<std::string>>& nodes,
                    std::string_view indent) {
  constexpr size_t kMostListed = 3;
  for (const auto& [finding, places] : nodes) {
    print_line(formatted("{}{}", indent, finding));
    for (size_t i = 0; i < std::min(places.size(), kMostListed); ++i) {
      if (!places[i].empty()) print_line(formatted("{}  at {}", indent, places[i]));
    }
    if (places.size() > kMostListed)
      print_line(formatted("{}  and {} more", indent, places.size() - kMostListed));
  }
}

std::string cut_short(const std::string& text, size_t most) {
  if (text.size() <= most) return text;
  while (most > 0 && !starts_character(text[most])) --most;
  return text.substr(0, most) + "...";
}

std::string grouped(int64_t number) {
  std::string digits = std::to_string(number);
  for (auto at = std::ssize(digits) - 3; at > (number < 0 ? 1 : 0); at -= 3)
    digits.insert(at, 1, ',');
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
