// Arguments as the Python package passes them.
#pragma once

#include <string>

#include "bindings/module.h"

namespace onnxsmith::bindings {

/// Paths come as bytes, since a file's name need not be Unicode.
inline std::string to_path(const nb::bytes& path) { return {path.c_str(), path.size()}; }

template <typename T>
void read_field(const nb::dict& fields, const char* key, T& field) {
  field = nb::cast<T>(fields[key]);
}

}  // namespace onnxsmith::bindings
