#include "api/source.h"

#include "io/onnx.h"

namespace onnxsmith::api {

Loaded load(const Source& source) {
  if (source.bytes) return {io::parse_model(*source.bytes), source.bytes->bytes.size()};
  Loaded loaded;
  loaded.model = io::read_model(source.path, loaded.bytes);
  return loaded;
}

}  // namespace onnxsmith::api
