#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/files.h"
#include "tensor/tensor.h"

namespace onnxsmith::tensor {

/// A tensor and the offset in a file where its raw bytes go.
struct Placement {
  Tensor tensor;
  uint64_t offset = 0;
};

/// Evaluates and writes the tensors on all cores, a block at a time, under a progress bar. Stored
/// bytes go straight to the file, and mapped pages are released once they are written.
void write_tensors(OutputFile& file, std::span<const Placement> placements,
                   const std::string& label = "Writing weights");

}  // namespace onnxsmith::tensor
