#include "opt/attention/cache.h"

#include "opt/layout/families.h"

namespace onnxsmith::opt::attention {
namespace {

std::optional<Cached> as_cached(Value* present, const Node& reader) {
  const Node* concat = layout::shaped_producer(present, Op::Concat);
  if (concat == nullptr || concat->inputs().size() != 2 || present->rank() != 4 ||
      layout::axis_of(*concat) != 2 || &concat->graph() != &reader.graph()) {
    return std::nullopt;
  }
  Value* fresh = concat->input(1);
  const bool one_for_each_query = fresh->has_shape() && fresh->dim(2) == reader.input(0)->dim(-2);
  return one_for_each_query ? std::optional<Cached>({concat->input(0), fresh, present})
                            : std::nullopt;
}

}  // namespace

Outcome Cache::replace(const Node& reader, const Values& outputs) const {
  return {.patch = {{reader.output(), outputs[0]},
                    {key.present, outputs[1]},
                    {value.present, outputs[2]}}};
}

std::optional<Cache> find_cache(const Node& reader) {
  if (reader.outputs().size() != 1 || !layout::is_shaped(reader) || reader.input(0)->rank() < 3) {
    return std::nullopt;
  }
  const auto key = as_cached(reader.input(1), reader);
  const auto value = as_cached(reader.input(2), reader);
  if (!key || !value || key->present == value->present) return std::nullopt;
  return Cache{*key, *value};
}

}  // namespace onnxsmith::opt::attention
