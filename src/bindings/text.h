// Text from a model need not be UTF-8. Python gets such bytes as surrogates, and gives them back.
#pragma once

#include <cstdint>
#include <string>

#include "bindings/module.h"

namespace onnxsmith::bindings {

struct Text {
  std::string bytes;
};

}  // namespace onnxsmith::bindings

template <>
struct nanobind::detail::type_caster<onnxsmith::bindings::Text> {
  NB_TYPE_CASTER(onnxsmith::bindings::Text, const_name("str"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (!PyUnicode_Check(source.ptr())) return false;
    const object encoded =
        steal(PyUnicode_AsEncodedString(source.ptr(), "utf-8", "surrogateescape"));
    if (!encoded.is_valid()) {
      PyErr_Clear();
      return false;
    }
    value.bytes.assign(PyBytes_AsString(encoded.ptr()), PyBytes_Size(encoded.ptr()));
    return true;
  }

  static handle from_cpp(const Value& text, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return PyUnicode_DecodeUTF8(text.bytes.data(), std::ssize(text.bytes), "surrogateescape");
  }
};
