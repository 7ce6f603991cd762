#include "input.h"

#include <unistd.h>

#include <vector>

#include "base/error.h"

namespace onnxsmith::fuzz {

Buffer to_buffer(std::string_view input) {
  const Bytes bytes = std::as_bytes(std::span(input));
  const auto copy = std::make_shared<const std::vector<std::byte>>(bytes.begin(), bytes.end());
  return {.bytes = *copy, .owner = copy};
}

const std::string& scratch_path() {
  static const std::string path = formatted("scratch-{}", ::getpid());
  // Renaming over a file waits for the disk.
  ::unlink(path.c_str());
  return path;
}

const std::string& to_file(std::string_view input) {
  const std::string& file_path = scratch_path();
  OutputFile file(file_path);
  file.write_at(0, std::as_bytes(std::span(input)));
  file.commit();
  return file_path;
}

}  // namespace onnxsmith::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    onnxsmith::fuzz::try_input({data, size});
  } catch (const onnxsmith::Error&) {
    return 0;
  }
  return 0;
}
