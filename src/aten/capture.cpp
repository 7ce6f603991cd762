#include "aten/capture.h"

#include <vector>

#include "base/error.h"

namespace onnxsmith::aten {
namespace {

constexpr std::string_view kFrame = "File \"";
constexpr std::string_view kLine = "\", line ";

bool is_pytorch(std::string_view path) {
  return path.starts_with("torch/") || path.starts_with("<eval_with_key>") ||
         path.find("-packages/torch/") != path.npos;
}

}  // namespace

std::string target_name(std::string_view qualified) {
  constexpr std::string_view kOperators = "torch.ops.";
  if (qualified.starts_with(kOperators)) qualified.remove_prefix(kOperators.size());
  if (qualified.starts_with("_operator.")) qualified.remove_prefix(1);
  return std::string(qualified);
}

std::string user_source_line(std::string_view traceback) {
  const std::vector<std::string_view> lines = split(traceback, '\n');
  for (size_t i = lines.size(); i-- > 0;) {
    const std::string_view frame = trim(lines[i]);
    const size_t path_end = frame.rfind(kLine);
    if (!frame.starts_with(kFrame) || path_end == frame.npos || path_end < kFrame.size()) continue;
    const std::string_view path = frame.substr(kFrame.size(), path_end - kFrame.size());
    if (is_pytorch(path)) continue;

    const std::string_view rest = frame.substr(path_end + kLine.size());
    const std::string_view code = i + 1 < lines.size() ? trim(lines[i + 1]) : "";
    std::string source = formatted("{}:{}", path, rest.substr(0, rest.find(',')));
    if (!code.empty() && !code.starts_with(kFrame)) source += formatted(": {}", code);
    return source;
  }
  return {};
}

sym::Range size_range(sym::Range captured) {
  return {.min = captured.min <= 2 ? 0 : captured.min, .max = captured.max};
}

sym::Expr captured_size(std::string_view formula, const SymbolTable& symbols) {
  SymbolTable extended = symbols;
  try {
    const sym::Expr size = parse_sympy(formula, extended);
    return extended.size() == symbols.size() ? size : sym::Expr::unknown();
  } catch (const Error&) {
    return sym::Expr::unknown();
  }
}

}  // namespace onnxsmith::aten
