#include "api/inputs.h"

#include <algorithm>
#include <map>
#include <vector>

#include "api/sizes_text.h"
#include "base/error.h"
#include "io/type_proto.h"

namespace onnxsmith::api {
namespace {

class ShapeFixer {
 public:
  explicit ShapeFixer(ir::Model& model) : model_(model) {
    for (ir::Value* input : model.graph().inputs()) {
      inputs_.emplace(input->name, input);
      names_.push_back(input->name);
      if (!input->default_value) required_.push_back(input);
      for (const sym::Expr& dim : input->type.shape.value_or(ir::Shape())) {
        const sym::Symbol* symbol = dim.as_symbol();
        if (symbol != nullptr && !symbol->name.empty() && axes_.emplace(symbol->name, dim).second) {
          names_.push_back(symbol->name);
        }
      }
    }
  }

  void allow_freeing(const std::map<std::string, std::string>& aliases) {
    may_free_ = true;
    for (const auto& [alias, name] : aliases) {
      if (inputs_.contains(name) && inputs_.emplace(alias, inputs_.at(name)).second)
        names_.push_back(alias);
      if (axes_.contains(name)) axes_.emplace(alias, axes_.at(name));
    }
  }

  const std::vector<FreedAxis>& freed() const { return freed_; }

  void read(const std::string& text) {
    const std::vector<AskedShape> shapes = split_shapes(text, names_);
    if (shapes.empty()) fail("the shape is empty. Write it as x:1,3,224,224");
    for (const auto& [name, sizes] : shapes) {
      if (const auto input = inputs_.find(name); input != inputs_.end()) {
        set_shape(*input->second, sizes);
      } else if (const auto axis = axes_.find(name); axis != axes_.end()) {
        const std::vector<AskedSize> size = parse_sizes(sizes, 1);
        if (size.size() != 1)
          fail("{} is an axis, and takes one size, not {}", quote(name), quote(sizes));
        set_size(axis->second, size[0], "the axis " + quote(name));
      } else if (name.empty() && required_.size() == 1) {
        set_shape(*required_[0], sizes);
      } else if (name.empty()) {
        fail("say which input has the shape {}, as in x:1,3. {}", quote(sizes), list_inputs());
      } else {
        fail("the model has no input or dynamic axis {}.{} {}", quote(name), suggest(name, names_),
             list_inputs());
      }
    }
  }

  void apply() {
    for (const FreedAxis& axis : freed_) {
      if (std::ranges::count(bindings_, axis.symbol, &sym::Binding::symbol) > 0)
        fail("the axis {} is both set and given to a fixed axis", quote(axis.name()));
    }
    bind_sizes(model_, bindings_);
  }

 private:
  std::string list_inputs() const {
    std::vector<std::string> parts;
    for (const ir::Value* input : required_)
      parts.push_back(quote(input->name) + " " + printable(to_string(input->type)));
    return "It takes " + (parts.empty() ? "no inputs" : join(parts, ", "));
  }

  void set_shape(ir::Value& input, const std::string& text) {
    if (input.type.kind != ir::Type::Kind::Tensor)
      fail("input {} is no tensor, and so has no shape", quote(input.name));
    const std::vector<AskedSize> sizes = parse_sizes(text, input.has_shape() ? input.rank() : 0);
    if (!input.has_shape()) {
      input.type.shape.emplace();
      while (input.shape().size() < sizes.size()) input.type.shape->push_back(sym::Expr::unknown());
      input.declaration.type.clear();
    }
    if (sizes.size() != input.shape().size()) {
      fail("input {} is {}, but {} has {} sizes", quote(input.name),
           printable(to_string(input.type)), quote(text), sizes.size());
    }
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (may_free_ && input.shape()[axis].is_constant()) {
        free_axis(input, axis, sizes[axis]);
      } else {
        set_size(input.shape()[axis], sizes[axis],
                 formatted("axis {} of {}", axis, quote(input.name)));
      }
    }
  }

