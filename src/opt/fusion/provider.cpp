#include "opt/fusion/provider.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

#include "base/text.h"
#include "ops/infer.h"
#include "run/session.h"

namespace onnxsmith::opt::fusion {
namespace {

constexpr std::string_view kDomain = "com.microsoft";

enum Types : uint8_t { kFloat = 1, kHalf = 2, kBoth = kFloat | kHalf };

struct Kernel {
  std::string_view op_type;
  Types cpu, cuda;
};

constexpr auto kKernels = std::to_array<Kernel>({
    {"Attention", kFloat, kBoth},
    {"BiasGelu", kFloat, kBoth},
    {"EmbedLayerNormalization", kFloat, kBoth},
    {"FastGelu", kFloat, kBoth},
    {"Gelu", kFloat, kBoth},
    {"GroupQueryAttention", kBoth, kHalf},
    {"MultiHeadAttention", kFloat, kBoth},
    {"QuickGelu", kFloat, kBoth},
    {"RotaryEmbedding", kBoth, kBoth},
    {"SkipLayerNormalization", kBoth, kBoth},
    {"SkipSimplifiedLayerNormalization", kBoth, kBoth},
});

bool names_cuda(std::string_view provider) {
  std::string name(trim(provider));
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return name == "cuda" || name == "cudaexecutionprovider";
}

}  // namespace

Provider::Provider(std::string_view name)
    : is_cpu_(run::is_cpu(name)), is_cuda_(names_cuda(name)) {}

bool Provider::runs(std::string_view op_type, DType dtype) const {
  const auto kernel = std::ranges::find(kKernels, op_type, &Kernel::op_type);
  if (kernel == kKernels.end() || !(is_cpu_ || is_cuda_)) return false;
  const Types types = is_cpu_ ? kernel->cpu : kernel->cuda;
  return (dtype == DType::Float32 && types != kHalf) ||
         (dtype == DType::Float16 && types != kFloat);
}

bool is_contrib(const Node& node, std::string_view op_type) {
  return node.is(Op::Other) && node.domain == kDomain && node.op_type == op_type;
}

Values contrib(Builder& b, std::string_view op_type, Values inputs, ir::Attributes attributes,
               size_t outputs) {
  while (inputs.back() == nullptr) inputs.pop_back();
  Node& node = *b.graph().insert(b.anchor(), Op::Other, inputs, std::move(attributes), outputs);
  node.domain = kDomain;
  node.op_type = op_type;
  node.origin = b.origin();
  node.lineage = b.anchor().lineage;
  ops::infer(node);
  std::vector<ir::OpsetImport>& imports = b.model().opset_imports;
  if (std::ranges::count(imports, kDomain, &ir::OpsetImport::domain) == 0) {
    imports.push_back({std::string(kDomain), 1});
  }
  return node.outputs();
}

}  // namespace onnxsmith::opt::fusion
