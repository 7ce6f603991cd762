#include "api/export.h"

#include <filesystem>
#include <utility>

#include "api/check.h"
#include "api/export_check.h"
#include "api/export_interface.h"
#include "api/half.h"
#include "api/report/findings.h"
#include "api/stopwatch.h"
#include "api/target.h"
#include "api/verdict.h"
#include "aten/lower.h"
#include "aten/pt2.h"
#include "base/error.h"
#include "base/files.h"
#include "io/onnx.h"
#include "opt/pipeline.h"
#include "verify/subject.h"

namespace onnxsmith::api {
namespace {

constexpr int kDefaultOpset = 18;
constexpr int kLowestOpset = 10;
/// The newest that ONNX Runtime runs, and so the newest that we can verify.
constexpr int kHighestOpset = 28;

/// "model.onnx" gives "model.mismatch.onnx".
std::string study_path(const std::string& path) {
  std::filesystem::path study(path);
  return study.replace_extension(".mismatch" + study.extension().string());
}

int opset_for(const opt::Target& target, const ExportOptions& options) {
  return choose_opset(target, options.opset, kDefaultOpset);
}

/// Throws for options or a path that cannot work.
opt::Target checked_target(const ExportOptions& options, const std::string& path) {
  opt::Target target = opt::find_target(options.target, options.check.provider);
  if (const int opset = opset_for(target, options); opset < kLowestOpset || opset > kHighestOpset) {
    fail("opset {} is out of range: choose one from {} to {}", opset, kLowestOpset, kHighestOpset);
  }
  validate(options.check, options.verify);
  check_writable(path);
  if (options.report) check_report_path(*options.report);
  return target;
}

class Exporter {
 public:
  Exporter(const aten::Program& program, const std::string& path, const ExportOptions& options)
      : options_(options),
        target_(checked_target(options, path)),
        lowered_(aten::lower(program, opset_for(target_, options), options.extensions)),
        rules_(options.optimize ? opt::rules_for(target_) : opt::rules_required_by(target_)) {
    name_ports(lowered_.model->graph(), options);
    result_.path = path;
    result_.warnings = lowered_.warnings;
    if (options.report) result_.before = summarize(*live_copy(), 0);
  }

  Result without_check() {
    ir::remove_dead_nodes(lowered_.model->graph());
    verify::Optimized optimized{.model = std::move(lowered_.model)};
    opt::optimize(*optimized.model, rules_, optimized.journal);
    return finish(optimized);
  }

  Result against_unoptimized() {
    if (rules_.empty()) {
      note_unverified("without PyTorch and without optimization there is nothing to compare",
                      options_.check, result_);
      return without_check();
    }
    const auto optimized = optimize_verified(*live_copy(), rules_, options_.check, result_);
    if (result_.verified) {
      result_.warnings.emplace_back(
          "the optimized graph was checked against the unoptimized one, not against PyTorch; "
          "onnxsmith.export on the model or its ExportedProgram does that");
    }
    return finish(optimized);
  }

  Result against(Oracle& oracle) {
    if (const auto cause = foreign_obstacle()) {
      note_unverified(*cause, options_.check, result_);
      return without_check();
    }
    ExportCheck check(lowered_, oracle, options_.check);
    if (example_.inputs.empty()) example_.inputs = check.example();
    const auto optimized = verify::optimize_checked(
        *live_copy(), rules_, [&](const ir::Model& candidate) { return check.compare(candidate); });
    if (!optimized.comparison.matches) refuse(optimized, check.diagnose());
    for (const verify::Undone& undone : optimized.undone)
      result_.warnings.push_back(undone.message);
    check.record(optimized.comparison, result_);
    return finish(optimized);
  }

 private:
  /// The dead nodes stay in the original, where probes may point at them.
  std::unique_ptr<ir::Model> live_copy() const {
    auto copy = lowered_.model->clone();
    ir::remove_dead_nodes(copy->graph());
    return copy;
  }

  /// Why the model does not load, if it has nodes of other domains. Without those, that is a fault.
  std::optional<std::string> foreign_obstacle() const {
    if (lowered_.model->opset_imports.size() < 2) return std::nullopt;
    try {
      const verify::Subject loaded(*live_copy(), subject_options(options_.check));
      return std::nullopt;
    } catch (const Error& error) {
      return formatted("the model has an operator that is not ONNX's own: {}", error.what());
    }
  }

  void write(ir::Model& model, const std::string& path) {
    name_output_axes(model.graph(), options_);
    if (options_.keep_initializers_as_inputs) expose_weights(model);
    const uint64_t bytes =
        io::write_model(model, path, {.external_data = options_.external_data}).bytes;
    if (options_.report) result_.after = summarize(model, bytes);
  }

  void report(const verify::Optimized& optimized, const ir::Model& written,
              std::vector<std::string> faults = {}) {
    if (!options_.report) return;
    record_rules(optimized, result_);
    Report page =
        rewrite_report("Export of " + file_name(result_.path), result_, written, example_);
    page.faults = std::move(faults);
    write_report(*options_.report, page);
  }

  [[noreturn]] void refuse(const verify::Optimized& optimized, const std::string& diagnosis) {
    const std::string study = study_path(result_.path);
    write(*optimized.model, study);
    const std::string finding = formatted("the ONNX model differs from PyTorch: {}\n{}",
                                          optimized.comparison.difference, diagnosis);
    record({.comparison = optimized.comparison}, options_.check, result_);
    report(optimized, *optimized.model, {finding});
    throw Mismatch(formatted("{}\nIt was left as {}.", finding, quote(study)));
  }

  Result finish(const verify::Optimized& optimized) {
    const auto half = options_.fp16
                          ? to_half(*optimized.model, target_, options_.verify, example_, result_)
                          : nullptr;
    ir::Model& written = half ? *half : *optimized.model;
    hold_to_target(target_, written, result_);
    write(written, result_.path);
    result_.nodes = io::count_written_nodes(written);
    report(optimized, written);
    return static_cast<const Result&>(result_);
  }

  const ExportOptions& options_;
  opt::Target target_;
  /// The caller's options, with the example as inputs once that is known.
  CheckOptions example_ = options_.check;
  aten::Lowered lowered_;
  std::vector<rewrite::Rule> rules_;
  OptimizeResult result_;
};

}  // namespace

int export_opset(const ExportOptions& options) {
  return opset_for(opt::find_target(options.target, options.check.provider), options);
}

void validate(const ExportOptions& options, const std::string& path) {
  checked_target(options, path);
}

Result export_program(const aten::Program& program, const std::string& path,
                      const ExportOptions& options, Oracle* oracle) {
  const Stopwatch stopwatch;
  Exporter exporter(program, path, options);
  Result result = !options.verify     ? exporter.without_check()
                  : oracle != nullptr ? exporter.against(*oracle)
                                      : exporter.against_unoptimized();
  result.seconds = stopwatch.seconds();
  return result;
}

Result export_file(const std::string& pt2, const std::string& path, const ExportOptions& options) {
  const Stopwatch stopwatch;
  if (is_same_file(pt2, path)) {
    fail("the output {} is the input itself: choose another path", quote(path));
  }
  Result result = export_program(aten::read_pt2(pt2), path, options);
  result.seconds = stopwatch.seconds();
  return result;
}

}  // namespace onnxsmith::api
