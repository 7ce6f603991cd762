// Recipes that read other tensors in order: concatenation, casts and arithmetic.
#include <utility>

#include "tensor/convert.h"
#include "tensor/recipe.h"
#include "tensor/recipes.h"

namespace onnxsmith::tensor {
namespace {

/// So many elements of each operand stay in the fastest caches between the steps of a recipe.
constexpr int64_t kChunkLength = 8192;

bool same_recipe(const Tensor& a, const Tensor& b) {
  return a.recipe() == b.recipe() || a.recipe()->same_as(*b.recipe());
}

class Joined final : public Recipe {
 public:
  Joined(Ints dims, int64_t rows, std::vector<Tensor> parts)
      : Recipe(parts[0].dtype(), std::move(dims)), rows_(rows), parts_(std::move(parts)) {
    starts_.push_back(0);
    int64_t rows_at_once = 1;
    for (const Tensor& part : parts_) {
      add_operand(part);
      starts_.push_back(starts_.back() + part.size() / rows_);
      rows_at_once = std::max(rows_at_once, part.recipe()->grain / (part.size() / rows_));
    }
    if (rows_at_once > 1) grain = std::min(rows_at_once * row_length(), kLongestGrain);
  }

  void read(int64_t first, int64_t count, std::byte* out) const override {
    const int64_t row = row_length();
    while (count > 0) {
      const int64_t whole_rows =
          first % row == 0 ? std::min(count, block_length(*this, kChunkLength * 8)) / row : 0;
      const int64_t length = whole_rows > 1 ? read_rows(first / row, whole_rows, out)
                                            : read_in_part(first, count, out);
      first += length;
      count -= length;
      out += length * width;
    }
  }
  bool same_as(const Recipe& other) const override {
    const auto* that = dynamic_cast<const Joined*>(&other);
    return that != nullptr && that->rows_ == rows_ &&
           std::equal(parts_.begin(), parts_.end(), that->parts_.begin(), that->parts_.end(),
                      same_recipe);
  }
  Tensor reshaped(Ints to) const override { return make_joined(std::move(to), rows_, parts_); }

  std::optional<Tensor> picked(const Picks& picks) const override {
    // After a reshape, the parts may no longer meet along one axis.
    size_t axis = 0;
    int64_t outer = 1;
    while (outer * dims[axis] <= rows_) outer *= dims[axis++];
    const int64_t inner = size / outer / dims[axis];
    const auto misaligned = [&](int64_t start) { return start % inner != 0; };
    if (outer != rows_ || std::any_of(starts_.begin(), starts_.end(), misaligned)) {
      return std::nullopt;
    }

    const auto is_joined = [&](const Pick& p) { return p.axis == static_cast<int64_t>(axis); };
    const auto position = std::find_if(picks.begin(), picks.end(), is_joined) - picks.begin();
    const Pick wanted = picks[position];
    std::vector<Tensor> pieces;
    for (int64_t done = 0; done < wanted.count;) {
      const int64_t at = wanted.start + done * wanted.step;
      const size_t part = part_at(at * inner);
      Ints part_dims = dims;
      part_dims[axis] = (starts_[part + 1] - starts_[part]) / inner;
      Picks part_picks = picks;
      Pick& own = part_picks[position];
      own.start = at - starts_[part] / inner;
      own.count = wanted.count - done;
      if (own.step > 0)
        own.count = std::min(own.count, (part_dims[axis] - 1 - own.start) / own.step + 1);
      if (own.step < 0) own.count = std::min(own.count, own.start / -own.step + 1);
      done += own.count;
      pieces.push_back(pick(reshape(parts_[part], part_dims), part_picks));
    }
    return concat(pieces, position);
  }

 private:
  int64_t row_length() const { return starts_.back(); }
  size_t part_at(int64_t column) const {
    return std::upper_bound(starts_.begin(), starts_.end(), column) - starts_.begin() - 1;
  }

  /// Reads up to the end of one part's row, and returns how many elements that was.
  int64_t read_in_part(int64_t first, int64_t count, std::byte* out) const {
    const int64_t column = first % row_length();
    const size_t part = part_at(column);
    const int64_t columns = starts_[part + 1] - starts_[part];
    const int64_t length = std::min(count, starts_[part + 1] - column);
    parts_[part].recipe()->read(first / row_length() * columns + column - starts_[part], length,
                                out);
    return length;
  }

