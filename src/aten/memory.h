// Turns writes into values. Tensors that share elements form a tree of views. A write goes up to
// the root and makes all other views stale; each is taken from its base again when it is next read.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "aten/strides.h"

namespace onnxsmith::aten {

/// The tensors that a write may reach.
struct Family {
  /// Counts the writes.
  uint64_t version = 0;
  /// Why a stale root cannot be brought up to date.
  std::string doubt;
};

/// Where a tensor lives.
struct Place {
  /// Null for a root. A family has several roots if it is not known whether they share elements.
  Place* base = nullptr;
  View view;
  Family* family = nullptr;
  std::optional<Layout> layout;
  /// What it held at `version`: a real or a complex tensor.
  Datum tensor;
  uint64_t version = 0;
  /// Of a root: it may be a part of some larger storage.
  bool is_doubtful = false;

  const Shape& shape() const { return real_part(tensor)->shape(); }
};

class Memory {
 public:
  explicit Memory(Builder& builder) : b_(builder) {}

  /// A tensor that shares nothing.
  Place* allocate(Datum tensor, std::optional<Layout> layout);
  /// `base` has just been read, and `tensor` is what the view shows of it.
  Place* add_view(Place* base, View view, Datum tensor);
  /// A tensor that may or may not share elements with `other`. After a write to either, reading the
  /// other one is refused, with `doubt` as the cause.
  Place* add_possible_view(Place* other, Datum tensor, std::optional<Layout> layout,
                           std::string doubt);
  /// The storage of a tensor, as a vector.
  Place* storage(Place* place);

  const Datum& read(Place* place);
  /// `is_uniform` says that all elements of `tensor` are equal, so the place may overlap itself.
  void write(Place* place, const Datum& tensor, bool is_uniform);

 private:
  Builder& b_;
  std::deque<Place> places_;
  std::deque<Family> families_;
};

/// Whether both are the same value, or the same two.
bool same_tensor(const Datum& first, const Datum& second);
Place* root_of(Place* place);
/// True only if the two are the same views of the same tensor.
bool same_elements(const Place* first, const Place* second);

}  // namespace onnxsmith::aten
