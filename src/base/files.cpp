#include "base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace onnxsmith {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

[[noreturn]] void cannot_read(const std::string& path, const std::string& cause) {
  fail("cannot read '{}': {}", printable(path), cause);
}

[[noreturn]] void cannot_write(const std::string& path, const std::string& cause) {
  fail("cannot write '{}': {}", printable(path), cause);
}

struct Descriptor {
  explicit Descriptor(int number) : number(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number >= 0) ::close(number);
  }

  int number;
};

/// A name in the folder of `path`. Its length does not depend on that of the file's own name.
std::string name_beside(const std::string& path) {
  static std::atomic<unsigned> counter = 0;
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  return formatted("{}onnxsmith-{}-{}.tmp", folder, ::getpid(), counter++);
}

}  // namespace

Buffer Buffer::map(const std::string& path) {
  if (path.find('\0') != std::string::npos) cannot_read(path, "the path holds a null character");
  // Without O_NONBLOCK, opening a named pipe waits for a writer.
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.number < 0 || ::fstat(file.number, &status) != 0) cannot_read(path, last_error());
  if (S_ISDIR(status.st_mode)) cannot_read(path, "it is a folder, not a file");
  if (!S_ISREG(status.st_mode)) cannot_read(path, "it is not a regular file");

  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (start == MAP_FAILED) cannot_read(path, last_error());
  return {.bytes = {static_cast<const std::byte*>(start), size},
          .owner = std::shared_ptr<void>(start, [size](void* pages) { ::munmap(pages, size); }),
          .mapped = true};
}

Buffer Buffer::own(std::string content) {
  const auto owner = std::make_shared<const std::string>(std::move(content));
  return {.bytes = std::as_bytes(std::span(*owner)), .owner = owner};
}

Buffer Buffer::part(uint64_t offset, uint64_t length) const {
  if (offset > bytes.size() || length > bytes.size() - offset) {
    fail("{} bytes at offset {} lie outside the {} that exist: the data is cut short or damaged",
         length, offset, bytes.size());
  }
  return {.bytes = bytes.subspan(offset, length), .owner = owner, .mapped = mapped};
}

void Buffer::release() const {
  // Below this, the system call and the faults of the neighbours cost more than the pages.
  constexpr size_t kWorthReleasing = 64 << 10;
  if (!mapped || bytes.size() < kWorthReleasing) return;
  static const auto page = static_cast<uintptr_t>(::sysconf(_SC_PAGESIZE));
  const size_t lead = reinterpret_cast<uintptr_t>(bytes.data()) % page;
  ::madvise(const_cast<std::byte*>(bytes.data()) - lead, bytes.size() + lead, MADV_DONTNEED);
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  if (path_.empty()) fail("the output path is empty");
  if (path_.find('\0') != std::string::npos) cannot_write(path_, "the path holds a null character");
  struct stat old{};
  const bool exists = ::stat(path_.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) cannot_write(path_, last_error());
  if (exists && S_ISDIR(old.st_mode)) cannot_write(path_, "it is a folder; name a file in it");
  if (exists && !S_ISREG(old.st_mode)) cannot_write(path_, "it is not a regular file");
  if (exists && ::access(path_.c_str(), W_OK) != 0) cannot_write(path_, last_error());

  do {
    temporary_path_ = name_beside(path_);
    descriptor_ = ::open(temporary_path_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor_ < 0 && errno == EEXIST);
  if (descriptor_ < 0) {
    cannot_write(path_, errno == ENOENT ? "its folder does not exist" : last_error());
  }
  if (exists) ::fchmod(descriptor_, old.st_mode & 0777);
}

OutputFile::~OutputFile() {
  if (descriptor_ < 0) return;
  ::close(descriptor_);
  ::unlink(temporary_path_.c_str());
}

void OutputFile::reserve([[maybe_unused]] uint64_t size) {
#ifdef __linux__
  if (size == 0) return;
  const int status = ::fallocate(descriptor_, 0, 0, static_cast<off_t>(size));
  // Other errors only mean that the file system cannot do this.
  if (status != 0 && (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)) {
    cannot_write(path_, formatted("{} ({} are needed)", last_error(), human_bytes(size)));
  }
#endif
}

void OutputFile::write_at(uint64_t offset, Bytes bytes) {
  constexpr size_t kLongestWrite = 1 << 30;
  while (!bytes.empty()) {
    const ssize_t written =
        ::pwrite(descriptor_, bytes.data(), std::min(bytes.size(), kLongestWrite),
                 static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) cannot_write(path_, last_error());
    bytes = bytes.subspan(written);
    offset += written;
  }
}

void OutputFile::commit(bool sync) {
  if (sync && ::fsync(descriptor_) != 0) cannot_write(path_, last_error());
  // Network file systems report a failed write only on closing.
  if (::close(std::exchange(descriptor_, -1)) == 0 &&
      std::rename(temporary_path_.c_str(), path_.c_str()) == 0) {
    return;
  }
  const std::string cause = last_error();
  ::unlink(temporary_path_.c_str());
  cannot_write(path_, cause);
}

void check_writable(const std::string& path) { const OutputFile trial(path); }

}  // namespace onnxsmith
