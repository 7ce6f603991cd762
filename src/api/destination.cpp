#include "api/destination.h"

#include "base/error.h"
#include "io/onnx.h"

namespace onnxsmith::api {

void check_destination(const std::optional<std::string>& path, std::optional<bool> external_data) {
  if (path) {
    check_writable(*path);
  } else if (external_data == true) {
    fail("external data needs a path to write the model to");
  }
}

uint64_t store(ir::Model& model, const Source& source, const std::optional<std::string>& path,
               std::optional<bool> external_data, std::string& serialized) {
  if (!path) {
    serialized = io::serialize_model(model);
    return serialized.size();
  }
  const io::WriteOptions options{.external_data = external_data,
                                 .replaces_source = is_same_file(source.path, *path)};
  return io::write_model(model, *path, options).bytes;
}

}  // namespace onnxsmith::api
