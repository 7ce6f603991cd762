#pragma once

#include <stdexcept>
#include <string>

#include "base/text.h"

namespace onnxsmith {

/// Bad input or a failed operation. The message names the cause and a way out.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The input is valid, but has no exact form in the ONNX that was asked for.
class Unsupported : public Error {
 public:
  using Error::Error;
};

/// A result differs from its source.
class Mismatch : public Error {
 public:
  using Error::Error;
};

/// The user asked to stop. Not an `Error`, so that nothing which recovers from those swallows it.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> pattern, Args&&... arguments) {
  throw Error(format_packed(pattern.get(), fmt::make_format_args(arguments...)));
}

template <typename... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> pattern, Args&&... arguments) {
  throw Unsupported(format_packed(pattern.get(), fmt::make_format_args(arguments...)));
}

}  // namespace onnxsmith
