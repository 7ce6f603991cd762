#include "run/providers.h"

#include <array>
#include <cctype>
#include <string>
#include <vector>

#include "base/error.h"
#include "run/session.h"

namespace onnxsmith::run {
namespace {

/// "CUDAExecutionProvider" gives "cuda".
std::string short_name(std::string_view provider) {
  constexpr std::string_view kSuffix = "executionprovider";
  std::string name(trim(provider));
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
  return name;
}

std::vector<std::string> available_providers() {
  char** names = nullptr;
  int count = 0;
  check(ort().GetAvailableProviders(&names, &count));
  std::vector<std::string> providers(names, names + count);
  check(ort().ReleaseAvailableProviders(names, count));
  return providers;
}

std::string full_name(std::string_view provider) {
  std::vector<std::string> known;
  for (const std::string& candidate : available_providers()) {
    if (known.emplace_back(short_name(candidate)) == short_name(provider)) return candidate;
  }
  fail("this ONNX Runtime has no provider {}. It has: {}", quote(provider), join(known, ", "));
}

void append_cuda(OrtSessionOptions* options) {
  const auto cuda = create<OrtCUDAProviderOptionsV2>(ort().CreateCUDAProviderOptions);
  // TF32 would round float32 products to 10 bits.
  const std::array keys = {"use_tf32"};
  const std::array values = {"0"};
  check(ort().UpdateCUDAProviderOptions(cuda.get(), keys.data(), values.data(), keys.size()));
  check(ort().SessionOptionsAppendExecutionProvider_CUDA_V2(options, cuda.get()));
}

}  // namespace

bool is_cpu(std::string_view provider) { return short_name(provider) == "cpu"; }

void check_provider(std::string_view provider) {
  if (!is_cpu(provider)) full_name(provider);
}

void append_provider(OrtSessionOptions* options, std::string_view provider) {
  if (is_cpu(provider)) return;
  const std::string name = full_name(provider);
  if (short_name(name) == "tensorrt") {
    const auto tensorrt = create<OrtTensorRTProviderOptionsV2>(ort().CreateTensorRTProviderOptions);
    check(ort().SessionOptionsAppendExecutionProvider_TensorRT_V2(options, tensorrt.get()));
    append_cuda(options);
  } else if (short_name(name) == "cuda") {
    append_cuda(options);
  } else {
    check(ort().SessionOptionsAppendExecutionProvider(options, name.c_str(), nullptr, nullptr, 0));
  }
}

}  // namespace onnxsmith::run
