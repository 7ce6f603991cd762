#include "verify/given.h"

#include <algorithm>
#include <charconv>
#include <unordered_set>

#include "base/error.h"
#include "tensor/recipes.h"

namespace onnxsmith::verify {
namespace {

constexpr size_t kMostNamesListed = 8;

/// What follows "there is no such name".
std::string offer(std::string_view unknown, const std::vector<std::string>& known) {
  if (std::string near = suggest(unknown, known); !near.empty()) return near;
  if (known.empty()) return " It has none.";
  std::vector<std::string> listed;
  for (const std::string& name : std::span(known).first(std::min(known.size(), kMostNamesListed)))
    listed.push_back(quote(name));
  return " It has " + join(listed, ", ") + (known.size() > listed.size() ? " and more." : ".");
}

const ir::Value* find_input(const ir::Graph& graph, std::string_view name) {
  const auto found = std::ranges::find(graph.inputs(), name, &ir::Value::name);
  return found != graph.inputs().end() ? *found : nullptr;
}

const ir::Value& input_for(const ir::Graph& graph, const std::string& name, size_t arrays) {
  if (const ir::Value* input = find_input(graph, name)) return *input;
  const ir::Value* sequence = find_input(graph, without_subscript(name));
  if (sequence != nullptr && sequence->type.element) return *sequence;

  ir::Values required = graph.inputs();
  std::erase_if(required, [](const ir::Value* input) { return input->default_value.has_value(); });
  std::vector<std::string> names;
  for (const ir::Value* input : required) names.push_back(input->name);
  const auto position = unnamed_position(name);
  if (!position) fail("the model has no input {}.{}", quote(name), offer(name, names));
  if (arrays != required.size() || *position >= arrays) {
    fail(
        "arrays without names stand for all inputs in order, but there are {} arrays for {} "
        "inputs. "
        "Name them, as in numpy.savez(path, name=array).{}",
        arrays, required.size(), offer("", names));
  }
  return *required[*position];
}

void check_shape(const ir::Type& type, const Tensor& tensor, const std::string& name) {
  const auto fits = [](const sym::Expr& dim, int64_t size) {
    return dim.constant().value_or(size) == size;
  };
  if (type.shape && !std::ranges::equal(*type.shape, tensor.dims(), fits)) {
    fail("input {} is {}, but the model takes {}", quote(name), to_string(tensor),
         printable(to_string(type)));
  }
}

}  // namespace

std::string_view without_subscript(std::string_view name) {
  return name.ends_with(']') ? name.substr(0, name.rfind('[')) : name;
}

std::optional<size_t> unnamed_position(std::string_view name) {
  constexpr std::string_view kPrefix = "arr_";
  size_t position = 0;
  if (name.empty()) return position;
  if (!name.starts_with(kPrefix)) return std::nullopt;
  const char* end = name.data() + name.size();
  const auto parsed = std::from_chars(name.data() + kPrefix.size(), end, position);
  return parsed.ec == std::errc() && parsed.ptr == end ? std::optional(position) : std::nullopt;
}

Tensor convert(const Tensor& tensor, DType dtype, std::string_view label) {
  if (tensor.dtype() == dtype || dtype == DType::Unknown) return tensor;
  if (!is_arithmetic(tensor.dtype()) || !is_arithmetic(dtype)) {
    fail("{} is {}, but must be {}", label, name(tensor.dtype()), name(dtype));
  }
  Tensor converted = tensor::cast(tensor, dtype);
  if (!is_float(dtype) && converted.to_doubles() != tensor.to_doubles()) {
    fail("{} must be {}, which cannot hold its {} values", label, name(dtype),
         name(tensor.dtype()));
  }
  return converted;
}

std::vector<NamedTensor> fit_inputs(const ir::Graph& graph, std::span<const NamedTensor> given) {
  std::vector<NamedTensor> fitted;
  std::unordered_set<std::string> seen;
  for (const auto& [given_name, tensor] : given) {
    const ir::Value& input = input_for(graph, given_name, given.size());
    const ir::Type* type = &input.type;
    bool is_sequence = false;
    for (; type->element; type = type->element.get())
      is_sequence |= type->kind == ir::Type::Kind::Sequence;
    const bool is_element = given_name != input.name && without_subscript(given_name) == input.name;
    if (is_sequence && !is_element) {
      fail("input {} is a sequence: name its elements {}, {} and so on", quote(input.name),
           quote(input.name + "[0]"), quote(input.name + "[1]"));
    }
    const std::string& name = is_sequence ? given_name : input.name;
    if (!seen.insert(name).second) fail("input {} is given twice", quote(name));
    check_shape(*type, tensor, name);
    fitted.push_back({name, convert(tensor, type->dtype, "input " + quote(name))});
  }
  return fitted;
}

Sizes find_named_sizes(const ir::Graph& graph, const std::map<std::string, int64_t>& sizes) {
  Sizes found;
  std::vector<std::string> names;
  for (const ir::Value* input : graph.inputs()) {
    for (const sym::Expr& dim : input->type.shape.value_or(ir::Shape())) {
      for (const sym::Expr& symbol : dim.symbols()) {
        const std::string& name = symbol.as_symbol()->name;
        if (name.empty() || std::ranges::count(names, name) > 0) continue;
        names.push_back(name);
        if (const auto size = sizes.find(name); size != sizes.end())
          found.push_back({symbol, size->second});
      }
    }
  }
  for (const auto& [name, size] : sizes) {
    if (std::ranges::count(names, name) == 0)
      fail("the model has no dynamic axis {}.{}", quote(name), offer(name, names));
    if (size < 0) fail("the size of {} is {}, but cannot be negative", quote(name), size);
  }
  return found;
}

Sizes add_sizes_of(const ir::Graph& graph, std::span<const NamedTensor> inputs,
                   const Sizes& named) {
  Sizes sizes = named;
  for (const auto& [name, tensor] : inputs) {
    const ir::Value* input = find_input(graph, name);
    for (int64_t axis = 0; input != nullptr && input->has_shape() && axis < input->rank(); ++axis) {
      const sym::Expr& dim = input->dim(axis);
      const int64_t size = tensor.dims()[axis];
      if (const auto asked = evaluate(dim, named); asked && asked != size) {
        fail("{} is set to {}, but input {} has {} there", quote(to_string(dim)), *asked,
             quote(name), size);
      }
      if (dim.as_symbol() != nullptr && !evaluate(dim, sizes)) sizes.push_back({dim, size});
    }
  }
  return sizes;
}

}  // namespace onnxsmith::verify
