#include "api/source.h"

#include <filesystem>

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

bool is_same_file(const std::string& a, const std::string& b) {
  std::error_code missing;
  return std::filesystem::equivalent(a, b, missing);
}

}  // namespace onnxsmith::api
