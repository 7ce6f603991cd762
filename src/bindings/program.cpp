// Fills an aten::Program from the plain tuples that `_torch/program.py` makes of an FX graph.
#include "aten/program.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <map>
#include <utility>

#include "aten/capture.h"
#include "aten/lower.h"
#include "aten/sympy.h"
#include "base/error.h"
#include "bindings/module.h"

namespace onnxsmith::bindings {
namespace {

std::string_view text(nb::handle string) { return nb::cast<std::string_view>(string); }

class BlockReader {
 public:
  explicit BlockReader(const aten::SymbolTable& symbols) : symbols_(symbols) {}

  /// (parameters, instructions, results)
  aten::Block block(nb::handle fields) {
    aten::Block block = {.parameters = nb::cast<std::vector<std::string>>(fields[0])};
    for (const nb::handle item : fields[1]) block.instructions.push_back(instruction(item));
    for (const nb::handle item : fields[2]) block.results.push_back(argument(item));
    return block;
  }

  /// A plain value, a list, or a tagged one: ("ref", name), ("dtype", code), ("tensor", tensor),
  /// ("block", block).
  aten::Argument argument(nb::handle item) {
    if (item.is_none()) return {};
    if (nb::isinstance<nb::bool_>(item)) return {nb::cast<bool>(item)};
    if (nb::isinstance<nb::int_>(item)) {
      if (int64_t number = 0; nb::try_cast(item, number)) return {number};
      return {nb::cast<double>(item)};
    }
    if (nb::isinstance<nb::float_>(item)) return {nb::cast<double>(item)};
    if (nb::isinstance<nb::str>(item)) return {std::string(text(item))};
    if (nb::isinstance<nb::list>(item)) {
      aten::Arguments items;
      for (const nb::handle element : item) items.push_back(argument(element));
      return {std::move(items)};
    }
    const std::string_view tag = text(item[0]);
    if (tag == "ref") return {aten::Ref{std::string(text(item[1]))}};
    if (tag == "tensor") return {nb::cast<Tensor>(item[1])};
    if (tag == "dtype") return {dtype_from_code(nb::cast<int64_t>(item[1]))};
    return {std::make_shared<const aten::Block>(block(item[1]))};
  }

 private:
  /// (result, target, argument names, arguments, module, traceback), and for an operator without a
  /// lowering what `captured` reads.
  aten::Instruction instruction(nb::handle fields) {
    aten::Instruction instruction = {.target = aten::target_name(text(fields[1])),
                                     .results = {std::string(text(fields[0]))},
                                     .origin = origin(text(fields[4]), text(fields[5]))};
    const nb::object names = fields[2];
    for (const nb::handle item : fields[3]) {
      instruction.arguments.push_back(
          {std::string(text(names[instruction.arguments.size()])), argument(item)});
    }
    if (nb::len(fields) > 6) instruction.captured = captured(fields[6]);
    return instruction;
  }

  /// (whether it is a list, items). An item is (dtype, sizes), or None if it is no tensor.
  aten::CapturedResult captured(nb::handle fields) const {
    aten::CapturedResult result = {.is_list = nb::cast<bool>(fields[0])};
    for (const nb::handle item : fields[1]) {
      ir::Type& type = result.types.emplace_back();
      if (item.is_none()) continue;
      type = ir::Type::tensor(dtype_from_code(nb::cast<int64_t>(item[0])), ir::Shape());
      for (const nb::handle size : item[1]) {
        type.shape->push_back(nb::isinstance<nb::str>(size)
                                  ? aten::captured_size(text(size), symbols_)
                                  : nb::cast<int64_t>(size));
      }
    }
    return result;
  }

  std::shared_ptr<const ir::Origin> origin(std::string_view module, std::string_view traceback) {
    const auto [source, is_new] = sources_.try_emplace(traceback);
    if (is_new) source->second = aten::user_source_line(traceback);
    return std::make_shared<const ir::Origin>(ir::Origin{std::string(module), source->second});
  }

