#include "aten/pt2/archive.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace onnxsmith::aten::pt2 {
namespace {

constexpr int64_t kSchemaVersion = 8;

std::string way_out(bool is_newer) {
  return formatted("{}, or load it with torch.export.load and pass it to onnxsmith.export",
                   is_newer ? "Update onnxsmith" : "Export it again with a newer PyTorch");
}

io::ZipReader open_zip(const std::string& path) {
  const Buffer file = Buffer::map(path);
  if (!io::is_zip(file.bytes)) {
    fail("{} is not a .pt2 file. Make one with torch.export.export and torch.export.save",
         quote(path));
  }
  return {file, path};
}

}  // namespace

Archive::Archive(const std::string& path) : path_(path), zip_(open_zip(path)), root_(find_root()) {
  check_format();
  model_name_ = find_model();
}

Json Archive::model() const {
  Json model = parse("models/" + model_name_ + ".json");
  const int64_t version = integer(model.at("schema_version").at("major"));
  if (version != kSchemaVersion) {
    unsupported("{} has version {} of PyTorch's format, and onnxsmith reads version {}. {}",
                quote(path_), version, kSchemaVersion, way_out(version > kSchemaVersion));
  }
  return model;
}

Json Archive::table(std::string_view folder) const {
  const std::string name = formatted("data/{0}/{1}_{0}_config.json", folder, model_name_);
  if (zip_.contains(formatted("{}data/{}/{}.pt", root_, folder, model_name_))) {
    unsupported("{} holds pickled weights, as PyTorch wrote before 2.9. {}", quote(path_),
                way_out(false));
  }
  return std::move(parse(name).at("config"));
}

const Buffer& Archive::storage(std::string_view folder, std::string_view name) {
  const std::string file = formatted("data/{}/{}", folder, name);
  if (!storages_.contains(file)) storages_.emplace(file, entry(file));
  return storages_.at(file);
}

std::string Archive::find_root() const {
  const std::vector<std::string>& names = zip_.names();
  const auto find = [&](std::string_view end) {
    return std::ranges::find_if(names, [&](const std::string& at) { return at.ends_with(end); });
  };
  const auto marker = find("archive_format");
  if (marker == names.end() && find("serialized_exported_program.json") != names.end()) {
    unsupported("{} has the format of PyTorch before 2.8. {}", quote(path_), way_out(false));
  }
  if (marker == names.end()) {
    fail(
        "{} is {}, not an exported program. Make one with torch.export.export and "
        "torch.export.save, or pass the module to onnxsmith.export",
        quote(path_),
        find("constants.pkl") != names.end() ? "a TorchScript file"
        : find("data.pkl") != names.end()    ? "a file of torch.save"
                                             : "some other zip archive");
  }
  return marker->substr(0, marker->rfind('/') + 1);
}

void Archive::check_format() const {
  if (trim(entry_text("archive_version")) != "0") {
    unsupported("{} is a newer kind of archive than onnxsmith reads. {}", quote(path_),
                way_out(true));
  }
  if (zip_.contains(root_ + "byteorder") && trim(entry_text("byteorder")) != "little") {
    unsupported("{} was written on a big-endian machine. {}", quote(path_), way_out(true));
  }
}

std::string Archive::find_model() const {
  const std::string folder = root_ + "models/";
  constexpr std::string_view kExtension = ".json";
  std::vector<std::string> models;
  for (const std::string& name : zip_.names()) {
    if (!name.starts_with(folder) || !name.ends_with(kExtension)) continue;
    models.push_back(name.substr(folder.size(), name.size() - folder.size() - kExtension.size()));
  }
  if (models.size() != 1) {
    unsupported("{} holds {} exported programs. Save just one, with torch.export.save",
                quote(path_), models.size());
  }
  return models[0];
}

Buffer Archive::entry(const std::string& name) const {
  if (!zip_.contains(root_ + name)) damaged("it lacks {}", quote(name));
  return zip_.read(root_ + name);
}

std::string Archive::entry_text(const std::string& name) const {
  const Buffer content = entry(name);
  return {reinterpret_cast<const char*>(content.bytes.data()), content.bytes.size()};
}

Json Archive::parse(const std::string& name) const {
  Json json = Json::parse(entry_text(name), nullptr, /*allow_exceptions=*/false);
  if (json.is_discarded()) damaged("{} is not valid JSON", quote(name));
  return json;
}

}  // namespace onnxsmith::aten::pt2
