#include "api/source.h"

#include "io/onnx.h"
#include "ops/forms.h"

namespace onnxsmith::api {

Loaded load(const Source& source) {
  Loaded loaded;
  if (source.bytes) {
    loaded = {io::parse_model(*source.bytes), source.bytes->bytes.size()};
  } else {
    loaded.model = io::read_model(source.path, loaded.bytes);
  }
  ops::check_arity(*loaded.model);
  return loaded;
}

}  // namespace onnxsmith::api
