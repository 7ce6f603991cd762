#pragma once

#include <cstddef>
#include <functional>

namespace onnxsmith {

/// How many cores this process may use.
size_t core_count();

/// Calls `body(index, worker)` for each index below `count`, handing them out in order. `worker` is
/// below `core_count()`, and no two calls that overlap share one. The first exception stops the
/// loop and is rethrown. No thread outlives the call, so the process may fork afterwards. A loop
/// inside another runs on its caller's thread.
void parallel_for(size_t count, const std::function<void(size_t index, size_t worker)>& body);

}  // namespace onnxsmith
