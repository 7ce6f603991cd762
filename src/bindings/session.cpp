#include "run/session.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <utility>

#include "api/bench.h"
#include "api/compile.h"
#include "api/deploy.h"
#include "bindings/arrays.h"
#include "bindings/convert.h"
#include "bindings/fields.h"
#include "bindings/gil.h"

namespace onnxsmith::bindings {
namespace {

using namespace nb::literals;

/// Ports by their names, as Python spells them.
class PortIndex {
 public:
  PortIndex(std::span<const run::Port> ports, std::string_view role) : ports_(ports), role_(role) {
    for (size_t i = 0; i < ports.size(); ++i) positions_[to_text(ports[i].name)] = i;
  }

  size_t find(nb::handle name) const {
    if (const nb::handle position = PyDict_GetItem(positions_.ptr(), name.ptr())) {
      return nb::cast<size_t>(position);
    }
    const nb::str spelled =
        nb::isinstance<nb::str>(name) ? nb::borrow<nb::str>(name) : nb::repr(name);
    return run::position_of(
        ports_, to_path(nb::cast<nb::bytes>(spelled.attr("encode")("utf-8", "replace"))), role_);
  }

 private:
  std::span<const run::Port> ports_;
  std::string_view role_;
  nb::dict positions_;
};

class PythonSession {
 public:
  explicit PythonSession(run::Session session)
      : session_(std::move(session)),
        inputs_(session_.inputs(), "input"),
        outputs_(session_.outputs(), "output"),
        by_position_(std::ranges::count(session_.inputs(), false, &run::Port::has_default)) {}

  const run::Session& get() const { return session_; }

  nb::list call(nb::handle args, const nb::dict& kwargs, nb::handle wanted, bool as_torch) const {
    const std::vector<run::Port>& ports = session_.inputs();
    Exchange exchange(as_torch);
    std::vector<run::Value> values(ports.size());
    const auto take_named = [&](const nb::dict& named) {
      for (const auto [name, object] : named) {
        const size_t i = inputs_.find(name);
        if (values[i].get() != nullptr) fail("input {} is given twice", quote(ports[i].name));
        values[i] = exchange.take(object, ports[i]);
      }
    };
    size_t count = 0;
    for (const nb::handle object : args) {
      const bool takes_map = count < by_position_ && ports[count].kind == run::Value::Kind::Map;
      if (nb::isinstance<nb::dict>(object) && !takes_map && nb::len(args) == 1) {
        take_named(nb::borrow<nb::dict>(object));
      } else if (count < by_position_) {
        values[count] = exchange.take(object, ports[count]);
      } else {
        fail("there are {} arguments, but the model takes {}", nb::len(args),
             to_string(std::span(ports).first(by_position_)));
      }
      ++count;
    }
    take_named(kwargs);
    std::vector<size_t> positions;
    if (!wanted.is_none()) {
      for (const nb::handle name : wanted) positions.push_back(outputs_.find(name));
    }

    std::vector<run::Value> results;
    {
      const nb::gil_scoped_release unlock;
      results = session_.call(values, exchange.device(), positions);
    }
    nb::list outputs;
    for (run::Value& result : results) outputs.append(exchange.give(std::move(result)));
    return outputs;
  }

 private:
  run::Session session_;
  PortIndex inputs_, outputs_;
  size_t by_position_;
};

/// (name, type, dtype, shape, has a default)
nb::list describe(std::span<const run::Port> ports) {
  nb::list rows;
  for (const run::Port& port : ports) {
    nb::list shape;
    for (const run::Axis& axis : port.shape.value_or(std::vector<run::Axis>())) {
      shape.append(axis.name.empty() ? nb::cast(axis.size) : to_text(axis.name));
    }
    rows.append(nb::make_tuple(to_text(port.name), port.type, name(port.dtype),
                               port.shape ? nb::object(shape) : nb::none(), port.has_default));
  }
  return rows;
}

run::SessionOptions to_session_options(const nb::dict& fields) {
  run::SessionOptions options;
  read_field(fields, "provider", options.provider);
  read_field(fields, "provider_options", options.provider_options);
  read_field(fields, "threads", options.threads);
  read_field(fields, "inter_op_threads", options.inter_op_threads);
  read_field(fields, "optimize", options.optimize);
  read_field(fields, "config", options.config);
  read_field(fields, "shares_cores", options.shares_cores);
  options.profile_prefix = to_optional_path(fields["profile"]);
  for (const nb::handle path : fields["custom_libraries"]) {
    options.custom_libraries.push_back(to_path(nb::cast<nb::bytes>(path)));
  }
  return options;
}

using WithTexts = std::pair<PythonSession, std::vector<std::string>>;

WithTexts load(const ModelArgument& model, const nb::dict& fields) {
  const api::Source source = to_source(model);
  const run::SessionOptions options = to_session_options(fields);
  api::Deployed deployed = run_unlocked([&] { return api::deploy(source, options); });
  return {PythonSession(std::move(deployed.session)), std::move(deployed.warnings)};
}

WithTexts compile(const aten::Program& program, const nb::dict& fields, nb::handle path) {
  const run::SessionOptions options = to_session_options(fields);
  const std::optional<std::string> file = to_optional_path(path);
  api::Compiled compiled = run_unlocked([&] { return api::compile(program, options, file); });
  return {PythonSession(std::move(compiled.session)), std::move(compiled.updated)};
}

std::string bench(const ModelArgument& model, const std::optional<ModelArgument>& other,
                  const nb::dict& fields) {
  api::BenchOptions options = {.trace = to_optional_path(fields["trace"]),
                               .report = to_optional_path(fields["report"]),
                               .run = to_check_options(nb::cast<nb::dict>(fields["check"]))};
  read_field(fields, "iterations", options.iterations);
  read_field(fields, "warmup", options.warmup);
  read_field(fields, "threads", options.threads);
  read_field(fields, "override_initializers", options.override_initializers);
  read_field(fields, "profile", options.profile);
  read_field(fields, "debug", options.debug);
  const api::Source source = to_source(model);
  const std::optional<api::Source> against =
      other ? std::optional(to_source(*other)) : std::nullopt;
  return api::to_json(run_unlocked([&] { return api::bench(source, against, options); }));
}

}  // namespace

void bind_session(nb::module_& parent) {
  nb::module_ module = parent.def_submodule("session");
  using Self = const PythonSession&;
  nb::class_<PythonSession>(module, "Session")
      .def("call", &PythonSession::call, "args"_a, "kwargs"_a, "wanted"_a.none(), "as_torch"_a)
      .def("inputs", [](Self self) { return describe(self.get().inputs()); })
      .def("outputs", [](Self self) { return describe(self.get().outputs()); })
      .def("graph_name", [](Self self) { return to_text(self.get().graph_name()); })
      .def("model_version", [](Self self) { return self.get().model_version(); })
      .def("end_profile", [](Self self) { return to_text(self.get().end_profile()); });
  module.def("load", load);
  module.def("compile", compile, "program"_a, "options"_a, "path"_a.none());
  module.def("bench", bench, "model"_a, "against"_a.none(), "options"_a);
  module.def("available_providers", run::available_providers);
  module.def("check_provider", run::check_provider);
  module.def("uses_cuda", run::uses_cuda);
}

}  // namespace onnxsmith::bindings
