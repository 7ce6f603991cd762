#include "tensor/tensor.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <utility>

#include "base/error.h"
#include "bindings/module.h"
#include "verify/compare.h"

namespace onnxsmith::bindings {
namespace {

int64_t dtype_code(std::string_view spelled) {
  for (int64_t code = 1; code < kDTypeCount; ++code) {
    if (name(dtype_from_code(code)) == spelled) return code;
  }
  unsupported("ONNX has no data type {}", quote(spelled));
}

/// A view of memory that `owner` keeps alive.
Tensor borrow(int64_t dtype, Ints dims, Ints strides, int64_t offset, uintptr_t address,
              size_t bytes, nb::object owner) {
  const auto release = [](PyObject* object) {
    const nb::gil_scoped_acquire lock;
    Py_DECREF(object);
  };
  const Buffer memory = {.bytes = {std::bit_cast<const std::byte*>(address), bytes},
                         .owner = std::shared_ptr<PyObject>(owner.release().ptr(), release)};
  return Tensor::strided(dtype_from_code(dtype), std::move(dims), std::move(strides), offset,
                         memory);
}

}  // namespace

void bind_tensor(nb::module_& module) {
  module.def("dtype_code", dtype_code);
  nb::class_<Tensor>(module, "Tensor")
      .def_static("borrow", borrow)
      .def_static("strings", Tensor::strings)
      .def("matches", [](const Tensor& expected, const Tensor& actual) {
        return verify::compare({"", expected}, actual, {}).matches;
      });
}

}  // namespace onnxsmith::bindings
