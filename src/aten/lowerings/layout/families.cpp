#include "aten/lowerings/layout/families.h"

#include "aten/lowerings/layout/common.h"

namespace onnxsmith::aten {

void register_layout(Registry& registry) {
  layout::register_views(registry);
  layout::register_copies(registry);
  layout::register_joins(registry);
  layout::register_rearrangements(registry);
  layout::register_indexing(registry);
  layout::register_scatters(registry);
}

}  // namespace onnxsmith::aten
