#include "io/external_data.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"

namespace onnxsmith::io {
namespace {

namespace fs = std::filesystem;

/// Without symbolic links; empty if there is no such file.
fs::path real(const fs::path& path) {
  std::error_code ignored;
  return fs::canonical(path.empty() ? "." : path, ignored);
}

bool lies_within(const fs::path& file, const fs::path& folder) {
  return !folder.empty() &&
         std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
             folder.end();
}

/// Hugging Face's cache fills `snapshots/<revision>/` with links into the `blobs/` beside it.
bool is_cached_blob(const fs::path& file, fs::path folder) {
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    if (folder.filename() == "snapshots" && lies_within(file, folder.parent_path() / "blobs")) {
      return true;
    }
  }
  return false;
}

}  // namespace

DataFolder DataFolder::of_model(const std::string& path) {
  DataFolder folder(fs::path(path).parent_path().string());
  folder.real_folder_ = real(path).parent_path();
  return folder;
}

std::string DataFolder::resolve(std::string_view location) const {
  if (!folder_) {
    fail("its data is in the file {}, but the model came as bytes. Pass the model's path instead",
         quote(location));
  }
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.empty() || location.find('\0') != std::string_view::npos) {
    fail("its data is external, but {} names no file", quote(location));
  }
  if (relative.has_root_path() || *relative.begin() == "..") {
    fail("its data file {} is outside the model's folder, and so is not read", quote(location));
  }
  fs::path file = real(*folder_ / relative);
  if (file.empty() && !real_folder_.empty()) file = real(real_folder_ / relative);
  if (file.empty()) {
    fail("its data file {} is missing. Put it beside the model", quote(location));
  }
  const fs::path folder = real(*folder_);
  if (!lies_within(file, folder) && !lies_within(file, real_folder_) &&
      !is_cached_blob(file, folder)) {
    fail("its data file {} links to outside the model's folder. Copy it beside the model",
         quote(location));
  }
  return file;
}

const Buffer& DataFolder::open(std::string_view location) {
  const auto found = files_.find(std::string(location));
  if (found != files_.end()) return found->second;
  return files_.emplace(location, Buffer::map(resolve(location))).first->second;
}

uint64_t DataFolder::total_bytes() const {
  uint64_t total = 0;
  for (const auto& [location, file] : files_) total += file.bytes.size();
  return total;
}

}  // namespace onnxsmith::io
