#include "opt/attention/mask.h"

#include <algorithm>

#include "emit/attention.h"
#include "emit/floats.h"
#include "opt/attention/triangle.h"

namespace onnxsmith::opt::attention {
namespace {

using Kind = Mask::Kind;

/// From here down, adding a score to a float32 changes nothing.
constexpr double kAbsorbing = -1e20;
/// From here down, a fill is meant to hide a key. Scores are taken to stay far above it.
constexpr double kHiding = -1e4;

bool fills(const Mask& mask) {
  return mask.kind == Kind::FillWhereTrue || mask.kind == Kind::FillWhereFalse;
}

bool hides_later_keys(const Mask& mask, const Block& block) {
  if (mask.kind == Kind::AtLeast) return false;
  const auto triangle = as_triangle(mask.view, block.query.length, block.key.length);
  if (!triangle) return false;
  if (mask.kind == Kind::Add)
    return triangle->lower == 0 && triangle->upper * mask.number <= kHiding;
  const bool fills_true = mask.kind == Kind::FillWhereTrue;
  return mask.number <= kHiding && (triangle->upper != 0) == fills_true &&
         (triangle->lower != 0) != fills_true;
}

/// Whether no other mask can bring a score down to where `fill` would compete with it.
bool stands_out(const Mask& fill, const Block& block) {
  return std::ranges::all_of(block.masks, [&](const Mask& other) {
    if (&other == &fill) return true;
    if (fills(other)) return other.number == fill.number || other.number < 2 * kAbsorbing;
    // What is added afterwards tells the filled keys apart.
    return other.kind == Kind::Add && &other < &fill && other.number > 0 &&
           emit::lower_bound(other.view.base) * other.number > fill.number / 10;
  });
}

}  // namespace

std::string_view settle_masks(Block& block) {
  std::vector<Mask>& masks = block.masks;
  if (masks.size() == 1 && hides_later_keys(masks.front(), block)) {
    masks.clear();
    block.causal = true;
  }
  std::vector<Mask> settled = masks;
  for (size_t i = 0; i < masks.size(); ++i) {
    const Mask& mask = masks[i];
    if (mask.kind == Kind::Add) {
      if (mask.view.base->dtype() != block.dtype()) return "the mask has another type";
      continue;
    }
    const bool has_range = lowest(block.dtype()) <= kAbsorbing;
    if (mask.number == -emit::kInfinite || (mask.number <= kAbsorbing && has_range)) continue;
    // In a row that is all filled, the keys have equal weights whatever their scores were.
    if (!fills(mask) || mask.number > kHiding || !has_range || !stands_out(mask, block)) {
      return "no addend has the effect of what replaces the scores";
    }
    settled[i].number = kAbsorbing;
  }
  if (!settled.empty() && settled.front().kind == Kind::AtLeast) settled.erase(settled.begin());
  masks = std::move(settled);
  return {};
}

Value* combined_mask(Builder& b, const Block& block) {
  const auto number = [&](double value) { return b.scalar(value, block.dtype()); };
  Value* sum = nullptr;
  for (const Mask& mask : block.masks) {
    Value* term = mask.kind != Kind::AtLeast ? mask.view.build(b) : nullptr;
    if (mask.kind == Kind::Add) {
      term = emit::scaled(b, term, mask.number);
      sum = sum != nullptr ? emit::add(b, sum, term) : term;
    } else if (mask.kind == Kind::AtLeast) {
      if (sum != nullptr) sum = emit::maximum(b, sum, number(mask.number));
    } else if (block.masks.size() == 1 && mask.number == -emit::kInfinite) {
      return mask.kind == Kind::FillWhereTrue ? emit::logical_not(b, term) : term;
    } else {
      Value* kept = sum != nullptr ? sum : number(0);
      sum = mask.kind == Kind::FillWhereTrue ? emit::where(b, term, number(mask.number), kept)
                                             : emit::where(b, term, kept, number(mask.number));
    }
  }
  return sum;
}

}  // namespace onnxsmith::opt::attention
