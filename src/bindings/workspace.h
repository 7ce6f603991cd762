// What Python's graphs, nodes and values refer to. They hold only ids, which are checked at each
// use, so nothing that Python keeps can dangle. All calls hold the GIL.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "api/surgery/editor.h"
#include "bindings/module.h"
#include "emit/builder.h"

namespace onnxsmith::bindings {

namespace surgery = api::surgery;

class Workspace {
 public:
  /// A model of its own, which takes any edit.
  explicit Workspace(std::shared_ptr<surgery::Editor> editor) : editor_(std::move(editor)) {}
  /// The model that a rule or a custom form is called on. It can be read, and gets new nodes.
  explicit Workspace(emit::Builder& builder) : builder_(&builder) {}

  /// Null unless the model is lent.
  emit::Builder* builder() const { return builder_; }
  void close() { builder_ = nullptr; }

  // These throw if there is nothing to give.
  ir::Model& model() const;
  surgery::Editor& editor() const;
  ir::Graph& graph(size_t id) const;
  ir::Node& node(size_t id) const;
  ir::Value& value(size_t id) const;
  /// With its type up to date.
  ir::Value& typed_value(size_t id) const;

  /// Rules are at work on a clone, which will replace the model.
  bool busy = false;

 private:
  std::shared_ptr<surgery::Editor> editor_;
  emit::Builder* builder_ = nullptr;
};

/// Lends a builder's model to Python until its own end. The GIL must be held throughout.
class Loan {
 public:
  explicit Loan(emit::Builder& builder);
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() { workspace_->close(); }

  const nb::object& object() const { return object_; }
  const Workspace& workspace() const { return *workspace_; }

 private:
  nb::object object_;
  Workspace* workspace_;
};

/// Of nodes or values. Absent for null.
template <typename Part>
std::vector<std::optional<size_t>> ids_of(const std::vector<Part*>& parts) {
  std::vector<std::optional<size_t>> ids;
  for (const Part* part : parts) {
    ids.push_back(part != nullptr ? std::optional(part->id()) : std::nullopt);
  }
  return ids;
}

void bind_queries(nb::class_<Workspace>& type);
void bind_edits(nb::class_<Workspace>& type);
void bind_rules(nb::class_<Workspace>& type);
void bind_tensorrt(nb::class_<Workspace>& type);

}  // namespace onnxsmith::bindings
