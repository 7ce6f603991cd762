#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace onnxsmith::ir {
class Model;
}

namespace onnxsmith::api {

/// The size of a model, with its subgraphs and functions.
struct Summary {
  int64_t nodes = 0;
  /// By type; those of another domain as "domain.type".
  std::map<std::string, int64_t> operators;
  /// The elements of all initializers and Constant nodes.
  int64_t parameters = 0;
  /// Of its files.
  uint64_t bytes = 0;
};

Summary summarize(const ir::Model& model, uint64_t bytes);

}  // namespace onnxsmith::api
