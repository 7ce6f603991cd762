// Copies and conversions. Devices and memory formats mean nothing in ONNX.
#include "aten/lowerings/layout/common.h"

namespace onnxsmith::aten::layout {
namespace {

Datum lower_same(Builder& /*b*/, const Call& call) { return call.tensor("self"); }

Datum lower_convert(Builder& b, const Call& call) {
  if (const std::string layout = call.text("layout", "strided"); layout != "strided") {
    unsupported("ONNX cannot compute with the layout {}", quote(layout));
  }
  const Array x = input(b, call);
  const Value* other = call.optional_tensor("other");
  const DType dtype = other != nullptr ? other->dtype() : call.dtype("dtype", x.dtype());
  return x.to(dtype);
}

Datum lower_copy(Builder& b, const Call& call) {
  const Array x = input(b, call);
  return broadcast_for_assignment(input_like(x, call, call.has("src") ? "src" : "other"),
                                  x.shape());
}

}  // namespace

void register_copies(Registry& registry) {
  registry.add({"aten.clone", "aten.contiguous", "aten._lazy_clone", "aten.cpu", "aten.pin_memory"},
               lower_same);
  registry.add({"aten.to", "aten._to_copy", "aten.type_as", "aten.to_dense"}, lower_convert);
  registry.add("aten.copy", lower_copy);
  // Of real tensors.
  registry.add(
      {"aten.real", "aten.conj", "aten._conj", "aten.conj_physical", "aten._conj_physical"},
      lower_same);
}

}  // namespace onnxsmith::aten::layout
