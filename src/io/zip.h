// Zip archives, as .npz and .pt2 files are.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace onnxsmith::io {

/// Whether the bytes start as a zip archive does.
bool is_zip(Bytes bytes);

class ZipReader {
 public:
  /// Throws if it is no zip archive. Messages call it `label`.
  ZipReader(Buffer archive, std::string label);
  ZipReader(ZipReader&&) noexcept;
  ZipReader& operator=(ZipReader&&) noexcept;
  ~ZipReader();

  /// Of the files, in the archive's order.
  const std::vector<std::string>& names() const;
  bool contains(std::string_view name) const;
  /// A view of the archive, which outlives the reader, or else an inflated copy. Only the copy has
  /// its checksum tested. Throws if the entry is absent or damaged.
  Buffer read(std::string_view name) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct ZipEntry {
  std::string name;
  /// The content is these, one after the other.
  std::vector<Buffer> parts;
};

/// Compresses nothing. The file appears whole or not at all. The same entries always give the same
/// bytes.
void write_zip(const std::string& path, std::span<const ZipEntry> entries);

}  // namespace onnxsmith::io
