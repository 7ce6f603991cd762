// Surgery by hand. Whatever is asked, the graph stays in topological order and each node keeps the
// inputs that its operator needs; an edit that would break this throws and changes nothing. Types
// may disagree between two edits, so they are only checked by `finish`.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "api/source.h"
#include "api/surgery/names.h"
#include "api/surgery/writing.h"

namespace onnxsmith::api::surgery {

struct OpenOptions {
  /// Leaves the weights in their files, which must then stay as they are.
  bool map_weights = false;
  bool freeze_initializers = false;
};

struct FinishOptions {
  /// Refuses a node that the edits have made invalid, and an output of unknown type.
  bool check = true;
  /// Whether the types of inner values are written. By default, if the source had any.
  std::optional<bool> value_info;
};

/// A fixed size, an axis's name, or nothing.
using Size = std::variant<std::monostate, int64_t, std::string>;
using Sizes = std::optional<std::vector<Size>>;

/// Arguments are live parts of `model()`.
class Editor {
 public:
  /// An empty graph.
  explicit Editor(int opset);
  Editor(const Source& source, const OpenOptions& options);

  ir::Model& model() const { return *model_; }
  /// Brings the types up to date with the edits.
  void refresh();

  ir::Node& add_node(ir::Graph& graph, const NodeRequest& request);
  ir::Value& add_constant(const Tensor& tensor, const std::optional<std::string>& name);
  ir::Value& add_input(const std::string& name, DType dtype, const Sizes& sizes);
  void add_output(ir::Value& value, const std::optional<std::string>& name);
  /// Those that are outputs already keep their names.
  void set_outputs(const ir::Values& values);

  void set_inputs(ir::Node& node, std::span<const Operand> operands);
  /// Nothing erases it.
  void set_attribute(ir::Node& node, const std::string& name,
                     const std::optional<ir::AttributeValue>& value);
  /// Gives the node that takes its place.
  ir::Node& set_operator(ir::Node& node, const Operator& op);
  /// Gives the value that takes its place, which may be itself.
  ir::Value& set_tensor(ir::Value& value, const Tensor& tensor);
  /// For the model's inputs and the outputs of unknown operators. All other types are inferred.
  void set_type(ir::Value& value, DType dtype, const Sizes& sizes);
  void rename(ir::Value& value, const std::string& name);

  /// Points the readers of `from` at `to`, but for those that compute `to`.
  void replace(ir::Value& from, ir::Value& to);
  /// Nothing may read its outputs.
  void remove(ir::Node& node);
  void clean_up(bool remove_unused_inputs);

  /// Nodes and values keep their ids in it.
  std::unique_ptr<ir::Model> inferred_copy();
  /// Goes on with such a copy, after rules have rewritten it.
  void adopt(std::unique_ptr<ir::Model> rewritten);
  /// A copy to write.
  std::unique_ptr<ir::Model> finish(const FinishOptions& options);

 private:
  explicit Editor(std::unique_ptr<ir::Model> model);

  void note_change(ir::Node& node);
  ir::Type declared_type(DType dtype, const Sizes& sizes, bool is_input) const;

  std::unique_ptr<ir::Model> model_;
  /// As it was read, and inferred.
  std::unique_ptr<ir::Model> original_;
  Names names_;
  bool stale_ = false;
};

Sizes sizes_of(const ir::Type& type);

}  // namespace onnxsmith::api::surgery
