#include "aten/pt2.h"

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "aten/capture.h"
#include "aten/sympy.h"
#include "aten/target.h"
#include "base/error.h"
#include "io/zip.h"

namespace onnxsmith::aten {
namespace {

using Json = nlohmann::json;
using sym::Expr;

constexpr int64_t kSchemaVersion = 8;
constexpr int kDeepestNesting = 64;
constexpr std::string_view kSaveAgain = "Save it again with torch.export.save";

/// A file that is what it should be, but breaks the format's rules.
class Damaged : public Error {
 public:
  using Error::Error;
};

template <typename... Args>
[[noreturn]] void damaged(fmt::format_string<Args...> pattern, Args&&... arguments) {
  throw Damaged(formatted(pattern, std::forward<Args>(arguments)...));
}

const std::string& text(const Json& json) { return json.get_ref<const std::string&>(); }
const Json::array_t& items(const Json& json) { return json.get_ref<const Json::array_t&>(); }

/// Null if it is absent or null.
const Json* member(const Json& object, std::string_view key) {
  const auto found = object.find(key);
  return found != object.end() && !found->is_null() ? &*found : nullptr;
}

int64_t integer(const Json& json) {
  if (!json.is_number_integer()) damaged("it has {} where an integer belongs", json.type_name());
  return json.get<int64_t>();
}

/// The schema writes a union as an object with one member.
struct Choice {
  std::string_view kind;
  const Json& value;
};

Choice choice(const Json& json) {
  const auto& object = json.get_ref<const Json::object_t&>();
  if (object.size() != 1) damaged("a union has {} members", object.size());
  return {object.begin()->first, object.begin()->second};
}

// literals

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

std::string read_enumerator(const Json& json, std::string_view names) {
  const std::vector<std::string_view> known = split(names, ' ');
  const int64_t number = integer(json);
  return std::string(number > 0 && number <= std::ssize(known) ? known[number - 1] : "unknown");
}

std::string read_layout(const Json& json) {
  return read_enumerator(json,
                         "sparse_coo sparse_csr sparse_csc sparse_bsr sparse_bsc _mkldnn strided");
}

double read_real(const Json& json) {
  if (!json.is_string()) return json.get<double>();
  if (text(json) == "NaN") return std::numeric_limits<double>::quiet_NaN();
  if (text(json) == "Infinity") return std::numeric_limits<double>::infinity();
  if (text(json) == "-Infinity") return -std::numeric_limits<double>::infinity();
  damaged("{} is no number", quote(text(json)));
}

// graphs

/// Where in the file an argument or a node stands.
struct Context {
  /// Those of the inputs.
  const SymbolTable* symbols = nullptr;
  int depth = 0;

