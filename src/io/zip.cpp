#include "io/zip.h"

#include <miniz.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/memory.h"

namespace onnxsmith::io {
namespace {

constexpr uint64_t kLocalHeaderSize = 30;
constexpr uint64_t kNameLengthOffset = 26;
constexpr uint64_t kExtraLengthOffset = 28;
constexpr uint64_t kBestDeflateRatio = 1032;
constexpr uint64_t kZip64Version = 45;
constexpr uint64_t kZip64Field = 1;

/// Releases whatever miniz holds.
struct Archive : mz_zip_archive {
  Archive() : mz_zip_archive{} {}
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  ~Archive() { mz_zip_end(this); }

  const char* error() { return mz_zip_get_error_string(mz_zip_get_last_error(this)); }
};

bool starts_with(Bytes bytes, std::string_view magic) {
  return bytes.size() >= magic.size() && std::memcmp(bytes.data(), magic.data(), magic.size()) == 0;
}

uint64_t read_uint16(Bytes bytes, uint64_t offset) {
  return std::to_integer<uint64_t>(bytes[offset]) | std::to_integer<uint64_t>(bytes[offset + 1])
                                                        << 8U;
}

/// The fields of a record, little-endian.
class Record {
 public:
  explicit Record(std::string_view start = {}) : bytes_(start) {}

  /// A number that does not fit becomes all ones, which refers the reader to the ZIP64 record.
  Record& number(unsigned size, uint64_t value) {
    value = std::min(value, UINT64_MAX >> (64 - 8 * size));
    for (unsigned i = 0; i < size; ++i) bytes_ += static_cast<char>(value >> (8 * i));
    return *this;
  }
  Record& text(std::string_view text) {
    bytes_ += text;
    return *this;
  }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

/// The two headers of a stored entry. Sizes and offsets are always in ZIP64's extra field.
struct Headers {
  std::string local, central;
};

Headers headers_of(const ZipEntry& entry, uint64_t offset) {
  constexpr uint64_t kUtf8Name = 1U << 11U;
  constexpr uint64_t kEarliestDate = 0x21;  // 1 January 1980
  uint64_t size = 0;
  mz_ulong checksum = MZ_CRC32_INIT;
  for (const Buffer& part : entry.parts) {
    // For a null pointer, `mz_crc32` starts anew.
    if (part.bytes.empty()) continue;
    checksum = mz_crc32(checksum, reinterpret_cast<const unsigned char*>(part.bytes.data()),
                        part.bytes.size());
    size += part.bytes.size();
  }
  Record shared;
  shared.number(2, kZip64Version).number(2, kUtf8Name);
  shared.number(2, 0).number(2, 0).number(2, kEarliestDate);  // method, time, date
  shared.number(4, checksum).number(4, UINT32_MAX).number(4, UINT32_MAX);
  shared.number(2, entry.name.size());

  Record local("PK\3\4");
  local.text(shared.bytes()).number(2, 20).text(entry.name);
  local.number(2, kZip64Field).number(2, 16).number(8, size).number(8, size);

  Record central("PK\1\2");
  central.number(2, kZip64Version).text(shared.bytes()).number(2, 28);
  central.number(2, 0).number(2, 0).number(2, 0).number(4, 0);  // comment, disk, attributes
  central.number(4, UINT32_MAX).text(entry.name);
  central.number(2, kZip64Field).number(2, 24).number(8, size).number(8, size).number(8, offset);
  return {local.bytes(), central.bytes()};
}

/// What follows a central directory of `count` entries and `size` bytes.
std::string end_of_directory(uint64_t count, uint64_t offset, uint64_t size) {
  Record end;
  // NumPy knows an empty archive only by the last record.
  if (count > 0) {
    end.text("PK\6\6").number(8, 44).number(2, kZip64Version).number(2, kZip64Version);
    end.number(4, 0).number(4, 0);  // disks
    end.number(8, count).number(8, count).number(8, size).number(8, offset);
    end.text("PK\6\7").number(4, 0).number(8, offset + size).number(4, 1);
  }
  end.text("PK\5\6").number(2, 0).number(2, 0);  // disks
  end.number(2, count).number(2, count).number(4, size).number(4, offset).number(2, 0);
  return end.bytes();
}

}  // namespace

bool is_zip(Bytes bytes) { return starts_with(bytes, "PK\3\4") || starts_with(bytes, "PK\5\6"); }

struct ZipReader::State {
  Buffer file;
  std::string label;
  Archive archive;
  std::vector<std::string> names;
  std::map<std::string, mz_uint, std::less<>> indices;

  [[noreturn]] void damaged(std::string_view entry, std::string_view cause) const {
    fail("cannot read {} in {}: {}", quote(entry), quote(label), cause);
  }

