// Opens and writes the models of `onnxsmith.graph`.
#include "bindings/graph.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include <filesystem>

#include "api/surgery/parts.h"
#include "base/error.h"
#include "bindings/convert.h"
#include "bindings/fields.h"
#include "bindings/gil.h"
#include "bindings/workspace.h"
#include "io/onnx.h"

namespace onnxsmith::bindings {
namespace {

Workspace open(const ModelArgument& model, bool map_weights, bool freeze_initializers) {
  api::Source source = to_source(model);
  // The model's unused parts may still point into the bytes.
  if (model.second) source.bytes = Buffer::own({model.second->c_str(), model.second->size()});
  const surgery::OpenOptions options = {map_weights, freeze_initializers};
  return Workspace(
      run_unlocked([&] { return std::make_shared<surgery::Editor>(source, options); }));
}

void save(const Workspace& self, const nb::bytes& name, std::optional<bool> external_data,
          bool check, std::optional<bool> value_info) {
  const std::string path = to_path(name);
  const auto model = self.editor().finish({check, value_info});
  std::error_code ignored;
  const io::WriteOptions options = {.external_data = external_data,
                                    .replaces_source = std::filesystem::exists(path, ignored)};
  run_unlocked([&] { return io::write_model(*model, path, options); });
}

nb::bytes serialize(const Workspace& self, bool check, std::optional<bool> value_info) {
  const auto model = self.editor().finish({check, value_info});
  const std::string bytes = run_unlocked([&] { return io::serialize_model(*model); });
  return nb::bytes(bytes.data(), bytes.size());
}

}  // namespace

ir::Model& Workspace::model() const {
  if (editor_) return editor_->model();
  if (builder_ == nullptr)
    fail("a graph, its nodes and its values last only for the call of their rule or form");
  return builder_->model();
}

surgery::Editor& Workspace::editor() const {
  model();
  if (!editor_) {
    fail(
        "a rule or a form cannot change the graph. It writes new nodes with op(), and returns "
        "the values that are to replace the old");
  }
  if (busy) fail("a graph cannot be changed or saved while rules run on it");
  return *editor_;
}

ir::Graph& Workspace::graph(size_t id) const { return surgery::live_graph(model(), id); }
ir::Node& Workspace::node(size_t id) const { return surgery::live_node(model(), id); }
ir::Value& Workspace::value(size_t id) const { return surgery::live_value(model(), id); }

ir::Value& Workspace::typed_value(size_t id) const {
  ir::Value& found = value(id);
  if (editor_ && found.constant() == nullptr) editor_->refresh();
  return found;
}

Loan::Loan(emit::Builder& builder)
    : object_(nb::cast(Workspace(builder))), workspace_(nb::inst_ptr<Workspace>(object_)) {}

void bind_graph(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Workspace> type(module, "Workspace");
  type.def_static("open", open)
      .def_static("empty",
                  [](int opset) { return Workspace(std::make_shared<surgery::Editor>(opset)); })
      .def("save", save, "path"_a, "external_data"_a.none(), "check"_a, "value_info"_a.none())
      .def("serialize", serialize, "check"_a, "value_info"_a.none());
  bind_queries(type);
  bind_edits(type);
  bind_rules(type);
  bind_tensorrt(type);
}

}  // namespace onnxsmith::bindings
