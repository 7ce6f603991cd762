#include "aten/lowerings/nn/common.h"

#include <algorithm>

#include "base/error.h"
#include "emit/layout.h"

namespace onnxsmith::aten {

Value* input_of(const Call& call) { return call.tensor(call.has("self") ? "self" : "input"); }

bool is_named(const Call& call, std::string_view part) {
  return call.target().find(part) != std::string_view::npos;
}

int64_t spatial_rank(const Call& call) {
  if (is_named(call, "1d")) return 1;
  return is_named(call, "2d") ? 2 : 3;
}

Shape sizes_per_axis(const Call& call, std::string_view name, size_t count) {
  Shape sizes = call.has(name) ? call.sizes(name) : Shape{};
  if (sizes.size() == 1) return Shape(count, sizes[0]);
  if (!sizes.empty() && sizes.size() != count) {
    fail("argument {} has {} entries for {} axes", quote(name), sizes.size(), count);
  }
  return sizes;
}

Ints per_axis(const Call& call, std::string_view name, const Ints& otherwise, int64_t least) {
  constexpr int64_t kMost = int64_t{1} << 30;
  const auto given = sym::constants(sizes_per_axis(call, name, otherwise.size()));
  if (!given) {
    unsupported("argument {} is only known at run time, and ONNX needs constants here",
                quote(name));
  }
  const Ints& values = given->empty() ? otherwise : *given;
  if (std::any_of(values.begin(), values.end(),
                  [&](int64_t value) { return value < least || value > kMost; })) {
    fail("argument {} is out of range: {}", quote(name), to_string(values));
  }
  return values;
}

Batch::Batch(Builder& b, Value* x, int64_t spatial)
    : b_(b), added_(x->rank() == spatial + 1), input_(added_ ? unsqueeze(b, x, {0}) : x) {
  require_rank(x, spatial + 1, spatial + 2);
}

Value* Batch::restore(Value* result) const { return added_ ? squeeze(b_, result, {0}) : result; }

}  // namespace onnxsmith::aten
