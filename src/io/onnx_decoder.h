#pragma once

#include <memory>

#include "io/external_data.h"
#include "ir/model.h"

namespace onnxsmith::io {

/// Reads a serialized ModelProto. Throws `wire::Malformed` if the bytes are none.
std::unique_ptr<ir::Model> decode_model(const Buffer& file, DataFolder& folder);

}  // namespace onnxsmith::io
