// ONNX files, read and written without loss. Weights never pass through protobuf: the reader gives
// views of the mapped file, and the writer streams them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "ir/model.h"

namespace onnxsmith::io {

// The readers set each value's declared type, but infer nothing.

/// A binary file with its external data, or ONNX's text syntax.
std::unique_ptr<ir::Model> read_model(const std::string& path);
/// Also gives the size of the file and its data files together.
std::unique_ptr<ir::Model> read_model(const std::string& path, uint64_t& bytes);
/// External data is looked for in `folder`, and refused without one.
std::unique_ptr<ir::Model> parse_model(const Buffer& bytes,
                                       const std::optional<std::string>& folder = std::nullopt);
std::unique_ptr<ir::Model> parse_text(std::string_view text);

struct WriteOptions {
  /// Whether weights go to `<path>.data`. By default only if one file would pass protobuf's 2 GB.
  std::optional<bool> external_data;
  /// The files take the place of those that the model was read from, so wait for the disk.
  bool replaces_source = false;
};

struct Written {
  /// Of the model and its data file together.
  uint64_t bytes = 0;
  std::optional<std::string> data_path;
};

// The writers take a legalized model. They leave it as it is but for names: afterwards, each value
// has the name that it has in the file. Where an output needs an Identity, only the file gets one.

/// The files appear whole or not at all, also when they replace the model's own source.
Written write_model(ir::Model& model, const std::string& path, const WriteOptions& options = {});
/// Throws above 2 GB.
std::string serialize_model(ir::Model& model);
std::string print_text(ir::Model& model);

/// A model without its large weights, which it declares as external data that lies in memory.
struct Skeleton {
  std::string bytes;
  std::vector<NamedTensor> weights;
};
Skeleton serialize_skeleton(ir::Model& model);

/// The number of nodes that a file of this model has, subgraphs and Identity for outputs included.
int64_t count_written_nodes(const ir::Model& model);

/// Runs ONNX's checker and strict shape inference, reading no large weight. Throws their finding.
void check_model(ir::Model& model);

}  // namespace onnxsmith::io
