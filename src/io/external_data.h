#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/files.h"

namespace onnxsmith::io {

/// The data files that lie beside a model. Each is mapped once.
class DataFolder {
 public:
  /// For a model that came as bytes: without a folder, all external data is refused.
  explicit DataFolder(std::optional<std::string> folder) : folder_(std::move(folder)) {}
  static DataFolder of_model(const std::string& path);

  /// Throws if the file is missing, or outside the folder.
  const Buffer& open(std::string_view location);
  /// Of the files that were opened.
  uint64_t total_bytes() const;

 private:
  std::string resolve(std::string_view location) const;

  std::optional<std::string> folder_;
  /// Where the model's file really lies, which differs if it is a symbolic link.
  std::string real_folder_;
  std::unordered_map<std::string, Buffer> files_;
};

}  // namespace onnxsmith::io
