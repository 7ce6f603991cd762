// Results go to stdout, and warnings and errors to stderr.
#pragma once

#include <functional>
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

/// "11,689,512"
std::string grouped(int64_t number);

/// "verified (largest error 2.1e-07)" or "not verified"
std::string verdict(const api::Result& result);

/// Prints the warnings, and then `json()` or calls `print_text`, as the flags ask.
void report(const api::Result& result, const Printing& printing,
            const std::function<std::string()>& json, const std::function<void()>& print_text);

}  // namespace onnxsmith::cli
