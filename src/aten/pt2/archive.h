#pragma once

#include <map>
#include <string>
#include <string_view>

#include "aten/pt2/json.h"
#include "io/zip.h"

namespace onnxsmith::aten::pt2 {

/// The entries of a .pt2 file that holds one exported program.
class Archive {
 public:
  /// Throws, saying what the file is instead, if it is no such archive.
  explicit Archive(const std::string& path);

  /// The program, in the one version of the schema that we read.
  Json model() const;
  /// Where each tensor lies, by its name. `folder` is "weights" or "constants".
  Json table(std::string_view folder) const;
  /// The same bytes on every call, also where reading inflates them, so that tied weights stay
  /// tied.
  const Buffer& storage(std::string_view folder, std::string_view name);

 private:
  std::string find_root() const;
  void check_format() const;
  std::string find_model() const;
  Buffer entry(const std::string& name) const;
  std::string entry_text(const std::string& name) const;
  Json parse(const std::string& name) const;

  std::string path_;
  io::ZipReader zip_;
  std::string root_, model_name_;
  std::map<std::string, Buffer> storages_;
};

}  // namespace onnxsmith::aten::pt2
