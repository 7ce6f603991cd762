#include "api/source.h"

#include "io/onnx.h"

namespace onnxsmith::api {

Loaded load(const Source& source) {
  if (source.bytes) return {io::parse_model(*source.bytes), source.bytes->bytes.size()};
  return {io::read_model(source.path), Buffer::map(source.path).bytes.size()};
}

}  // namespace onnxsmith::api
