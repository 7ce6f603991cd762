#include "ir/attribute.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"

namespace onnxsmith::ir {
namespace {

template <typename T>
T typed(const Attribute* attribute, T otherwise, std::string_view expected) {
  if (attribute == nullptr) return otherwise;
  if (const T* value = std::get_if<T>(&attribute->value)) return *value;
  fail("the attribute {} must be {}", quote(attribute->name), expected);
}

bool same_bits(float a, float b) {
  return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
}

bool same(const AttributeValue& a, const AttributeValue& b) {
  if (a.index() != b.index()) return false;
  if (const auto* real = std::get_if<float>(&a)) return same_bits(*real, std::get<float>(b));
  if (const auto* reals = std::get_if<std::vector<float>>(&a)) {
    return std::ranges::equal(*reals, std::get<std::vector<float>>(b), same_bits);
  }
  return a == b;
}

}  // namespace

// Defined here so that the variant's code is compiled once.
Attributes::Attributes() = default;
Attributes::Attributes(std::initializer_list<Attribute> items) : items_(items) {}
Attributes::Attributes(const Attributes&) = default;
Attributes::Attributes(Attributes&&) noexcept = default;
Attributes& Attributes::operator=(const Attributes&) = default;
Attributes& Attributes::operator=(Attributes&&) noexcept = default;
Attributes::~Attributes() = default;

const Attribute* Attributes::find(std::string_view name) const {
  const auto found = std::ranges::find(items_, name, &Attribute::name);
  return found == items_.end() ? nullptr : &*found;
}

int64_t Attributes::integer(std::string_view name, int64_t otherwise) const {
  return typed(find(name), otherwise, "an integer");
}

float Attributes::real(std::string_view name, float otherwise) const {
  return typed(find(name), otherwise, "a float");
}

std::string Attributes::text(std::string_view name, std::string_view otherwise) const {
  return typed(find(name), std::string(otherwise), "a string");
}

Ints Attributes::integers(std::string_view name, Ints otherwise) const {
  return typed(find(name), std::move(otherwise), "a list of integers");
}

void Attributes::set(std::string_view name, AttributeValue value) {
  const auto found = std::ranges::find(items_, name, &Attribute::name);
  if (found == items_.end()) {
    add({.name = std::string(name), .value = std::move(value)});
  } else {
    found->value = std::move(value);
  }
}

void Attributes::add(Attribute attribute) { items_.push_back(std::move(attribute)); }

void Attributes::erase(std::string_view name) {
  std::erase_if(items_, [&](const Attribute& item) { return item.name == name; });
}

bool operator==(const Attributes& a, const Attributes& b) {
  return a.items_.size() == b.items_.size() && std::ranges::all_of(a, [&](const Attribute& item) {
           const Attribute* other = b.find(item.name);
           return other != nullptr && same(item.value, other->value);
         });
}

}  // namespace onnxsmith::ir
