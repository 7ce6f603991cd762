#include "bindings/arrays.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <memory>
#include <utility>

#include "base/error.h"

namespace onnxsmith::bindings {
namespace {

using Kind = run::Value::Kind;

nb::object helper(const char* name) {
  // Not a guarded static: an import may let another thread run, which would then wait with the GIL.
  static nb::handle module;
  if (!module) module = nb::module_::import_("onnxsmith._arrays").release();
  return module.attr(name);
}

/// From a format of the buffer protocol. Unknown for any but a native, aligned number.
DType buffer_type(const Py_buffer& buffer) {
  const std::string_view format = buffer.format;
  if (format.size() != 1) return DType::Unknown;
  const auto by_width = [&](std::array<DType, 4> types) {
    const auto width = static_cast<size_t>(buffer.itemsize);
    return width <= sizeof(int64_t) ? types.at(std::countr_zero(width)) : DType::Unknown;
  };
  const auto is_in = [&](std::string_view letters) { return letters.find(format) != letters.npos; };
  if (is_in("fde"))
    return by_width({{DType::Unknown, DType::Float16, DType::Float32, DType::Float64}});
  if (is_in("lqihb")) return by_width({{DType::Int8, DType::Int16, DType::Int32, DType::Int64}});
  if (is_in("LQIHB"))
    return by_width({{DType::UInt8, DType::UInt16, DType::UInt32, DType::UInt64}});
  return format == "?" ? DType::Bool : DType::Unknown;
}

bool numpy_has(DType dtype) { return is_arithmetic(dtype) && dtype != DType::BFloat16; }

/// Other types travel as unsigned integers.
nb::dlpack::dtype dlpack_type(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const Code code = !numpy_has(dtype) || is_unsigned(dtype) ? Code::UInt
                    : is_float(dtype)                       ? Code::Float
                                                            : Code::Int;
  return {static_cast<uint8_t>(dtype == DType::Bool ? Code::Bool : code),
          static_cast<uint8_t>(std::max(8, bits(dtype))), 1};
}

nb::capsule own(run::Value value) {
  return {std::make_unique<run::Value>(std::move(value)).release(), [](void* owned) noexcept {
            std::default_delete<run::Value>()(static_cast<run::Value*>(owned));
          }};
}

nb::object give_strings(const Tensor& tensor) {
  nb::list texts;
  for (const std::string& text : tensor.to_strings()) texts.append(to_text(text));
  return helper("string_array")(texts, tensor.dims());
}

}  // namespace

nb::str to_text(std::string_view text) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the length goes along
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

run::Value Exchange::take(nb::handle object, const run::Port& port) {
  if (object.is_none()) return {};
  if (port.kind == Kind::Tensor) {
    if (run::Value value = take_numpy(object); value.get() != nullptr) return value;
  }
  const char* describe = port.kind == Kind::Sequence ? "describe_sequence"
                         : port.kind == Kind::Map    ? "describe_map"
                                                     : "describe_tensor";
  return take_described(
      helper(describe)(object, to_text(port.name), name(port.dtype), name(port.key_dtype)));
}

run::Value Exchange::borrow(const run::Array& array, nb::handle owner) {
  borrowed_.emplace_back(array.data, nb::borrow(owner));
  if (!device_.cuda) device_ = array.device;
  return run::Value::view(array);
}

run::Value Exchange::take_numpy(nb::handle object) {
  if (std::strcmp(Py_TYPE(object.ptr())->tp_name, "numpy.ndarray") != 0) return {};
  Py_buffer buffer;
  if (PyObject_GetBuffer(object.ptr(), &buffer, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) {
    PyErr_Clear();
    return {};
  }
  const std::unique_ptr<Py_buffer, decltype(&PyBuffer_Release)> held(&buffer, PyBuffer_Release);
  const DType dtype = buffer_type(buffer);
  if (dtype == DType::Unknown) return {};
  const Ints dims(buffer.shape, buffer.shape + buffer.ndim);
  return borrow({.dtype = dtype, .dims = dims, .data = buffer.buf}, object);
}

run::Value Exchange::take_described(nb::handle description) {
  const auto tag = nb::cast<std::string_view>(description[0]);
  if (tag == "map")
    return run::Value::map(take_described(description[1]), take_described(description[2]));
  if (tag == "sequence") {
    std::vector<run::Value> elements;
    for (const nb::handle element : description[1]) elements.push_back(take_described(element));
    return run::Value::sequence(std::move(elements));
  }
  const auto dims = nb::cast<Ints>(description[1]);
  if (tag == "strings") {
    std::vector<std::string> texts;
    for (const nb::handle item : description[2]) {
      const auto encoded = nb::cast<nb::bytes>(item);
      texts.emplace_back(encoded.c_str(), encoded.size());
    }
    return run::Value::of(Tensor::strings(dims, std::move(texts)));
  }
  as_torch_ |= tag == "torch";
  return borrow({.dtype = dtype_from_code(nb::cast<int64_t>(description[2])),
                 .dims = dims,
                 .data = std::bit_cast<void*>(nb::cast<uintptr_t>(description[3])),
                 .device = {nb::cast<std::optional<int>>(description[4])}},
                description);
}

nb::object Exchange::give(run::Value value) const {
  const Kind kind = value.kind();
  if (kind == Kind::Absent) return nb::none();
  if (kind == Kind::Other) unsupported("an output is no tensor, sequence or map");
  if (kind == Kind::Tensor) return give_numbers(std::move(value));
  nb::list parts;
  for (run::Value& part : value.parts()) parts.append(give(std::move(part)));
  return kind == Kind::Map ? helper("to_dict")(*parts) : parts;
}

nb::object Exchange::give_numbers(run::Value value) const {
  const run::Array array = value.array();
  if (array.dtype == DType::String) return give_strings(std::move(value).to_tensor());
  const nb::capsule owner = own(std::move(value));
  const bool is_packed = bits(array.dtype) < 8;
  const std::vector<size_t> shape = is_packed
                                        ? std::vector{array.byte_size()}
                                        : std::vector<size_t>(array.dims.begin(), array.dims.end());
  const auto wrap = [&]<typename... Framework>() {
    return nb::ndarray<Framework...>(
               array.data, shape.size(), shape.data(), owner, nullptr, dlpack_type(array.dtype),
               array.device.cuda ? nb::device::cuda::value : nb::device::cpu::value,
               array.device.cuda.value_or(0))
        .cast(nb::rv_policy::reference);
  };
  nb::object result =
      as_torch_ ? helper("from_dlpack")(wrap.operator()<>()) : wrap.operator()<nb::numpy>();
  if (std::ranges::any_of(borrowed_, [&](const auto& fed) { return fed.first == array.data; })) {
    result = result.attr(as_torch_ ? "clone" : "copy")();
  }
  if (numpy_has(array.dtype)) return result;
  return helper("reinterpret")(result, name(array.dtype),
                               Ints(array.dims.begin(), array.dims.end()));
}

}  // namespace onnxsmith::bindings
