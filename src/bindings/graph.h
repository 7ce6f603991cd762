#pragma once

#include <vector>

#include "bindings/module.h"
#include "rewrite/rule.h"

namespace onnxsmith::bindings {

/// From a list of rules that are written in Python.
std::vector<rewrite::Rule> to_rules(nb::handle rules);

}  // namespace onnxsmith::bindings
