#include "run/runtime.h"

#include <dlfcn.h>
#include <glob.h>

#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "run/session.h"

namespace onnxsmith::run {
namespace {

namespace fs = std::filesystem;

/// The oldest that has every function that we call. The header's own may be newer.
constexpr uint32_t kApiVersion = 24;
static_assert(ORT_API_VERSION >= kApiVersion);

constexpr const char* kLibraryVariable = "ONNXSMITH_ORT_LIBRARY";

std::mutex preference_mutex;
std::string preferred_library;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// Appends the libraries of the onnxruntime packages in `root`/`pattern`.
void add_packages(const fs::path& root, std::string_view pattern, std::vector<std::string>& found) {
  if (root.empty()) return;
  std::string escaped;
  for (const char letter : root.string()) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  const std::string whole = formatted("{}/{}/onnxruntime/capi/libonnxruntime.*", escaped, pattern);
  glob_t matches{};
  if (glob(whole.c_str(), 0, nullptr, &matches) == 0) {
    found.insert(found.end(), matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  }
  globfree(&matches);
}

std::vector<std::string> candidates() {
  std::vector<std::string> found;
  if (const std::scoped_lock lock(preference_mutex); !preferred_library.empty()) {
    found.push_back(preferred_library);
  }
  // In a wheel, this code is in <site-packages>/onnxsmith/lib.
  if (Dl_info self{}; dladdr(&preferred_library, &self) != 0 && self.dli_fname != nullptr) {
    add_packages(fs::path(self.dli_fname).parent_path(), "../..", found);
  }
  std::error_code ignored;
  const fs::path own_prefix =
      fs::read_symlink("/proc/self/exe", ignored).parent_path().parent_path();
  const std::string home = variable("HOME");
  for (const fs::path& prefix :
       {own_prefix, fs::path(variable("VIRTUAL_ENV")), fs::path(variable("CONDA_PREFIX")),
        fs::path(home.empty() ? "" : home + "/.local"), fs::path("/usr/local"), fs::path("/usr")}) {
    add_packages(prefix, "lib*/python3*/*-packages", found);
  }
  found.insert(found.end(), {"libonnxruntime.so.1", "libonnxruntime.so"});
  return found;
}

/// Null, with the cause in `problem`, if the library is of no use.
const OrtApi* try_library(const std::string& path, std::string& problem) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) {
    problem = printable(dlerror());
    return nullptr;
  }
  const auto get_base = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"));
  if (get_base == nullptr) {
    problem = quote(path) + " is not ONNX Runtime";
    return nullptr;
  }
  const OrtApi* api = get_base()->GetApi(kApiVersion);
  if (api == nullptr)
    problem = formatted("{} has version {}", quote(path), get_base()->GetVersionString());
  return api;
}

const OrtApi* find_library() {
  std::string problem;
  if (const std::string chosen = variable(kLibraryVariable); !chosen.empty()) {
    if (const OrtApi* api = try_library(chosen, problem)) return api;
    fail("{} must name the library of ONNX Runtime 1.{} or later: {}", kLibraryVariable,
         kApiVersion, problem);
  }
  std::string first_problem;
  for (const std::string& path : candidates()) {
    if (const OrtApi* api = try_library(path, problem)) return api;
    if (first_problem.empty()) first_problem = problem;
  }
  fail(
      "ONNX Runtime 1.{} or later was not found ({}). Run `pip install -U onnxruntime`, or set {} "
      "to its library",
      kApiVersion, first_problem, kLibraryVariable);
}

/// Loaded once and never unloaded: tensors that it allocated may live until the process ends.
struct Runtime {
  const OrtApi* api = nullptr;
  OrtEnv* environment = nullptr;
  std::string failure;

  Runtime() {
    // Builds with telemetry start it along with the environment, before any call can stop it.
    setenv("ORT_DISABLE_TELEMETRY", "1", 0);
    try {
      api = find_library();
    } catch (const Error& error) {
      failure = error.what();
      return;
    }
    const auto discard = [](void*, OrtLoggingLevel, const char*, const char*, const char*,
                            const char*) {};
    OrtStatus* status = api->CreateEnvWithCustomLogger(discard, nullptr, ORT_LOGGING_LEVEL_FATAL,
                                                       "onnxsmith", &environment);
    if (status == nullptr) status = api->DisableTelemetryEvents(environment);
    if (status == nullptr) return;
    failure = "ONNX Runtime does not start: " + printable(api->GetErrorMessage(status));
    api->ReleaseStatus(status);
  }
};

const Runtime& runtime() {
  static const Runtime loaded;
  if (!loaded.failure.empty()) throw Error(loaded.failure);
  return loaded;
}

/// Drops the places in ONNX Runtime's own source, and the C++ signatures that follow them, from
/// "/src/x.cc:12 void onnxruntime::f(int) cause".
std::string without_source_places(std::string message) {
  for (size_t mark = 0; (mark = message.find("/onnxruntime/core/", mark)) != std::string::npos;) {
    const size_t start = message.find_last_of(" \n", mark) + 1;
    const size_t open = message.find('(', mark);
    size_t end = open;
    for (int depth = 0; end < message.size(); ++end) {
      depth += static_cast<int>(message[end] == '(') - static_cast<int>(message[end] == ')');
      if (depth == 0) break;
    }
    if (end >= message.size()) break;
    ++end;
    if (message.compare(end, 6, " const") == 0) end += 6;
    if (message.compare(end, 6, " [with") == 0)
      end = std::min(message.find(']', end), message.size() - 1) + 1;
    message.erase(start, end + 1 - start);
    mark = start;
  }
  return message;
}

}  // namespace

void prefer_library(std::string path) {
  const std::scoped_lock lock(preference_mutex);
  preferred_library = std::move(path);
}

const OrtApi& ort() { return *runtime().api; }
const OrtEnv* environment() { return runtime().environment; }

void check(OrtStatus* status) {
  if (status == nullptr) return;
  std::string message = without_source_places(ort().GetErrorMessage(status));
  ort().ReleaseStatus(status);
  for (char& letter : message) letter = letter == '\n' ? ' ' : letter;
  message.erase(message.find_last_not_of(". ") + 1);
  fail("ONNX Runtime: {}", printable(trim(message)));
}

}  // namespace onnxsmith::run
