#include "api/quantize.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/convert.h"
#include "bindings/fields.h"
#include "bindings/gil.h"

namespace onnxsmith::bindings {
namespace {

using namespace nb::literals;

/// Each as its type's name, its dimensions, and its bytes or strings.
nb::list describe(std::span<const NamedTensor> tensors) {
  nb::list described;
  for (const auto& [label, tensor] : tensors) {
    const bool is_text = tensor.dtype() == DType::String;
    const Buffer buffer = is_text ? Buffer() : tensor.bytes();
    const nb::object elements = is_text ? nb::cast(tensor.to_strings())
                                        : nb::bytes(buffer.bytes.data(), buffer.bytes.size());
    described.append(nb::make_tuple(std::string(name(tensor.dtype())), tensor.dims(), elements));
  }
  return described;
}

// The callables are arguments of the call, and so outlive these.

quant::Metric to_metric(nb::handle metric) {
  return [metric](std::span<const NamedTensor> expected, std::span<const NamedTensor> actual) {
    const nb::gil_scoped_acquire lock;
    return nb::cast<double>(metric(describe(expected), describe(actual)));
  };
}

quant::Stream to_stream(nb::handle next) {
  return [next]() -> std::optional<std::vector<NamedTensor>> {
    const nb::gil_scoped_acquire lock;
    const nb::object arrays = next();
    if (arrays.is_none()) return std::nullopt;
    return to_named_tensors(nb::cast<nb::dict>(arrays));
  };
}

api::QuantizeOptions to_quantize_options(const nb::dict& fields) {
  api::QuantizeOptions options = {.report = to_optional_path(fields["report"]),
                                  .check = to_check_options(nb::cast<nb::dict>(fields["check"]))};
  read_field(fields, "max_error", options.max_error);
  read_field(fields, "mode", options.mode);
  read_field(fields, "bits", options.bits);
  read_field(fields, "ranges", options.ranges);
  read_field(fields, "percentile", options.percentile);
  read_field(fields, "smooth", options.smooth);
  read_field(fields, "correct_bias", options.correct_bias);
  read_field(fields, "all_integer", options.all_integer);
  read_field(fields, "symmetric", options.symmetric);
  read_field(fields, "per_tensor", options.per_tensor);
  read_field(fields, "full_range", options.full_range);
  read_field(fields, "target", options.target);
  read_field(fields, "opset", options.opset);
  read_field(fields, "external_data", options.external_data);
  read_field(fields, "threads", options.threads);
  return options;
}

std::pair<std::string, nb::bytes> quantize(const ModelArgument& model, nb::handle path,
                                           const nb::dict& fields, nb::handle next,
                                           nb::handle metric) {
  const api::Source source = to_source(model);
  const std::optional<std::string> target = to_optional_path(path);
  api::QuantizeOptions options = to_quantize_options(fields);
  if (!next.is_none()) options.stream = to_stream(next);
  if (!metric.is_none()) options.metric = to_metric(metric);
  const api::QuantizeResult result =
      run_unlocked([&] { return api::quantize(source, target, options); });
  return {api::to_json(result), nb::bytes(result.model.data(), result.model.size())};
}

}  // namespace

void bind_quantize(nb::module_& module) {
  module.def("quantize", quantize, "model"_a, "path"_a.none(), "options"_a, "next"_a.none(),
             "metric"_a.none());
}

}  // namespace onnxsmith::bindings
