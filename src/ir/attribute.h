#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tensor/tensor.h"

namespace onnxsmith::ir {

class Graph;

/// A serialized AttributeProto that only passes through: a sparse tensor, a type, or a reference to
/// an attribute of the enclosing function.
struct OpaqueAttribute {
  std::string proto;
  bool operator==(const OpaqueAttribute&) const = default;
};

using AttributeValue = std::variant<int64_t, float, std::string, Tensor, Graph*, Ints,
                                    std::vector<float>, std::vector<std::string>,
                                    std::vector<Tensor>, std::vector<Graph*>, OpaqueAttribute>;

struct Attribute {
  std::string name;
  AttributeValue value;
  /// Serialized fields of the AttributeProto that mean nothing to us.
  std::string extras;
};

/// In the order in which they were set: `{{"axis", 1}, {"perm", Ints{1, 0}}}`.
class Attributes {
 public:
  Attributes();
  Attributes(std::initializer_list<Attribute> items);
  Attributes(const Attributes&);
  Attributes(Attributes&&) noexcept;
  Attributes& operator=(const Attributes&);
  Attributes& operator=(Attributes&&) noexcept;
  ~Attributes();

  const Attribute* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  /// Null if it is absent or of another type.
  template <typename T>
  const T* get(std::string_view name) const {
    const Attribute* found = find(name);
    return found != nullptr ? std::get_if<T>(&found->value) : nullptr;
  }

  // These give `otherwise` if it is absent, and throw if it has another type.
  int64_t integer(std::string_view name, int64_t otherwise) const;
  float real(std::string_view name, float otherwise) const;
  std::string text(std::string_view name, std::string_view otherwise) const;
  Ints integers(std::string_view name, Ints otherwise = {}) const;

  void set(std::string_view name, AttributeValue value);
  void add(Attribute attribute);
  void erase(std::string_view name);

  bool empty() const { return items_.empty(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }
  auto begin() { return items_.begin(); }
  auto end() { return items_.end(); }

  /// In any order. Floats compare by their bits, and graphs by identity.
  friend bool operator==(const Attributes& a, const Attributes& b);

 private:
  std::vector<Attribute> items_;
};

}  // namespace onnxsmith::ir
