// A program's signature: its inputs with their sizes, its weights, and its outputs.
#include "aten/pt2/reader.h"

#include <algorithm>
#include <utility>

#include "aten/capture.h"
#include "aten/pt2/archive.h"
#include "aten/pt2/graph.h"

namespace onnxsmith::aten::pt2 {
namespace {

using sym::Expr;

constexpr std::string_view kSaveAgain = "Save it again with torch.export.save";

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
  Reader(const std::string& path, NeedsTypes needs_types)
      : archive_(path),
        model_(archive_.model()),
        weights_(archive_.table("weights")),
        constants_(archive_.table("constants")),
        needs_types_(needs_types) {}

  Program read() {
    const Json& graph = model_.at("graph_module").at("graph");
    const Json& signature = model_.at("graph_module").at("signature");
    const auto& input_specs = items(signature.at("input_specs"));
    const auto& output_specs = items(signature.at("output_specs"));
    if (input_specs.size() != items(graph.at("inputs")).size() ||
        output_specs.size() != items(graph.at("outputs")).size()) {
      damaged("its signature does not match its graph");
    }
    Program program;
    for (size_t i = 0; i < input_specs.size(); ++i) {
      const std::string name = name_of(read_argument(choice(graph.at("inputs")[i]), context()));
      program.inputs.push_back(read_input(choice(input_specs[i]), name, graph));
    }
    program.main = read_block(graph, context());
    for (size_t i = 0; i < output_specs.size(); ++i) {
      program.outputs.push_back(read_output(choice(output_specs[i]), program));
      if (choice(output_specs[i]).kind == "token") program.main.results[i] = {};
    }
    return program;
  }

 private:
  Context context() const { return {&symbols_, needs_types_}; }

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

    const Buffer& storage = archive_.storage(in_weights != nullptr ? "weights" : "constants",
                                             text(payload->at("path_name")));
    if (storage.bytes.empty() && std::ranges::count(dims, 0) == 0) {
      fail("the weight {} was saved without values, as a fake or meta tensor is. {}", quote(name),
           "Load the weights before you export");
    }
    try {
      input.data = Tensor::strided(input.dtype, dims, input.strides, input.storage_offset, storage);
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
    const Json* bounds = member(model_.at("range_constraints"), symbol);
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
      return {.kind = Input::Kind::Literal, .literal = read_argument(argument, context())};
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
            .literal = read_argument(choice(value.at("value")), context())};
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

  Archive archive_;
  Json model_, weights_, constants_;
  NeedsTypes needs_types_;
  SymbolTable symbols_;
};

}  // namespace

Program read_program(const std::string& path, NeedsTypes needs_types) {
  try {
    return Reader(path, needs_types).read();
  } catch (const Damaged& error) {
    fail("{} is damaged: {}. {}", quote(path), error.what(), kSaveAgain);
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    fail("{} is damaged: {}. {}", quote(path), printable(trim(cause.substr(cause.find(']') + 1))),
         kSaveAgain);
  }
}

}  // namespace onnxsmith::aten::pt2
