#include "aten/pt2/graph.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "aten/capture.h"

namespace onnxsmith::aten::pt2 {
namespace {

constexpr int kDeepestNesting = 64;

std::string read_enumerator(const Json& json, std::string_view names) {
  const std::vector<std::string_view> known = split(names, ' ');
  const int64_t number = integer(json);
  return std::string(number > 0 && number <= std::ssize(known) ? known[number - 1] : "unknown");
}

double read_real(const Json& json) {
  if (!json.is_string()) return json.get<double>();
  if (text(json) == "NaN") return std::numeric_limits<double>::quiet_NaN();
  if (text(json) == "Infinity") return std::numeric_limits<double>::infinity();
  if (text(json) == "-Infinity") return -std::numeric_limits<double>::infinity();
  damaged("{} is no number", quote(text(json)));
}

std::shared_ptr<const ir::Origin> read_origin(const Json& metadata) {
  ir::Origin origin;
  if (const Json* trace = member(metadata, "stack_trace")) {
    origin.source = user_source_line(text(*trace));
  }
  // Each module is "key,path,class", and the innermost comes last.
  if (const Json* stack = member(metadata, "nn_module_stack")) {
    const std::string_view modules = text(*stack);
    const auto fields = split(modules.substr(modules.rfind(';') + 1), ',');
    if (fields.size() == 3 && !fields[1].starts_with("_empty_nn_module")) origin.module = fields[1];
  }
  return std::make_shared<const ir::Origin>(std::move(origin));
}

ir::Type read_type(const Json* meta, const SymbolTable& symbols) {
  if (meta == nullptr) return {};
  ir::Shape shape;
  for (const Json& size : items(meta->at("sizes"))) {
    const auto [kind, value] = choice(size);
    shape.push_back(kind == "as_int" ? integer(value)
                                     : captured_size(text(value.at("expr_str")), symbols));
  }
  return ir::Type::tensor(read_dtype(meta->at("dtype")), std::move(shape));
}

void read_node(const Json& node, const Json& graph, Context context, Block& block) {
  Instruction instruction = {.target = target_name(text(node.at("target"))),
                             .origin = read_origin(node.at("metadata"))};
  for (const Json& input : items(node.at("inputs"))) {
    instruction.arguments.push_back(
        {text(input.at("name")), read_argument(choice(input.at("arg")), context)});
  }
  Arguments outputs;
  for (const Json& output : items(node.at("outputs"))) {
    outputs.push_back(read_argument(choice(output), context));
  }
  instruction.unpacks = outputs.size() != 1 || instruction.target.starts_with("higher_order.");
  if (outputs.size() == 1 && std::holds_alternative<Arguments>(outputs[0].value)) {
    outputs = Arguments(std::get<Arguments>(outputs[0].value));
    instruction.unpacks = true;
  }

  // The file names the items of a list among the results, but not the list.
  std::vector<Instruction> items_taken;
  for (const Argument& output : outputs) {
    const auto* list = std::get_if<Arguments>(&output.value);
    const bool has_items = list != nullptr && !list->empty();
    instruction.results.push_back(has_items ? name_of(list->front()) + " list" : name_of(output));
    for (int64_t i = 0; has_items && i < std::ssize(*list); ++i) {
      items_taken.push_back({.target = "operator.getitem",
                             .arguments = {{"", {Ref{instruction.results.back()}}}, {"", {i}}},
                             .results = {name_of((*list)[i])},
                             .origin = instruction.origin});
    }
  }
  if (context.needs_types(instruction)) {
    instruction.captured = {.is_list = instruction.unpacks};
    for (const std::string& name : instruction.results) {
      const Json* meta = member(graph.at("tensor_values"), name);
      instruction.captured->types.push_back(read_type(meta, *context.symbols));
    }
  }
  block.instructions.push_back(std::move(instruction));
  std::ranges::move(items_taken, std::back_inserter(block.instructions));
}

}  // namespace

DType read_dtype(const Json& json) {
  constexpr auto kTypes = std::to_array<std::pair<int64_t, DType>>({
      // clang-format off
      {1, DType::UInt8}, {2, DType::Int8}, {3, DType::Int16}, {4, DType::Int32}, {5, DType::Int64},
      {6, DType::Float16}, {7, DType::Float32}, {8, DType::Float64}, {10, DType::Complex64},
      {11, DType::Complex128}, {12, DType::Bool}, {13, DType::BFloat16}, {28, DType::UInt16},
      {29, DType::Float8E4M3FN}, {30, DType::Float8E5M2}, {31, DType::Float8E4M3FNUZ},
      {32, DType::Float8E5M2FNUZ}, {33, DType::Float8E8M0}, {34, DType::UInt32},
      {35, DType::UInt64},
      // clang-format on
  });
  for (const auto& [number, dtype] : kTypes) {
    if (number == integer(json)) return dtype;
  }
  unsupported("the program uses PyTorch's data type number {}, which ONNX lacks", integer(json));
}

std::string read_layout(const Json& json) {
  return read_enumerator(json,
                         "sparse_coo sparse_csr sparse_csc sparse_bsr sparse_bsc _mkldnn strided");
}

Argument read_argument(Choice argument, Context context) {
  if (context.depth > kDeepestNesting)
    damaged("its graphs are nested more than {} deep", kDeepestNesting);
  const auto& [kind, value] = argument;
  if (kind == "as_tensor") return {Ref{text(value.at("name"))}};
  if (kind == "as_name") return {Ref{text(value)}};
  // PyTorch takes scalars up to 2^64. Those beyond int64 become floats, as they do from Python.
  if (kind == "as_int" && exceeds_int64(value)) return {value.get<double>()};
  if (kind == "as_int") return {integer(value)};
  if (kind == "as_float") return {read_real(value)};
  if (kind == "as_bool") return {value.get<bool>()};
  if (kind == "as_none" || kind == "as_custom_obj" || kind == "as_string_to_argument") return {};
  if (kind == "as_string" || kind == "as_operator") return {text(value)};
  if (kind == "as_scalar_type") return {read_dtype(value)};
  if (kind == "as_device") return {text(value.at("type"))};
  if (kind == "as_layout") return {read_layout(value)};
  if (kind == "as_memory_format") {
    return {
        read_enumerator(value, "contiguous_format channels_last channels_last_3d preserve_format")};
  }
  if (kind == "as_graph") {
    return {std::make_shared<const Block>(read_block(value.at("graph"), context.inner()))};
  }
  if (kind == "as_complex") unsupported("the program uses a complex constant, which ONNX lacks");
  if (value.is_object() && (kind.starts_with("as_sym_") || kind == "as_optional_tensor")) {
    return read_argument(choice(value), context.inner());
  }
  if (!value.is_array()) {
    unsupported("the program has an argument of the unknown kind {}. Update onnxsmith",
                quote(kind));
  }

  const std::string_view item_kind = kind == "as_nested_tensors" ? "as_tensors"
                                     : kind == "as_int_lists"    ? "as_ints"
                                     : kind == "as_float_lists"  ? "as_floats"
                                                                 : kind.substr(0, kind.size() - 1);
  Arguments list;
  for (const Json& item : items(value))
    list.push_back(read_argument({item_kind, item}, context.inner()));
  return {std::move(list)};
}

Block read_block(const Json& graph, Context context) {
  Block block;
  for (const Json& input : items(graph.at("inputs"))) {
    block.parameters.push_back(name_of(read_argument(choice(input), context)));
  }
  for (const Json& node : items(graph.at("nodes"))) read_node(node, graph, context, block);
  for (const Json& output : items(graph.at("outputs"))) {
    block.results.push_back(read_argument(choice(output), context));
  }
  return block;
}

std::string name_of(const Argument& argument) {
  const auto* ref = std::get_if<Ref>(&argument.value);
  return ref != nullptr ? ref->name : "";
}

}  // namespace onnxsmith::aten::pt2
