#pragma once

#include <string>
#include <vector>

#include "api/inspect.h"
#include "cli/printing.h"

namespace onnxsmith::cli {

inline void print_ports(const std::vector<api::Port>& inputs,
                        const std::vector<api::Port>& outputs) {
  constexpr int64_t kMostDefaultsListed = 8;
  std::vector<Row> rows;
  int64_t defaults = 0;
  for (const api::Port& port : inputs) {
    if (port.has_default && ++defaults > kMostDefaultsListed) continue;
    rows.push_back({"input", port.name, port.type + (port.has_default ? ", optional" : "")});
  }
  if (defaults > kMostDefaultsListed)
    rows.push_back(
        {"input", "...", grouped(defaults - kMostDefaultsListed) + " more optional ones"});
  for (const api::Port& port : outputs) rows.push_back({"output", port.name, port.type});
  print_table(rows, "lll");
}

}  // namespace onnxsmith::cli
