#include "io/libonnx.h"

#include <onnx/checker.h>
#include <onnx/defs/parser.h>
#include <onnx/defs/printer.h>

#include "base/error.h"

namespace onnxsmith::io {
namespace {

onnx::ModelProto parse(const std::string& proto) {
  onnx::ModelProto model;
  if (!model.ParseFromString(proto)) fail("protobuf cannot parse the model");
  return model;
}

}  // namespace

int newest_known_opset() {
  return onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
}

std::string text_to_proto(std::string_view text) {
  // The parser's calls to strtod rely on a terminator.
  const std::string terminated(text);
  onnx::ModelProto model;
  std::string problem;
  try {
    const auto status = onnx::OnnxParser::Parse(model, terminated);
    if (status.IsOK()) return model.SerializeAsString();
    problem = status.ErrorMessage();
  } catch (const std::exception& error) {
    problem = error.what();
  }
  fail("the text is not in ONNX's syntax: {}", printable(problem, true));
}

std::string proto_to_text(const std::string& proto) { return onnx::ProtoToString(parse(proto)); }

void check_proto(const std::string& proto) {
  const onnx::ModelProto model = parse(proto);
  try {
    onnx::checker::check_model(model, /*full_check=*/true);
  } catch (const std::exception& error) {
    fail("ONNX's checker rejects the model: {}", printable(trim(error.what()), true));
  }
}

}  // namespace onnxsmith::io