  void free_axis(ir::Value& input, size_t axis, const AskedSize& asked) {
    sym::Expr& dim = (*input.type.shape)[axis];
    FreedAxis freed{.was = *dim.constant(), .is_batch = axis == 0};
    if (std::holds_alternative<std::monostate>(asked) || asked == AskedSize(freed.was)) return;
    if (freed.was == 0 || asked == AskedSize(0) || input.default_value) {
      fail("axis {} of {} cannot change, as {}", axis, quote(input.name),
           input.default_value ? "the input has an initializer" : "it is or would be empty");
    }
    std::string name = axis == 0 ? "batch" : formatted("{}_{}", input.name, axis);
    if (const auto* given = std::get_if<std::string>(&asked)) {
      name = *given;
    } else if (std::get<int64_t>(asked) > 0) {
      freed.becomes = std::get<int64_t>(asked);
      name = formatted("{} from {} to {}", axis == 0 ? "batch" : "size", freed.was, *freed.becomes);
    }
    const sym::Expr fresh = sym::Expr::symbol({.name = name, .range = {.min = 1}});
    dim = freed.symbol = axes_.try_emplace(name, fresh).first->second;
    input.declaration.type.clear();
    const auto earlier = std::ranges::find(freed_, freed.symbol, &FreedAxis::symbol);
    if (earlier == freed_.end()) return freed_.push_back(std::move(freed));
    if (earlier->was != freed.was) {
      fail("{} cannot stand for axes of sizes {} and {}. Give them different names", quote(name),
           earlier->was, freed.was);
    }
    earlier->is_batch |= freed.is_batch;
  }

  void set_size(const sym::Expr& dim, const AskedSize& asked, const std::string& label) {
    if (std::holds_alternative<std::monostate>(asked) || asked == AskedSize(-1)) return;
    sym::Expr value;
    if (const auto* name = std::get_if<std::string>(&asked)) {
      value = axes_.try_emplace(*name, sym::Expr::symbol({.name = *name})).first->second;
    } else {
      value = std::get<int64_t>(asked);
    }
    if (dim == value) return;
    if (dim.is_constant()) {
      fail(
          "{} is fixed at {}, and the graph may rely on that. Change it with `onnxsmith edit "
          "--shape`, or export the model again",
          label, *dim.constant());
    }
    const auto earlier = std::ranges::find(bindings_, dim, &sym::Binding::symbol);
    if (earlier == bindings_.end()) {
      bindings_.push_back({dim, value});
    } else if (earlier->value != value) {
      fail("{} cannot be {}: it is {}, which is already set to {}", label,
           printable(to_string(value)), quote(to_string(dim)),
           printable(to_string(earlier->value)));
    }
  }

  ir::Model& model_;
  std::map<std::string, ir::Value*> inputs_;
  ir::Values required_;
  std::map<std::string, sym::Expr> axes_;
  std::vector<std::string> names_;
  std::vector<sym::Binding> bindings_;
  bool may_free_ = false;
  std::vector<FreedAxis> freed_;
};

}  // namespace

void freeze(ir::Value& input) {
  ir::Graph& graph = *input.graph();
  ir::Value* constant = graph.model().new_constant(*input.default_value, input.name);
  constant->initializer_extras = input.initializer_extras;
  input.replace_with(constant);
  std::ranges::replace(graph.initializers, &input, constant);
  graph.remove_input(std::ranges::find(graph.inputs(), &input) - graph.inputs().begin());
}

void freeze_all(ir::Graph& graph) {
  for (ir::Value* input : ir::Values(graph.inputs())) {
    if (input->default_value) freeze(*input);
  }
}

void fix_shapes(ir::Model& model, std::span<const std::string> texts) {
  ShapeFixer fixer(model);
  for (const std::string& text : texts) fixer.read(text);
  fixer.apply();
}

std::vector<FreedAxis> change_shapes(ir::Model& model, std::span<const std::string> texts,
                                     const std::map<std::string, std::string>& aliases) {
  ShapeFixer fixer(model);
  fixer.allow_freeing(aliases);
  for (const std::string& text : texts) fixer.read(text);
  fixer.apply();
  return fixer.freed();
}

void bind_sizes(ir::Model& model, std::span<const sym::Binding> bindings) {
  for (ir::Value* input : model.graph().inputs()) {
    if (!input->has_shape()) continue;
    for (sym::Expr& dim : *input->type.shape) {
      const sym::Expr bound = sym::substitute(dim, bindings);
      if (bound != dim) input->declaration.type.clear();
      dim = bound;
    }
    model.define_symbols(*input);
  }
}

void declare_output_sizes(ir::Model& model) {
  ir::Graph& graph = model.graph();
  for (size_t i = 0; i < graph.ports().size(); ++i) {
    const ir::Value& value = *graph.outputs()[i];
    std::string& declared = graph.port(i).declaration.type;
    ir::Type type = io::TypeDecoder().decode_input(declared);
    if (!value.has_shape() || type.kind != ir::Type::Kind::Tensor) continue;
    if (!type.shape || type.shape->size() != value.shape().size()) type.shape = value.shape();
    for (size_t axis = 0; axis < value.shape().size(); ++axis) {
      const sym::Expr& known = value.shape()[axis];
      const sym::Symbol* symbol = known.as_symbol();
      if (known.is_constant() || (symbol != nullptr && !symbol->name.empty()))
        (*type.shape)[axis] = known;
    }
    declared = io::encode_type(type);
  }
}

}  // namespace onnxsmith::api
