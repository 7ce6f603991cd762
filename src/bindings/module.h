#pragma once

#include <nanobind/nanobind.h>

namespace onnxsmith::bindings {

namespace nb = nanobind;

void bind_tensor(nb::module_& module);
void bind_program(nb::module_& module);
void bind_export(nb::module_& module);
void bind_optimize(nb::module_& module);
void bind_inference(nb::module_& module);
void bind_session(nb::module_& module);
void bind_inspect(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_quantize(nb::module_& module);

}  // namespace onnxsmith::bindings
