#pragma once

#include <cstdint>

namespace onnxsmith {

/// The bytes that this process may still take: ONNXSMITH_MEMORY_MB if that is set, and else the
/// least of what the system, the control group and the limit on address space leave.
uint64_t available_memory();

}  // namespace onnxsmith
