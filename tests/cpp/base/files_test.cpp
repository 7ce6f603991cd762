#include "base/files.h"

#include <doctest/doctest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "support.h"

namespace onnxsmith {
namespace {

Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

std::string content(const std::string& path) {
  const Buffer file = Buffer::map(path);
  return {reinterpret_cast<const char*>(file.bytes.data()), file.bytes.size()};
}

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

TEST_CASE("a file appears whole or not at all") {
  const testing::TemporaryFolder folder;
  const std::string path = folder / "model";
  OutputFile file(path);
  file.reserve(3);
  file.write_at(2, bytes_of("cd"));
  file.write_at(0, bytes_of("ab"));
  CHECK(!exists(path));
  file.commit(true);
  CHECK(content(path) == "abcd");

  std::string temporary;
  {
    OutputFile abandoned(path);
    abandoned.write_at(0, bytes_of("xy"));
    temporary = abandoned.temporary_path();
  }
  CHECK(!exists(temporary));
  CHECK(content(path) == "abcd");
}

TEST_CASE("a replaced file keeps its permissions, and its old mapping its bytes") {
  const testing::TemporaryFolder folder;
  const std::string path = folder / "model";
  OutputFile first(path);
  first.write_at(0, bytes_of("old"));
  first.commit();
  ::chmod(path.c_str(), 0600);
  const Buffer old = Buffer::map(path);
  OutputFile second(path);
  second.write_at(0, bytes_of("new"));
  second.commit();

  struct stat status{};
  ::stat(path.c_str(), &status);
  CHECK((status.st_mode & 0777) == 0600);
  CHECK(content(path) == "new");
  CHECK(old.bytes[0] == std::byte{'o'});
  CHECK(!exists(second.temporary_path()));
}

TEST_CASE("a path that cannot be used names its cause") {
  const testing::TemporaryFolder folder;
  ::mkfifo((folder / "pipe").c_str(), 0600);
  CHECK_THROWS_WITH(check_writable(folder / "none/model"),
                    doctest::Contains("folder does not exist"));
  CHECK_THROWS_WITH(check_writable(folder.path()), doctest::Contains("is a folder"));
  CHECK_THROWS_WITH(check_writable(folder / "pipe"), doctest::Contains("not a regular file"));
  CHECK_THROWS_WITH(Buffer::map(folder / "pipe"), doctest::Contains("not a regular file"));
  CHECK_THROWS_WITH(Buffer::map(folder / "none"), doctest::Contains("No such file"));
  CHECK_THROWS_AS(Buffer::own("abc").part(2, UINT64_MAX), Error);
}

TEST_CASE("a threaded loop visits each index once and passes exceptions on") {
  std::vector<int> visits(1000);
  parallel_for(10, [&](size_t outer, size_t) {
    parallel_for(100, [&](size_t inner, size_t) { ++visits[outer * 100 + inner]; });
  });
  CHECK(std::count(visits.begin(), visits.end(), 1) == 1000);
  const auto fail_once = [](size_t index, size_t) {
    if (index == 70) fail("seventy");
  };
  CHECK_THROWS_WITH(parallel_for(100, fail_once), "seventy");
}

TEST_CASE("progress stops when the user asks") {
  Progress progress("Working", 2);
  progress.advance();
  set_interrupt_check([] { return true; });
  CHECK_THROWS_AS(progress.advance(), Interrupted);
  set_interrupt_check(nullptr);
}

}  // namespace
}  // namespace onnxsmith
