// The names that every rule uses.
#pragma once

#include <vector>

#include "rewrite/rule.h"

namespace onnxsmith::opt {

using emit::Builder;
using ir::Node;
using ir::Op;
using ir::Shape;
using ir::Value;
using ir::Values;
using rewrite::Exactness;
using rewrite::no_match;
using rewrite::Outcome;
using rewrite::refuse;
using rewrite::replace;
using sym::Expr;

using Rules = std::vector<rewrite::Rule>;

}  // namespace onnxsmith::opt
