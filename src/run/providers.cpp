#include <algorithm>
#include <cctype>
#include <string>
#include <vector>

#include "base/error.h"
#include "run/options.h"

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

/// The short names of those ahead of the CPU, which leaves nothing to any behind it.
std::vector<std::string> ahead_of_cpu(std::string_view providers) {
  std::vector<std::string> names;
  for (const std::string_view provider : split(providers, ',')) {
    if (short_name(provider) == "cpu") break;
    names.push_back(short_name(provider));
  }
  return names;
}

std::string full_name(std::string_view provider) {
  std::vector<std::string> known;
  for (const std::string& candidate : available_providers()) {
    if (known.emplace_back(short_name(candidate)) == short_name(provider)) return candidate;
  }
  fail("this ONNX Runtime has no provider {}. It has: {}", quote(provider), join(known, ", "));
}

void append(OrtSessionOptions* out, const std::string& name, Settings settings) {
  // TF32 would round float32 products to 10 bits.
  if (name == "cuda") settings.emplace("use_tf32", "0");
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : settings) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  const std::string provider = full_name(name);
  if (name == "cuda") {
    const auto cuda = create<OrtCUDAProviderOptionsV2>(ort().CreateCUDAProviderOptions);
    check(ort().UpdateCUDAProviderOptions(cuda.get(), keys.data(), values.data(), keys.size()));
    check(ort().SessionOptionsAppendExecutionProvider_CUDA_V2(out, cuda.get()));
  } else if (name == "tensorrt") {
    const auto tensorrt = create<OrtTensorRTProviderOptionsV2>(ort().CreateTensorRTProviderOptions);
    check(ort().UpdateTensorRTProviderOptions(tensorrt.get(), keys.data(), values.data(),
                                              keys.size()));
    check(ort().SessionOptionsAppendExecutionProvider_TensorRT_V2(out, tensorrt.get()));
  } else {
    check(ort().SessionOptionsAppendExecutionProvider(out, provider.c_str(), keys.data(),
                                                      values.data(), keys.size()));
  }
}

}  // namespace

std::vector<std::string> available_providers() {
  char** names = nullptr;
  int count = 0;
  check(ort().GetAvailableProviders(&names, &count));
  std::vector<std::string> providers(names, names + count);
  check(ort().ReleaseAvailableProviders(names, count));
  return providers;
}

bool is_cpu(std::string_view provider) { return ahead_of_cpu(provider).empty(); }

bool uses_cuda(std::string_view provider) {
  return std::ranges::any_of(ahead_of_cpu(provider), [](const std::string& name) {
    return name == "cuda" || name == "tensorrt";
  });
}

void check_provider(std::string_view provider) {
  for (const std::string_view name : split(provider, ',')) {
    if (short_name(name) != "cpu") full_name(name);
  }
}

void append_providers(OrtSessionOptions* out, const SessionOptions& options) {
  check_provider(options.provider);
  std::vector<std::string> names = ahead_of_cpu(options.provider);
  const auto has = [&](std::string_view name) { return std::ranges::count(names, name) > 0; };
  std::map<std::string, Settings> settings;
  for (const auto& [provider, given] : options.provider_options) {
    if (!given.empty()) settings[short_name(provider)] = given;
  }
  // What TensorRT leaves should stay on its GPU.
  if (has("tensorrt") && !has("cuda")) {
    names.emplace_back("cuda");
    if (const auto device = settings["tensorrt"].find("device_id");
        device != settings["tensorrt"].end()) {
      settings["cuda"].insert(*device);
    }
  }
  for (const auto& [name, given] : settings) {
    if (name == "cpu") fail("the CPU provider has no option {}", quote(given.begin()->first));
    if (!has(name)) fail("there are options for {}, which is not among the providers", quote(name));
  }
  for (const std::string& name : names) append(out, name, settings[name]);
}

}  // namespace onnxsmith::run
