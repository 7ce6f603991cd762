#include "aten/pt2/reader.h"
#include "input.h"
#include "io/zip.h"

namespace onnxsmith::fuzz {
namespace {

/// Almost any change of length breaks a zip archive, so the input may also list the entries, each
/// as a name, a line feed, the content and this mark.
constexpr std::string_view kEndOfEntry = "\xff\xfe\xfd";

const std::string& to_archive(std::string_view input) {
  std::vector<io::ZipEntry> entries;
  for (size_t end = 0; (end = input.find(kEndOfEntry)) != std::string_view::npos;) {
    const std::string_view entry = input.substr(0, end);
    const size_t line = entry.find('\n');
    entries.push_back({std::string(entry.substr(0, line)), {to_buffer(entry.substr(line + 1))}});
    input.remove_prefix(end + kEndOfEntry.size());
  }
  const std::string& path = scratch_path();
  io::write_zip(path, entries);
  return path;
}

}  // namespace

void try_input(std::string_view input) {
  aten::pt2::read_program(input.starts_with("PK") ? to_file(input) : to_archive(input),
                          [](const aten::Instruction&) { return true; });
}

}  // namespace onnxsmith::fuzz
