#include "api/report.h"

#include "base/error.h"

namespace onnxsmith::api {

Report begin_report(std::string title, const Result& result) {
  return {.title = std::move(title), .warnings = result.warnings};
}
void check_report_path(const std::string& /*path*/) {}
void write_report(const std::string& /*path*/, const Report& /*report*/) {
  unsupported("reports are not supported");
}

}  // namespace onnxsmith::api
