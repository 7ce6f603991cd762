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

/// `change(x, y)`, for each part of complex tensors.
template <typename Change>
Datum each_part(Builder& b, const Datum& x, const Datum& y, Change change) {
  const auto apply = [&](Value* first, Value* second) {
    return change(Array(b, first), Array(b, second)).value();
  };
  const auto* complex = x.get<Complex>();
  if (complex == nullptr) return apply(x.tensor(), y.tensor());
  return Complex{apply(complex->real, real_part(y)), apply(complex->imag, y.get<Complex>()->imag)};
}

Datum shown_by(Builder& b, const View& view, const Datum& base) {
  return each_part(b, base, base, [&](const Array& x, const Array&) { return read_view(view, x); });
}

}  // namespace

Place* Memory::allocate(Datum tensor, std::optional<Layout> layout) {
  return &places_.emplace_back(Place{.family = &families_.emplace_back(),
                                     .layout = std::move(layout),
                                     .tensor = std::move(tensor)});
}

Place* Memory::add_view(Place* base, View view, Datum tensor) {
  const bool shows_all = view.kind != View::Kind::Permute && view.kind != View::Kind::Strided &&
                         same_tensor(tensor, base->tensor);
  if (shows_all) return base;
  auto layout = base->layout ? layout_of_view(view, *base->layout) : std::nullopt;
  return &places_.emplace_back(Place{.base = base,
                                     .view = std::move(view),
                                     .family = base->family,
                                     .layout = std::move(layout),
                                     .tensor = std::move(tensor),
                                     .version = base->version});
}

Place* Memory::add_possible_view(Place* other, Datum tensor, std::optional<Layout> layout,
                                 std::string doubt) {
  other->family->doubt = std::move(doubt);
  return &places_.emplace_back(Place{.family = other->family,
                                     .layout = std::move(layout),
                                     .tensor = std::move(tensor),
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
  View permute = {.kind = View::Kind::Permute, .axes = order};
  for (const int64_t axis : order) permute.shape.push_back(root->shape()[axis]);
  Place* in_order = add_view(root, permute, shown_by(b_, permute, read(root)));
  const View flatten = {.shape = {sym::product(root->shape())}};
  return add_view(in_order, flatten, shown_by(b_, flatten, in_order->tensor));
}

const Datum& Memory::read(Place* place) {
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
    view.tensor = shown_by(b_, view.view, view.base->tensor);
    view.version = view.family->version;
  }
  return place->tensor;
}

void Memory::write(Place* place, const Datum& tensor, bool is_uniform) {
  Place* overlap = highest_overlap(place);
  if (overlap != nullptr && !is_uniform && !(place->layout && is_free_of_overlap(*place->layout))) {
    unsupported("it writes to a view whose elements may share memory. Call .clone() on that first");
  }
  std::vector<std::pair<Place*, Datum>> changes = {{place, tensor}};
  const auto pass_up_to = [&](Place* base) {
    const std::vector<const View*> chain = views_between(base, changes.back().first);
    const auto put = [&](const Array& whole, const Array& part) {
      return chain.size() == 1 ? write_view(*chain[0], whole, part)
                               : write_views(chain, whole, part);
    };
    changes.emplace_back(base, each_part(b_, read(base), changes.back().second, put));
  };
  try {
    if (overlap != nullptr) pass_up_to(overlap->base);
    while (Place* base = changes.back().first->base) pass_up_to(base);
  } catch (const Unsupported& error) {
    // This matters only if something reads what is left stale.
    if (is_fresh(*root_of(place))) place->family->doubt = error.what();
  }
  const uint64_t version = ++place->family->version;
  for (const auto& [changed, elements] : changes) {
    changed->tensor = elements;
    changed->version = version;
  }
}

bool same_tensor(const Datum& first, const Datum& second) {
  const auto imaginary = [](const Datum& x) {
    return x.get<Complex>() != nullptr ? x.get<Complex>()->imag : nullptr;
  };
  return real_part(first) == real_part(second) && imaginary(first) == imaginary(second);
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