  const aten::SymbolTable& symbols_;
  /// By traceback. Python keeps those alive while we read.
  std::map<std::string_view, std::string> sources_;
};

aten::Input::Kind input_kind(std::string_view kind) {
  using Kind = aten::Input::Kind;
  static const std::map<std::string_view, Kind> kinds = {
      {"tensor", Kind::Tensor},       {"integer", Kind::Integer}, {"literal", Kind::Literal},
      {"parameter", Kind::Parameter}, {"buffer", Kind::Buffer},   {"constant", Kind::Constant}};
  return kinds.at(kind);
}

/// ("tensor" or "integer", name, dtype, sizes, strides, offset), ("literal", name, argument), or
/// (kind, name, tensor, strides, offset). A size is an integer or sympy's `srepr`.
aten::Input read_input(nb::handle fields, aten::SymbolTable& symbols) {
  using Kind = aten::Input::Kind;
  aten::Input input = {.kind = input_kind(text(fields[0])), .name = std::string(text(fields[1]))};
  if (input.kind == Kind::Literal) {
    input.literal = BlockReader(symbols).argument(fields[2]);
    return input;
  }
  if (input.kind == Kind::Tensor || input.kind == Kind::Integer) {
    input.dtype = dtype_from_code(nb::cast<int64_t>(fields[2]));
    for (const nb::handle size : fields[3]) {
      input.shape.push_back(nb::isinstance<nb::str>(size) ? aten::parse_sympy(text(size), symbols)
                                                          : nb::cast<int64_t>(size));
    }
  } else {
    input.data = nb::cast<Tensor>(fields[2]);
    input.dtype = input.data->dtype();
    input.shape = ir::to_shape(input.data->dims());
  }
  input.strides = nb::cast<Ints>(fields[nb::len(fields) - 2]);
  input.storage_offset = nb::cast<int64_t>(fields[nb::len(fields) - 1]);
  return input;
}

/// Each is (PyTorch's names for it, our name, min, max, example, whether it is an input's axis 0).
/// Only an integer argument has a negative min.
aten::SymbolTable read_symbols(const nb::list& rows) {
  aten::SymbolTable symbols;
  for (const nb::handle row : rows) {
    const auto bound = [&](size_t i) { return nb::cast<std::optional<int64_t>>(row[i]); };
    const sym::Range range = {bound(2).value_or(0), bound(3).value_or(sym::Range().max)};
    const sym::Expr symbol =
        sym::Expr::symbol({.name = std::string(text(row[1])),
                           .range = range.min < 0 ? range : aten::size_range(range),
                           .example = bound(4),
                           .presumed_positive = nb::cast<bool>(row[5])});
    for (const nb::handle alias : row[0]) symbols.emplace(text(alias), symbol);
  }
  return symbols;
}

void read_program(aten::Program* place, const nb::tuple& main, const nb::list& symbol_rows,
                  const nb::list& inputs, const std::vector<std::optional<std::string>>& updates) {
  aten::SymbolTable symbols = read_symbols(symbol_rows);
  aten::Program program = {.main = BlockReader(symbols).block(main)};
  for (const nb::handle input : inputs) program.inputs.push_back(read_input(input, symbols));
  for (const auto& parameter : updates) program.outputs.push_back({.updates = parameter});
  std::construct_at(place, std::move(program));
}

bool has_lowering(std::string_view target, const std::vector<std::string>& argument_names) {
  aten::Instruction call = {.target = aten::target_name(target)};
  for (const std::string& name : argument_names) call.arguments.push_back({.name = name});
  return aten::has_lowering(call);
}

}  // namespace

void bind_program(nb::module_& module) {
  nb::class_<aten::Program>(module, "Program").def("__init__", read_program);
  module.def("has_lowering", has_lowering);
  module.def("user_source_line", aten::user_source_line);
}

}  // namespace onnxsmith::bindings
