// What the fuzz targets share. Each defines `try_input`, which may throw `Error` and nothing else.
#pragma once

#include <string>
#include <string_view>

#include "base/files.h"

namespace onnxsmith::fuzz {

void try_input(std::string_view input);

/// A copy of exactly that length, so that AddressSanitizer sees a read past its end.
Buffer to_buffer(std::string_view input);

/// A free path. The file of the call before is removed.
const std::string& scratch_path();

/// Writes `input` to `scratch_path()`.
const std::string& to_file(std::string_view input);

}  // namespace onnxsmith::fuzz
