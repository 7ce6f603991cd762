#include "io/onnx.h"

#include "input.h"
#include "ops/infer.h"

void onnxsmith::fuzz::try_input(std::string_view input) {
  const auto model = io::parse_model(to_buffer(input));
  ops::infer(*model);
  io::serialize_model(*model);
}
