#include "aten/memory.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/error.h"

namespace onnxsmith::aten {
namespace {

bool is_fresh(const Place& place) { return place.version == place.family->version; }

/// The highest view above `place`, itself included, whose elements may overlap.
Place* highest_overlap(Place* place) {
  Place* highest = nullptr;
  for (; place->base != nullptr; place = place->base) {
    if (place->view.may_overlap()) highest = place;
  }
  return highest;
}

std::vector<const View*> views_between(const Place* top, const Place* bottom) {
  std::vector<const View*> chain;
  for (; bottom != top; bottom = bottom->base) chain.push_back(&bottom->view);
  std::ranges::reverse(chain);
  return chain;
}

}  // namespace

Place* Memory::allocate(Value* value, std::optional<Layout> layout) {
  return &places_.emplace_back(
      Place{.family = &families_.emplace_back(), .layout = std::move(layout), .value = value});
}

Place* Memory::add_view(Place* base, View view, Value* value) {
  const bool shows_all = view.kind != View::Kind::Permute && view.kind != View::Kind::Strided &&
                         value == base->value && view.shape == value->shape();
  if (shows_all) return base;
  auto layout = base->layout ? layout_of_view(view, *base->layout) : std::nullopt;
  return &places_.emplace_back(Place{.base = base,
                                     .view = std::move(view),
                                     .family = base->family,
                                     .layout = std::move(layout),
                                     .value = value,
                                     .version = base->version});
}

Place* Memory::add_possible_view(Place* other, Value* value, std::optional<Layout> layout,
                                 std::string doubt) {
  other->family->doubt = std::move(doubt);
  return &places_.emplace_back(Place{.family = other->family,
                                     .layout = std::move(layout),
                                     .value = value,
                                     .version = other->family->version,
                                     .is_doubtful = true});
}

Place* Memory::storage(Place* place) {
  Place* root = root_of(place);
  const Ints order = root->layout ? axis_order(*root->layout) : Ints{};
  if (!root->layout || !place->layout ||
      same_strides(*root->layout, dense_layout(root->layout->shape, order)) != true) {
    unsupported("it depends on how its input lies in memory. Call .contiguous() on that first");
  }
  const Array in_order = Array(b_, read(root)).transpose(order);
  Place* permuted =
      add_view(root, {.kind = View::Kind::Permute, .shape = in_order.shape(), .axes = order},
               in_order.value());
  const Array flat = in_order.flatten();
  return add_view(permuted, {.shape = flat.shape()}, flat.value());
}

Value* Memory::read(Place* place) {
  std::vector<Place*> stale;
  for (Place* at = place; !is_fresh(*at); at = at->base) {
    if (at->base == nullptr) {
      unsupported("a tensor is used after a write that may or may not have changed it: {}",
                  at->family->doubt);
    }
    stale.push_back(at);
  }
  for (size_t i = stale.size(); i-- > 0;) {
    Place& view = *stale[i];
    view.value = read_view(view.view, {b_, view.base->value}).value();
    view.version = view.family->version;
  }
  return place->value;
}

void Memory::write(Place* place, Value* value, bool is_uniform) {
  Place* overlap = highest_overlap(place);
  if (overlap != nullptr && !is_uniform && !(place->layout && is_free_of_overlap(*place->layout))) {
    unsupported("it writes to a view whose elements may share memory. Call .clone() on that first");
  }
  std::vector<std::pair<Place*, Value*>> changes = {{place, value}};
  try {
    if (overlap != nullptr) {
      const Array base(b_, read(overlap->base));
      const Array whole = write_views(views_between(overlap->base, place), base, {b_, value});
      changes.emplace_back(overlap->base, whole.value());
    }
    while (changes.back().first->base != nullptr) {
      const auto [part, elements] = changes.back();
      const Array whole = write_view(part->view, {b_, read(part->base)}, {b_, elements});
      changes.emplace_back(part->base, whole.value());
    }
  } catch (const Unsupported& error) {
    // This matters only if something reads what is left stale.
    if (is_fresh(*root_of(place))) place->family->doubt = error.what();
  }
  const uint64_t version = ++place->family->version;
  for (const auto& [changed, elements] : changes) {
    changed->value = elements;
    changed->version = version;
  }
}

Value* placed_value(const Datum& datum) {
  const auto* complex = datum.get<Complex>();
  return complex != nullptr ? complex->real : datum.tensor();
}

Place* root_of(Place* place) {
  while (place->base != nullptr) place = place->base;
  return place;
}

bool same_elements(const Place* first, const Place* second) {
  for (; first != second; first = first->base, second = second->base) {
    if (first->base == nullptr || second->base == nullptr || first->view != second->view) {
      return false;
    }
  }
  return true;
}

}  // namespace onnxsmith::aten
