// What we ask of ONNX's own library, on serialized ModelProtos.
#pragma once

#include <string>
#include <string_view>

namespace onnxsmith::io {

int newest_known_opset();

std::string text_to_proto(std::string_view text);
std::string proto_to_text(const std::string& proto);
/// Throws what the checker or strict shape inference finds.
void check_proto(const std::string& proto);

}  // namespace onnxsmith::io
