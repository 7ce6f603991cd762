// Between Python's arrays and a session's values. Plain NumPy arrays take a direct way; the Python
// module `_arrays` deals with the rest.
#pragma once

#include <vector>

#include "bindings/module.h"
#include "run/ports.h"

namespace onnxsmith::bindings {

/// Bytes that are not UTF-8 stay apart, as they do in a file's name.
nb::str to_text(std::string_view text);

/// The conversions of one call. It keeps the inputs' memory alive.
class Exchange {
 public:
  /// Outputs are torch tensors if asked for, or if an input is one.
  explicit Exchange(bool as_torch) : as_torch_(as_torch) {}

  run::Value take(nb::handle object, const run::Port& port);
  /// Without a copy, unless it shares an input's memory.
  nb::object give(run::Value value) const;

  /// The GPU of the first input that is on one.
  const run::Device& device() const { return device_; }

 private:
  run::Value borrow(const run::Array& array, nb::handle owner);
  run::Value take_numpy(nb::handle object);
  run::Value take_described(nb::handle description);
  nb::object give_numbers(run::Value value) const;

  bool as_torch_;
  run::Device device_;
  std::vector<std::pair<const void*, nb::object>> borrowed_;
};

}  // namespace onnxsmith::bindings
