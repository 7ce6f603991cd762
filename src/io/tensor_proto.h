// TensorProto and SparseTensorProto, to and from tensors.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "io/external_data.h"
#include "io/wire.h"
#include "ir/type.h"
#include "tensor/tensor.h"

namespace onnxsmith::io {

struct StoredTensor {
  std::string_view name;
  Tensor tensor;
  /// Serialized fields that mean nothing to us.
  std::string extras;
};

/// `proto` lies in `file`. Wherever the encoding allows, the tensor is a view.
StoredTensor decode_tensor(std::string_view proto, const Buffer& file, DataFolder& folder);

struct StoredSparseTensor {
  std::string_view name;
  ir::Type type;
  /// Depends on no data file.
  std::string proto;
};
StoredSparseTensor decode_sparse_tensor(std::string_view proto, const Buffer& file,
                                        DataFolder& folder);
wire::Message rename_sparse_tensor(std::string_view proto, std::string_view name);

struct ExternalPlace {
  std::string_view location;
  uint64_t offset = 0;
};
/// Holds the elements, unless they have another place.
wire::Message encode_tensor(const Tensor& tensor, std::string_view name,
                            const std::optional<ExternalPlace>& place = std::nullopt);

}  // namespace onnxsmith::io
