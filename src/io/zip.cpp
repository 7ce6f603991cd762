#include "io/zip.h"

#include <miniz.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <map>
#include <utility>

#include "base/error.h"

namespace onnxsmith::io {
namespace {

constexpr uint64_t kLocalHeaderSize = 30;
constexpr uint64_t kNameLengthOffset = 26;
constexpr uint64_t kExtraLengthOffset = 28;
constexpr uint64_t kBestDeflateRatio = 1032;

/// Releases whatever miniz holds, for a reader or a writer.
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

struct Sink {
  OutputFile& file;
  /// Exceptions must not pass through miniz.
  std::exception_ptr failure;
};

size_t write_to_sink(void* opaque, mz_uint64 offset, const void* data, size_t size) {
  auto& sink = *static_cast<Sink*>(opaque);
  try {
    sink.file.write_at(offset, {static_cast<const std::byte*>(data), size});
    return size;
  } catch (...) {
    sink.failure = std::current_exception();
    return 0;
  }
}

size_t read_from_parts(void* opaque, mz_uint64 offset, void* out, size_t size) {
  size_t copied = 0;
  for (const Buffer& part : *static_cast<const std::vector<Buffer>*>(opaque)) {
    const uint64_t skipped = std::min<uint64_t>(offset, part.bytes.size());
    const size_t count = std::min<uint64_t>(size - copied, part.bytes.size() - skipped);
    std::copy_n(part.bytes.data() + skipped, count, static_cast<std::byte*>(out) + copied);
    offset -= skipped;
    copied += count;
  }
  return copied;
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

void write_zip(const std::string& path, std::span<const ZipEntry> entries, bool compress) {
  OutputFile file(path);
  Sink sink{.file = file};
  Archive archive;
  archive.m_pWrite = write_to_sink;
  archive.m_pIO_opaque = &sink;
  const auto check = [&](mz_bool succeeded) {
    if (sink.failure) std::rethrow_exception(sink.failure);
    if (!succeeded) fail("cannot write {}: {}", quote(path), archive.error());
  };

  check(mz_zip_writer_init_v2(&archive, 0, 0));
  for (const ZipEntry& entry : entries) {
    std::vector<Buffer> parts = entry.parts;
    uint64_t size = 0;
    for (const Buffer& part : parts) size += part.bytes.size();
    check(mz_zip_writer_add_read_buf_callback(
        &archive, entry.name.c_str(), read_from_parts, &parts, size, nullptr, nullptr, 0,
        compress ? MZ_DEFAULT_LEVEL : MZ_NO_COMPRESSION, nullptr, 0, nullptr, 0));
  }
  check(mz_zip_writer_finalize_archive(&archive));
  file.commit();
}

}  // namespace onnxsmith::io
