#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace onnxsmith {

using Bytes = std::span<const std::byte>;

/// Read-only bytes with shared ownership: a mapped file, a string, or memory that others hold.
struct Buffer {
  Bytes bytes;
  std::shared_ptr<const void> owner;
  /// The pages come from a file, so they may be dropped once they are read.
  bool mapped = false;

  /// Throws, naming the path and the cause, if it is no readable regular file.
  static Buffer map(const std::string& path);
  static Buffer own(std::string content);

  /// Throws if the range lies outside.
  Buffer part(uint64_t offset, uint64_t length) const;
  /// Lets the system drop mapped pages. They stay readable.
  void release() const;
};

/// A file that appears at its path whole or not at all: it is written beside it, then renamed.
class OutputFile {
 public:
  /// Throws at once if the path cannot be written.
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  /// Removes what was written, unless it was committed.
  ~OutputFile();

  /// Sets room aside, which makes writing faster and finds a full disk early. The file grows to
  /// `size` if it is shorter.
  void reserve(uint64_t size);
  /// Several threads may write at once.
  void write_at(uint64_t offset, Bytes bytes);
  /// `sync` waits for the disk first, for when the file replaces its own source.
  void commit(bool sync = false);

  const std::string& path() const { return path_; }
  const std::string& temporary_path() const { return temporary_path_; }

 private:
  std::string path_;
  std::string temporary_path_;
  int descriptor_ = -1;
};

/// Throws as `OutputFile` would, so that long work fails before it starts.
void check_writable(const std::string& path);

}  // namespace onnxsmith
