// The descriptive fields that models and nodes keep among their `extras`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/model.h"

namespace onnxsmith::io {

/// Keys and values of `metadata_props`, in the file's order.
using Metadata = std::vector<std::pair<std::string, std::string>>;

Metadata metadata_of(const ir::Model& model);
Metadata metadata_of(const ir::Node& node);
/// Replaces all of it.
void set_metadata(ir::Model& model, const Metadata& metadata);

struct Description {
  std::string domain, doc_string;
  int64_t model_version = 0;
};
Description description_of(const ir::Model& model);

}  // namespace onnxsmith::io