  Context inner() const { return {symbols, depth + 1}; }
};

Block read_block(const Json& graph, Context context);

Argument read_argument(Choice argument, Context context) {
  if (context.depth > kDeepestNesting)
    damaged("its graphs are nested more than {} deep", kDeepestNesting);
  const auto& [kind, value] = argument;
  if (kind == "as_tensor") return {Ref{text(value.at("name"))}};
  if (kind == "as_name") return {Ref{text(value)}};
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

/// Empty for what is no variable.
std::string name_of(const Argument& argument) {
  const auto* ref = std::get_if<Ref>(&argument.value);
  return ref != nullptr ? ref->name : "";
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
  if (resolve(instruction).lowering == nullptr) {
    instruction.captured = {.is_list = instruction.unpacks};
    for (const std::string& name : instruction.results) {
      const Json* meta = member(graph.at("tensor_values"), name);
      instruction.captured->types.push_back(read_type(meta, *context.symbols));
    }
  }
  block.instructions.push_back(std::move(instruction));
  std::ranges::move(items_taken, std::back_inserter(block.instructions));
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

// the archive

/// The value that a SymInt had in the example.
std::optional<int64_t> read_example(const Json& size) {
  const auto [kind, value] = choice(size);
  if (kind == "as_int") return integer(value);
  const Json* hint = member(value, "hint");
  return hint != nullptr ? std::optional(integer(hint->at("as_int"))) : std::nullopt;
}

/// Empty unless all have one.
Ints read_examples(const Json& sizes) {
  Ints examples;
  for (const Json& size : items(sizes)) {
    const auto example = read_example(size);
    if (!example) return {};
    examples.push_back(*example);
  }
  return examples;
}

class Reader {
 public:
  Reader(const Buffer& file, const std::string& path) : path_(path), archive_(file, path) {}

  Program read() {
    find_model();
    const Json model = parse("models/" + model_name_ + ".json");
    const int64_t version = integer(model.at("schema_version").at("major"));
    if (version != kSchemaVersion) {
      unsupported("{} has version {} of PyTorch's format, and onnxsmith reads version {}. {}",
                  quote(path_), version, kSchemaVersion, way_out(version > kSchemaVersion));
    }
    weights_ = read_table("weights");
    constants_ = read_table("constants");
    ranges_ = &model.at("range_constraints");

    const Json& graph = model.at("graph_module").at("graph");
    const Json& signature = model.at("graph_module").at("signature");
    const auto& input_specs = items(signature.at("input_specs"));
    const auto& output_specs = items(signature.at("output_specs"));
    if (input_specs.size() != items(graph.at("inputs")).size() ||
        output_specs.size() != items(graph.at("outputs")).size()) {
      damaged("its signature does not match its graph");
    }
    Program program;
    for (size_t i = 0; i < input_specs.size(); ++i) {
      const std::string name = name_of(read_argument(choice(graph.at("inputs")[i]), {&symbols_}));
      program.inputs.push_back(read_input(choice(input_specs[i]), name, graph));
    }
    program.main = read_block(graph, {&symbols_});
    for (size_t i = 0; i < output_specs.size(); ++i) {
      program.outputs.push_back(read_output(choice(output_specs[i]), program));
      if (choice(output_specs[i]).kind == "token") program.main.results[i] = {};
    }
    return program;
  }

 private:
  static std::string way_out(bool is_newer) {
    return formatted("{}, or load it with torch.export.load and pass it to onnxsmith.export",
                     is_newer ? "Update onnxsmith" : "Export it again with a newer PyTorch");
  }

  Buffer entry(const std::string& name) const {
    if (!archive_.contains(root_ + name)) damaged("it lacks {}", quote(name));
    return archive_.read(root_ + name);
  }

  std::string entry_text(const std::string& name) const {
    const Buffer content = entry(name);
    return {reinterpret_cast<const char*>(content.bytes.data()), content.bytes.size()};
  }

  Json parse(const std::string& name) const {
    Json json = Json::parse(entry_text(name), nullptr, /*allow_exceptions=*/false);
    if (json.is_discarded()) damaged("{} is not valid JSON", quote(name));
    return json;
  }

  void find_model() {
    const std::vector<std::string>& names = archive_.names();
    const auto find = [&](std::string_view end) {
      return std::ranges::find_if(names, [&](const std::string& at) { return at.ends_with(end); });
    };
    const auto marker = find("archive_format");
    if (marker == names.end() && find("serialized_exported_program.json") != names.end()) {
      unsupported("{} has the format of PyTorch before 2.8. {}", quote(path_), way_out(false));
    }
    if (marker == names.end()) {
      fail(
          "{} is {}, not an exported program. Make one with torch.export.export and "
          "torch.export.save, or pass the module to onnxsmith.export",
          quote(path_),
          find("constants.pkl") != names.end() ? "a TorchScript file"
          : find("data.pkl") != names.end()    ? "a file of torch.save"
                                               : "some other zip archive");
    }
    root_ = marker->substr(0, marker->rfind('/') + 1);
    if (trim(entry_text("archive_version")) != "0") {
      unsupported("{} is a newer kind of archive than onnxsmith reads. {}", quote(path_),
                  way_out(true));
    }
    if (archive_.contains(root_ + "byteorder") && trim(entry_text("byteorder")) != "little") {
      unsupported("{} was written on a big-endian machine. {}", quote(path_), way_out(true));
    }

    const std::string folder = root_ + "models/";
    constexpr std::string_view kExtension = ".json";
    std::vector<std::string> models;
    for (const std::string& name : names) {
      if (!name.starts_with(folder) || !name.ends_with(kExtension)) continue;
      models.push_back(name.substr(folder.size(), name.size() - folder.size() - kExtension.size()));
    }
    if (models.size() != 1) {
      unsupported("{} holds {} exported programs. Save just one, with torch.export.save",
                  quote(path_), models.size());
    }
    model_name_ = models[0];
  }

  /// `folder` is "weights" or "constants".
  Json read_table(std::string_view folder) const {
    const std::string name = formatted("data/{0}/{1}_{0}_config.json", folder, model_name_);
    if (archive_.contains(formatted("{}data/{}/{}.pt", root_, folder, model_name_))) {
      unsupported("{} holds pickled weights, as PyTorch wrote before 2.9. {}", quote(path_),
                  way_out(false));
    }
    return std::move(parse(name).at("config"));
  }

  Input read_weight(Input::Kind kind, const std::string& name) {
    const Json* in_weights = member(weights_, name);
    const Json* payload = in_weights != nullptr ? in_weights : member(constants_, name);
    if (payload == nullptr) damaged("it lacks the weight {}", quote(name));
    if (payload->at("use_pickle").get<bool>()) {
      unsupported("the weight {} is a pickled object, not a plain tensor. {}", quote(name),
                  "Turn tensor subclasses into plain tensors before you export");
    }
    const Json& meta = payload->at("tensor_meta");
    Input input = read_tensor(kind, name, meta);
    const Ints dims = read_examples(meta.at("sizes"));
    input.shape = ir::to_shape(dims);

    const std::string file =
        formatted("data/{}/{}", in_weights != nullptr ? "weights" : "constants",
                  text(payload->at("path_name")));
    // Tied weights must be views of the same bytes, also where reading inflates them.
    if (!storages_.contains(file)) storages_.emplace(file, entry(file));
    if (storages_[file].bytes.empty() && std::ranges::count(dims, 0) == 0) {
      fail("the weight {} was saved without values, as a fake or meta tensor is. {}", quote(name),
           "Load the weights before you export");
    }
    try {
      input.data =
          Tensor::strided(input.dtype, dims, input.strides, input.storage_offset, storages_[file]);
    } catch (const Error& error) {
      damaged("the weight {} does not fit its data: {}", quote(name), error.what());
    }
    return input;
  }

  static Input read_tensor(Input::Kind kind, const std::string& name, const Json& meta) {
    if (const std::string layout = read_layout(meta.at("layout")); layout != "strided") {
      unsupported("{} has the layout {}. Use .to_dense() on it", quote(name), layout);
    }
    return {.kind = kind,
            .name = name,
            .dtype = read_dtype(meta.at("dtype")),
            .strides = read_examples(meta.at("strides")),
            .storage_offset = read_example(meta.at("storage_offset")).value_or(0)};
  }

  sym::Range captured_range(const std::string& symbol) const {
    sym::Range range;
    const Json* bounds = member(*ranges_, symbol);
    if (bounds == nullptr) return sym::kSizeRange;
    if (const Json* min = member(*bounds, "min_val")) range.min = integer(*min);
    if (const Json* max = member(*bounds, "max_val")) range.max = integer(*max);
    if (range.min > range.max) damaged("the range of {} is empty", quote(symbol));
    return range;
  }

  enum class Role : uint8_t { Batch, Size, Number };

  /// Defines the symbols that this SymInt is the first to use.
  Expr read_size(const Json& size, Role role) {
    const auto [kind, value] = choice(size);
    if (kind == "as_int") return integer(value);
    const std::string& formula = text(value.at("expr_str"));
    SymbolTable fresh;
    const Expr trial = parse_sympy(formula, fresh);
    for (const auto& [name, symbol] : fresh) {
      if (symbols_.contains(name)) continue;
      const sym::Range range = captured_range(name);
      sym::Symbol defined = {
          .name = name,
          .range = role == Role::Number && range.min < 0 ? range : size_range(range),
          .presumed_positive = role == Role::Batch};
      // A derived size is scale * symbol + offset.
      const int64_t scale = trial.is_constant() ? 0 : trial.terms().front().coefficient;
      const auto offset = (trial - symbol * scale).constant();
      if (const auto example = read_example(size); example && offset && scale != 0) {
        defined.example = sym::floor_div(Expr(*example) - *offset, scale).constant();
      }
      symbols_.emplace(name, Expr::symbol(std::move(defined)));
    }
    return parse_sympy(formula, symbols_);
  }

  Input read_user_input(Choice argument, const std::string& name, const Json& graph) {
    if (name.empty())
      return {.kind = Input::Kind::Literal, .literal = read_argument(argument, {&symbols_})};
    if (argument.kind == "as_sym_int") {
      const Expr number = read_size(graph.at("sym_int_values").at(name), Role::Number);
      return {.kind = Input::Kind::Integer, .name = name, .dtype = DType::Int64, .shape = {number}};
    }
    if (argument.kind != "as_tensor") {
      unsupported("the input {} is a symbolic float or bool. Pass a tensor instead", quote(name));
    }
    const Json& meta = graph.at("tensor_values").at(name);
    Input input = read_tensor(Input::Kind::Tensor, name, meta);
    for (const Json& size : items(meta.at("sizes"))) {
      input.shape.push_back(read_size(size, input.shape.empty() ? Role::Batch : Role::Size));
      if (sym::known_less(input.shape.back(), 0)) damaged("{} has a negative size", quote(name));
    }
    return input;
  }

  Input read_input(Choice spec, const std::string& name, const Json& graph) {
    using Kind = Input::Kind;
    const auto& [kind, value] = spec;
    if (kind == "user_input") return read_user_input(choice(value.at("arg")), name, graph);
    if (kind == "parameter") return read_weight(Kind::Parameter, text(value.at("parameter_name")));
    if (kind == "buffer") return read_weight(Kind::Buffer, text(value.at("buffer_name")));
    if (kind == "tensor_constant") {
      return read_weight(Kind::Constant, text(value.at("tensor_constant_name")));
    }
    if (kind != "constant_input") return {.kind = Kind::Literal};
    return {.kind = Kind::Literal,
            .name = text(value.at("name")),
            .literal = read_argument(choice(value.at("value")), {&symbols_})};
  }

  static Output read_output(Choice spec, const Program& program) {
    constexpr std::string_view kMutation = "_mutation";
    if (!spec.kind.ends_with(kMutation)) return {};
    const std::string_view what = spec.kind.substr(0, spec.kind.size() - kMutation.size());
    const std::string& name = text(spec.value.at(formatted("{}_name", what)));
    for (size_t i = 0; i < program.inputs.size(); ++i) {
      const Input& input = program.inputs[i];
      if (input.name == name && (input.kind == Input::Kind::Tensor) == (what == "user_input")) {
        return {.updates = program.main.parameters[i]};
      }
    }
    damaged("it updates {}, which it lacks", quote(name));
  }

  std::string path_;
  io::ZipReader archive_;
  std::string root_, model_name_;
  Json weights_, constants_;
  const Json* ranges_ = nullptr;
  std::map<std::string, Buffer> storages_;
  SymbolTable symbols_;
};

}  // namespace

Program read_pt2(const std::string& path) {
  const Buffer file = Buffer::map(path);
  if (!io::is_zip(file.bytes)) {
    fail("{} is not a .pt2 file. Make one with torch.export.export and torch.export.save",
         quote(path));
  }
  try {
    return Reader(file, path).read();
  } catch (const Damaged& error) {
    fail("{} is damaged: {}. {}", quote(path), error.what(), kSaveAgain);
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    fail("{} is damaged: {}. {}", quote(path), printable(trim(cause.substr(cause.find(']') + 1))),
         kSaveAgain);
  }
}

}  // namespace onnxsmith::aten
