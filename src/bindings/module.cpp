#include "bindings/module.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "base/error.h"
#include "base/progress.h"
#include "base/version.h"
#include "run/session.h"

namespace onnxsmith::bindings {
namespace {

void raise_as(const char* type, const std::exception& error) {
  const nb::object python_type = nb::module_::import_("onnxsmith._errors").attr(type);
  PyErr_SetString(python_type.ptr(), printable(error.what(), true).c_str());
}

void translate(const std::exception_ptr& pointer, void* /*payload*/) {
  try {
    std::rethrow_exception(pointer);
  } catch (const Mismatch& error) {
    raise_as("MismatchError", error);
  } catch (const Unsupported& error) {
    raise_as("UnsupportedError", error);
  } catch (const Error& error) {
    raise_as("Error", error);
  } catch (const Interrupted&) {
    // Python has seen the signal too, and would raise a second time.
    if (PyErr_CheckSignals() == 0) PyErr_SetNone(PyExc_KeyboardInterrupt);
  }
}

}  // namespace
}  // namespace onnxsmith::bindings

NB_MODULE(_native, module) {
  using namespace onnxsmith;
  nanobind::register_exception_translator(bindings::translate);
  module.def("version", version);
  module.def("prefer_library", run::prefer_library);
  module.def("enable_progress", Progress::enable);
  bindings::bind_tensor(module);
  bindings::bind_program(module);
  bindings::bind_export(module);
  bindings::bind_optimize(module);
  bindings::bind_inference(module);
  bindings::bind_session(module);
  bindings::bind_inspect(module);
  bindings::bind_graph(module);
  bindings::bind_quantize(module);
}
