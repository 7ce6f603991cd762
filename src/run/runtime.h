// ONNX Runtime's C API, for this layer alone.
#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <string>

namespace onnxsmith::run {

/// These load the library on first use, and throw if there is none.
const OrtApi& ort();
const OrtEnv* environment();

/// Throws a failure's message as `Error`.
void check(OrtStatus* status);

struct Release {
  void operator()(OrtIoBinding* object) const { ort().ReleaseIoBinding(object); }
  void operator()(OrtModelMetadata* object) const { ort().ReleaseModelMetadata(object); }
  void operator()(OrtSession* object) const { ort().ReleaseSession(object); }
  void operator()(OrtSessionOptions* object) const { ort().ReleaseSessionOptions(object); }
  void operator()(OrtRunOptions* object) const { ort().ReleaseRunOptions(object); }
  void operator()(OrtTypeInfo* object) const { ort().ReleaseTypeInfo(object); }
  void operator()(OrtCUDAProviderOptionsV2* object) const {
    ort().ReleaseCUDAProviderOptions(object);
  }
  void operator()(OrtTensorRTProviderOptionsV2* object) const {
    ort().ReleaseTensorRTProviderOptions(object);
  }
};

template <typename T>
using Owned = std::unique_ptr<T, Release>;

/// Calls a function of the API, and gives what it writes through its last parameter.
template <typename T, typename Function, typename... Args>
T ask(Function function, Args... arguments) {
  T result{};
  check(function(arguments..., &result));
  return result;
}

/// The same, for an object that the caller must release.
template <typename T, typename Function, typename... Args>
Owned<T> create(Function function, Args... arguments) {
  return Owned<T>(ask<T*>(function, arguments...));
}

inline OrtAllocator* allocator() {
  return ask<OrtAllocator*>(ort().GetAllocatorWithDefaultOptions);
}

/// The same, for text that the function takes from an allocator.
template <typename Function, typename... Args>
std::string ask_text(Function function, Args... arguments) {
  char* allocated = ask<char*>(function, arguments..., allocator());
  std::string text = allocated;
  check(ort().AllocatorFree(allocator(), allocated));
  return text;
}

}  // namespace onnxsmith::run
