#include "bindings/graph.h"

namespace onnxsmith::bindings {

void bind_graph(nb::module_& /*module*/) {}

std::vector<rewrite::Rule> to_rules(nb::handle /*rules*/) { return {}; }

}  // namespace onnxsmith::bindings