  /// Reads each part once for all the rows, which a transposed part needs to be fast.
  int64_t read_rows(int64_t first_row, int64_t rows, std::byte* out) const {
    const Scratch buffer = scratch(rows * row_length() * width);
    for (size_t part = 0; part < parts_.size(); ++part) {
      const int64_t columns = starts_[part + 1] - starts_[part];
      parts_[part].recipe()->read(first_row * columns, rows * columns, buffer.get());
      kernels().copy_plane(1, {rows, columns * width, columns * width, 1, row_length() * width},
                           buffer.get(), out + starts_[part] * width);
    }
    return rows * row_length();
  }

  int64_t rows_;
  std::vector<Tensor> parts_;
  /// The column at which each part starts, then the length of a row.
  Ints starts_;
};

class Cast final : public Recipe {
 public:
  Cast(Tensor source, DType to) : Recipe(to, source.dims()), source_(std::move(source)) {
    add_operand(source_);
  }

  void read(int64_t first, int64_t count, std::byte* out) const override {
    const Recipe& source = *source_.recipe();
    const int64_t chunk = block_length(*this, kChunkLength);
    const Scratch buffer = scratch(std::min(chunk, count) * source.width);
    for_each_block(first, count, chunk, [&](int64_t at, int64_t length) {
      source.read(at, length, buffer.get());
      convert(source.dtype, buffer.get(), dtype, out + (at - first) * width, length);
    });
  }
  bool same_as(const Recipe& other) const override {
    const auto* that = dynamic_cast<const Cast*>(&other);
    return that != nullptr && that->dtype == dtype && same_recipe(that->source_, source_);
  }
  Tensor reshaped(Ints to) const override {
    return make_cast(reshape(source_, std::move(to)), dtype);
  }
  std::optional<Tensor> picked(const Picks& picks) const override {
    return make_cast(pick(source_, picks), dtype);
  }

 private:
  Tensor source_;
};

/// Takes float32 or float64 operands of equal dimensions.
class Combined final : public Recipe {
 public:
  Combined(Arithmetic operation, Tensor a, Tensor b)
      : Recipe(a.dtype(), a.dims()), operation_(operation), a_(std::move(a)), b_(std::move(b)) {
    add_operand(a_);
    add_operand(b_);
  }

  void read(int64_t first, int64_t count, std::byte* out) const override {
    const auto combine = width == 4 ? kernels().combine_floats : kernels().combine_doubles;
    const int64_t b_chunk = block_length(*b_.recipe(), kChunkLength);
    const Scratch buffer = scratch(std::min(b_chunk, count) * width);
    const auto apply_b = [&](int64_t at, int64_t length) {
      std::byte* target = out + (at - first) * width;
      b_.recipe()->read(at, length, buffer.get());
      combine(operation_, target, buffer.get(), target, length);
    };
    for_each_block(first, count, block_length(*this, kChunkLength),
                   [&](int64_t at, int64_t length) {
                     a_.recipe()->read(at, length, out + (at - first) * width);
                     for_each_block(at, length, b_chunk, apply_b);
                   });
  }
  bool same_as(const Recipe& other) const override {
    const auto* that = dynamic_cast<const Combined*>(&other);
    return that != nullptr && that->operation_ == operation_ && same_recipe(that->a_, a_) &&
           same_recipe(that->b_, b_);
  }
  Tensor reshaped(Ints to) const override {
    return make_combined(operation_, reshape(a_, to), reshape(b_, to));
  }
  std::optional<Tensor> picked(const Picks& picks) const override {
    return make_combined(operation_, pick(a_, picks), pick(b_, picks));
  }

 private:
  Arithmetic operation_;
  Tensor a_;
  Tensor b_;
};

}  // namespace

Tensor make_joined(Ints dims, int64_t rows, std::vector<Tensor> parts) {
  return Tensor(std::make_shared<Joined>(std::move(dims), rows, std::move(parts)));
}

Tensor make_cast(const Tensor& source, DType to) {
  return Tensor(std::make_shared<Cast>(source, to));
}

Tensor make_combined(Arithmetic operation, const Tensor& a, const Tensor& b) {
  return Tensor(std::make_shared<Combined>(operation, a, b));
}

}  // namespace onnxsmith::tensor
