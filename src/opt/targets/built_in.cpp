#include "opt/targets/table.h"

namespace onnxsmith::opt::targets {

std::span<const TableText> built_in_tables() {
  static constexpr TableText kTables[] = {
#include <built_in_tables.inc>
  };
  return kTables;
}

}  // namespace onnxsmith::opt::targets
