// Results go to stdout, and warnings and errors to stderr.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "api/result.h"
#include "cli/command.h"

namespace onnxsmith::cli {

/// These escape whatever could drive a terminal.
void print_line(std::string_view line);
void print_message(std::string_view kind, std::string_view message);

using Row = std::vector<std::string>;
/// `alignments` has a letter for each column: 'l' or 'r'.
void print_table(const std::vector<Row>& rows, std::string_view alignments);

/// After an empty line, the most frequent first. Prints nothing if there are none.
void print_counts(Row heading, const std::map<std::string, int64_t>& counts);

/// Each finding, and under it the first few nodes that it concerns.
void print_findings(const std::map<std::string, std::vector<std::string>>& nodes,
                    std::string_view indent);

/// The whole characters in the first `most` bytes, and "..." if there are more.
std::string cut_short(const std::string& text, size_t most);

/// "11,689,512"
std::string grouped(int64_t number);

/// "verified (largest error 2.1e-07)" or "not verified"
std::string verdict(const api::Result& result);

/// Prints the warnings, and then `json()` or calls `print_text`, as the flags ask.
void report(const api::Result& result, const Printing& printing,
            const std::function<std::string()>& json, const std::function<void()>& print_text);

}  // namespace onnxsmith::cli
