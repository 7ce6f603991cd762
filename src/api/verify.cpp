#include "api/verify.h"

#include <algorithm>
#include <limits>

#include "api/check.h"
#include "api/pairing.h"
#include "api/report/findings.h"
#include "api/stopwatch.h"
#include "api/verdict.h"
#include "base/error.h"
#include "io/onnx.h"
#include "ops/infer.h"
#include "verify/given.h"

namespace onnxsmith::api {
namespace {

verify::VerifierOptions only_given(const CheckOptions& options) {
  verify::VerifierOptions result = verifier_options(options);
  result.samples.beyond_given = false;
  return result;
}

void report(const verify::Verdict& verdict, const std::optional<verify::Culprit>& culprit,
            const CheckOptions& options, VerifyResult& result) {
  record(verdict, options, result);
  result.difference = verdict.comparison.difference;
  if (!culprit) return;
  result.first_tensor = culprit->tensor;
  result.first_node = culprit->node;
  result.first_difference = culprit->difference;
}

void against_model(ir::Model& reference, ir::Model& other, CheckOptions options,
                   VerifyResult& result) {
  result.difference = pair_up(reference, other, options, result.warnings);
  if (!result.difference.empty()) {
    result.verified = false;
    result.max_error = std::numeric_limits<double>::infinity();
    return;
  }
  ops::infer(reference);
  ops::infer(other);
  verify::Verifier verifier(reference, only_given(options));
  const verify::Verdict verdict = verifier.check(other);
  report(verdict, verifier.locate(other, verdict), options, result);
}

void against_provider(ir::Model& model, const CheckOptions& options, VerifyResult& result) {
  ops::infer(model);
  verify::VerifierOptions on_cpu = only_given(options);
  on_cpu.provider = "cpu";
  verify::Verifier verifier(model, on_cpu);
  const verify::Verdict verdict = verifier.check_on(options.provider);
  report(verdict, verifier.locate(model, verdict, options.provider), options, result);
}

/// Gives arrays without names those of the outputs, and gives the tensors of the model that the
/// arrays stand for.
std::vector<std::string> name_arrays(const ir::Graph& graph, std::vector<NamedTensor>& arrays) {
  const auto& ports = graph.ports();
  const auto is_output = [&](std::string_view name) {
    return std::ranges::count(ports, name, &ir::OutputPort::name) > 0;
  };
  std::vector<std::string> names;
  for (auto& [name, tensor] : arrays) {
    if (const auto position = verify::unnamed_position(name); position && !is_output(name)) {
      if (arrays.size() != ports.size() || *position >= ports.size()) {
        fail(
            "arrays without names stand for all outputs in order, but there are {} arrays for {} "
            "outputs. "
            "Name them, as in numpy.savez(path, name=array)",
            arrays.size(), ports.size());
      }
      name = ports[*position].name;
    }
    const std::string stem = name.substr(0, name.find('['));
    const std::string& whole = !is_output(name) && is_output(stem) ? stem : name;
    if (std::ranges::count(names, whole) == 0) names.push_back(whole);
  }
  return names;
}

void against_outputs(ir::Model& model, std::vector<NamedTensor> expected,
                     const CheckOptions& options, VerifyResult& result) {
  if (expected.empty()) fail("the expected outputs hold no array");
  ops::infer(model);
  const std::vector<std::string> names = name_arrays(model.graph(), expected);
  for (const ir::OutputPort& port : model.graph().ports()) {
    if (std::ranges::count(names, port.name) > 0) continue;
    result.warnings.push_back(formatted(
        "output {} was not compared, as no values are expected for it", quote(port.name)));
  }
  if (options.inputs.empty() && !model.graph().inputs().empty()) {
    result.warnings.emplace_back(
        "no inputs were given, so they were generated, as `onnxsmith run` does with the same seed");
  }
  const auto part = verify::with_outputs(model, names);
  verify::VerifierOptions once = only_given(options);
  once.samples.rounds = 1;
  report(verify::Verifier(*part, once).check_outputs(expected), std::nullopt, options, result);
}

}  // namespace

VerifyResult verify_model(const Source& reference, const std::optional<Source>& other,
                          const VerifyOptions& options) {
  const Stopwatch stopwatch;
  validate(options.check);
  if (options.report) check_report_path(*options.report);
  if (other && options.expected)
    fail("compare with a second model or with expected outputs, not with both");
  if (!other && !options.expected && run::is_cpu(options.check.provider)) {
    fail(
        "there is nothing to compare with. Give a second model, expected outputs, or a provider "
        "other than the CPU");
  }

  const std::unique_ptr<ir::Model> model = load(reference).model;
  const std::unique_ptr<ir::Model> second = other ? load(*other).model : nullptr;
  VerifyResult result;
  result.path = other ? other->path : reference.path;
  result.nodes = io::count_written_nodes(second ? *second : *model);
  if (second) {
    against_model(*model, *second, options.check, result);
  } else if (options.expected) {
    against_outputs(*model, *options.expected, options.check, result);
  } else {
    against_provider(*model, options.check, result);
  }
  result.seconds = stopwatch.seconds();
  if (options.report)
    write_report(*options.report, verify_report(result, *model, second ? *second : *model));
  return result;
}

}  // namespace onnxsmith::api