  Buffer view(std::string_view entry, const mz_zip_archive_file_stat& stat) const {
    const uint64_t size = file.bytes.size();
    if (stat.m_local_header_ofs > size || size - stat.m_local_header_ofs < kLocalHeaderSize) {
      damaged(entry, "it lies outside the file");
    }
    const Bytes header = file.bytes.subspan(stat.m_local_header_ofs);
    if (!starts_with(header, "PK\3\4")) damaged(entry, "its header is damaged");
    const uint64_t start = stat.m_local_header_ofs + kLocalHeaderSize +
                           read_uint16(header, kNameLengthOffset) +
                           read_uint16(header, kExtraLengthOffset);
    if (start > size || stat.m_uncomp_size > size - start) damaged(entry, "it is cut short");
    return file.part(start, stat.m_uncomp_size);
  }

  Buffer inflate(std::string_view entry, const mz_zip_archive_file_stat& stat) {
    if (stat.m_comp_size > file.bytes.size() ||
        stat.m_uncomp_size / kBestDeflateRatio > stat.m_comp_size) {
      damaged(entry, "its size is impossible");
    }
    // Linux grants more memory than it has, and kills the process that then fills it.
    if (const uint64_t left = available_memory(); stat.m_uncomp_size > left - left / 4) {
      fail(
          "cannot read {} in {}: it unpacks to {}, which is too much for the {} of memory that "
          "is left. An archive without compression is read in place",
          quote(entry), quote(label), human_bytes(stat.m_uncomp_size), human_bytes(left));
    }
    std::string content(stat.m_uncomp_size, '\0');
    if (!mz_zip_reader_extract_to_mem(&archive, stat.m_file_index, content.data(), content.size(),
                                      0)) {
      damaged(entry, archive.error());
    }
    return Buffer::own(std::move(content));
  }
};

ZipReader::ZipReader(Buffer archive, std::string label) : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.file = std::move(archive);
  state.label = std::move(label);
  if (!mz_zip_reader_init_mem(&state.archive, state.file.bytes.data(), state.file.bytes.size(),
                              MZ_ZIP_FLAG_DO_NOT_SORT_CENTRAL_DIRECTORY)) {
    fail(
        "{} is {}", quote(state.label),
        is_zip(state.file.bytes) ? "a zip archive that is damaged or cut short" : "no zip archive");
  }
  for (mz_uint i = 0; i < mz_zip_reader_get_num_files(&state.archive); ++i) {
    if (mz_zip_reader_is_file_a_directory(&state.archive, i)) continue;
    std::string name(std::max(1U, mz_zip_reader_get_filename(&state.archive, i, nullptr, 0)), '\0');
    mz_zip_reader_get_filename(&state.archive, i, name.data(), static_cast<mz_uint>(name.size()));
    name.pop_back();
    // Of two entries with one name the later counts, as in Python's zipfile.
    if (state.indices.insert_or_assign(name, i).second) state.names.push_back(std::move(name));
  }
}

ZipReader::ZipReader(ZipReader&&) noexcept = default;
ZipReader& ZipReader::operator=(ZipReader&&) noexcept = default;
ZipReader::~ZipReader() = default;

const std::vector<std::string>& ZipReader::names() const { return state_->names; }

bool ZipReader::contains(std::string_view name) const { return state_->indices.contains(name); }

Buffer ZipReader::read(std::string_view name) const {
  const auto found = state_->indices.find(name);
  if (found == state_->indices.end()) fail("{} has no entry {}", quote(state_->label), quote(name));
  mz_zip_archive_file_stat stat;
  if (!mz_zip_reader_file_stat(&state_->archive, found->second, &stat)) {
    state_->damaged(name, state_->archive.error());
  }
  if (!stat.m_is_supported) state_->damaged(name, "it is encrypted, or not compressed by deflate");
  return stat.m_method == 0 ? state_->view(name, stat) : state_->inflate(name, stat);
}

// miniz's writer refuses a name that starts with a slash, as the names of tensors often do.
void write_zip(const std::string& path, std::span<const ZipEntry> entries) {
  OutputFile file(path);
  uint64_t offset = 0;
  const auto append = [&](Bytes bytes) {
    file.write_at(offset, bytes);
    offset += bytes.size();
  };
  std::string directory;
  for (const ZipEntry& entry : entries) {
    if (entry.name.size() > UINT16_MAX) {
      fail("cannot write {}: the name {} is too long", quote(path), quote(entry.name));
    }
    const Headers headers = headers_of(entry, offset);
    directory += headers.central;
    append(std::as_bytes(std::span(headers.local)));
    for (const Buffer& part : entry.parts) append(part.bytes);
  }
  directory += end_of_directory(entries.size(), offset, directory.size());
  append(std::as_bytes(std::span(directory)));
  file.commit();
}

}  // namespace onnxsmith::io
