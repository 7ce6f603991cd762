#include "aten/parameters.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "aten/memory.h"
#include "base/error.h"
#include "tensor/recipes.h"

namespace onnxsmith::aten {
namespace {

Value* add_input(ir::Model& model, const Input& input) {
  if (is_complex(input.dtype)) {
    unsupported("the input {} is complex. Pass torch.view_as_real of it", quote(input.name));
  }
  const bool is_integer = input.kind == Input::Kind::Integer;
  Value* value =
      model.graph().add_input(input.name, is_integer ? ir::Type::tensor(DType::Int64, Shape{})
                                                     : ir::Type::tensor(input.dtype, input.shape));
  if (is_integer) value->contents = Shape{input.shape.at(0)};
  model.define_symbols(*value);
  return value;
}

Complex complex_weight(ir::Model& model, const Input& input) {
  const Tensor& data = *input.data;
  const DType dtype = data.dtype() == DType::Complex64 ? DType::Float32 : DType::Float64;
  const Tensor pairs = Tensor::view(dtype, {data.size(), 2}, data.bytes());
  const auto part = [&](int64_t index, const char* suffix) {
    return model.new_constant(tensor::reshape(tensor::slice(pairs, 1, index, 1), data.dims()),
                              input.name + suffix);
  };
  return {part(0, ".real"), part(1, ".imag")};
}

std::optional<Layout> layout_of(const Value* value, const Input& input) {
  auto layout = example_layout(value->shape(), input.strides);
  if (layout) layout->offset = input.storage_offset;
  return layout;
}

class Parameters {
 public:
  Parameters(Builder& b, Memory* memory) : b_(b), memory_(memory) {}

  Variable add(const Input& input) {
    ir::Model& model = b_.model();
    if (input.kind == Input::Kind::Literal) return Interpreter(b_, memory_).evaluate(input.literal);
    if (input.kind == Input::Kind::Integer) return {add_input(model, input)->contents->front()};
    if (input.kind == Input::Kind::Tensor) return placed(add_input(model, input), input);
    if (!input.data) fail("the weight {} has no data", quote(input.name));
    if (is_complex(input.data->dtype())) return placed(complex_weight(model, input), input);
    return weight(input);
  }

 private:
  struct Extent {
    uintptr_t end = 0;
    Place* place = nullptr;
  };

  Variable placed(const Datum& datum, const Input& input) {
    if (memory_ == nullptr) return {datum};
    return {datum, {memory_->allocate(datum, layout_of(real_part(datum), input))}};
  }

  Variable weight(const Input& input) {
    const Tensor& data = *input.data;
    const std::optional<Buffer> stored = data.stored();
    const uint64_t key =
        stored ? reinterpret_cast<uintptr_t>(stored->bytes.data()) : data.fingerprint();
    for (auto [at, end] = weights_.equal_range(key); at != end; ++at) {
      const Variable& twin = at->second;
      if (*twin.datum.tensor()->constant() != data) continue;
      // Without an address, equal elements do not prove that they are the same ones.
      return stored || memory_ == nullptr ? twin : beside(twin.places[0], twin.datum, input);
    }

    Value* value = b_.model().new_constant(data, input.name);
    if (memory_ == nullptr || !stored || stored->bytes.empty()) {
      return weights_.emplace(key, placed(value, input))->second;
    }
    const uintptr_t end = key + stored->bytes.size();
    const auto next = extents_.lower_bound(end);
    const Extent* previous = next != extents_.begin() ? &std::prev(next)->second : nullptr;
    const bool overlaps = previous != nullptr && previous->end > key;
    const Variable variable =
        overlaps ? beside(previous->place, value, input) : placed(value, input);
    extents_[key] = {overlaps ? std::max(end, previous->end) : end, variable.places[0]};
    return weights_.emplace(key, variable)->second;
  }

  Variable beside(Place* other, const Datum& datum, const Input& input) {
    Value* value = datum.tensor();
    const std::string doubt =
        formatted("{} may share memory with another weight. Give it its own with .clone()",
                  quote(input.name));
    return {datum, {memory_->add_possible_view(other, value, layout_of(value, input), doubt)}};
  }

  Builder& b_;
  Memory* memory_;
  std::unordered_multimap<uint64_t, Variable> weights_;
  /// Where the weights lie, by their first address.
  std::map<uintptr_t, Extent> extents_;
};

}  // namespace

Variables make_parameters(const Program& program, Builder& b, Memory* memory) {
  Parameters parameters(b, memory);
  Variables variables;
  variables.reserve(program.inputs.size());
  for (const Input& input : program.inputs) variables.push_back(parameters.add(input));
  return variables;
}

}  // namespace onnxsmith::aten
