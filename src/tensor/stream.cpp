#include "tensor/stream.h"

#include <algorithm>
#include <vector>

#include "base/parallel.h"
#include "base/progress.h"
#include "tensor/recipe.h"

namespace onnxsmith::tensor {
namespace {

constexpr int64_t kHugePage = 2 << 20;

/// A range of one tensor's bytes.
struct Block {
  const Placement* placement;
  int64_t start;
  int64_t length;
};

}  // namespace

void write_tensors(OutputFile& file, std::span<const Placement> placements,
                   const std::string& label) {
  uint64_t total = 0;
  uint64_t end = 0;
  for (const auto& [tensor, offset] : placements) {
    total += tensor.byte_size();
    end = std::max(end, offset + tensor.byte_size());
  }
  file.reserve(end);

  std::vector<Block> blocks;
  int64_t longest = 0;
  for (const Placement& placement : placements) {
    const Recipe& recipe = *placement.tensor.recipe();
    // Stored bytes can be cut anywhere, so they are cut where the file's largest pages end.
    const bool stored = recipe.stored().has_value();
    const int64_t origin = stored ? static_cast<int64_t>(placement.offset) : 0;
    const int64_t block =
        stored ? kHugePage : block_length(recipe, kBlockBytes / recipe.width) * recipe.width;
    for_each_block(origin, static_cast<int64_t>(placement.tensor.byte_size()), block,
                   [&](int64_t start, int64_t length) {
                     blocks.push_back({&placement, start - origin, length});
                     longest = std::max(longest, length);
                   });
  }

  Progress progress(label, total);
  std::vector<Scratch> buffers(core_count());
  parallel_for(blocks.size(), [&](size_t index, size_t worker) {
    const auto [placement, start, length] = blocks[index];
    if (const auto stored = placement->tensor.stored()) {
      const Buffer part = stored->part(start, length);
      file.write_at(placement->offset + start, part.bytes);
      part.release();
    } else {
      if (!buffers[worker]) buffers[worker] = scratch(longest);
      const std::span<std::byte> bytes(buffers[worker].get(), length);
      placement->tensor.read(start, bytes);
      file.write_at(placement->offset + start, bytes);
    }
    progress.advance(length);
  });
}

}  // namespace onnxsmith::tensor
