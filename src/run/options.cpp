#include "run/options.h"

#include <filesystem>

namespace onnxsmith::run {
namespace {

void add_library(OrtSessionOptions* out, const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) {
    fail("the custom operator library {} is no file", quote(path));
  }
  try {
    // A bare name would be looked for among the system's libraries.
    check(ort().RegisterCustomOpsLibrary_V2(out, std::filesystem::absolute(path).c_str()));
  } catch (const Error& error) {
    fail("{} is no library of custom operators. {}", quote(path), error.what());
  }
}

}  // namespace

Owned<OrtSessionOptions> translate(const SessionOptions& options) {
  auto owned = create<OrtSessionOptions>(ort().CreateSessionOptions);
  OrtSessionOptions* out = owned.get();
  check(ort().SetSessionLogSeverityLevel(out, ORT_LOGGING_LEVEL_FATAL));
  check(ort().SetSessionGraphOptimizationLevel(
      out, options.optimize ? ORT_ENABLE_ALL : ORT_DISABLE_ALL));
  check(ort().SetIntraOpNumThreads(out, options.threads));
  if (options.inter_op_threads > 1) {
    check(ort().SetSessionExecutionMode(out, ORT_PARALLEL));
    check(ort().SetInterOpNumThreads(out, options.inter_op_threads));
  }
  Settings config = options.config;
  if (options.brief) {
    check(ort().DisableCpuMemArena(out));
    check(ort().DisableMemPattern(out));
    config.emplace("session.disable_prepacking", "1");
    config.emplace("session.intra_op.allow_spinning", "0");
  }
  if (options.shares_cores) config.emplace("session.force_spinning_stop", "1");
  for (const auto& [key, value] : config) {
    check(ort().AddSessionConfigEntry(out, key.c_str(), value.c_str()));
  }
  if (options.profile_prefix) check(ort().EnableProfiling(out, options.profile_prefix->c_str()));
  for (const std::string& path : options.custom_libraries) add_library(out, path);
  append_providers(out, options);
  return owned;
}

}  // namespace onnxsmith::run
