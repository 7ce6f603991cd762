#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "api/check_options.h"
#include "api/oracle.h"
#include "api/result.h"
#include "aten/lower.h"
#include "verify/compare.h"
#include "verify/steps.h"
#include "verify/subject.h"

namespace onnxsmith::api {

/// Compares an exported model with PyTorch's results.
class ExportCheck {
 public:
  /// Runs the oracle. All three must outlive this.
  ExportCheck(const aten::Lowered& lowered, Oracle& oracle, const CheckOptions& options);

  verify::Comparison compare(const ir::Model& candidate);
  /// After a comparison that matched: sets `verified`, `max_error` and `warnings`.
  void record(const verify::Comparison& comparison, Result& result) const;
  /// After one that did not: the first module and source line that diverge, and what to try.
  std::string diagnose();
  /// The inputs of the first trial, by name. Empty if there is none.
  std::vector<NamedTensor> example() const;

 private:
  verify::Sample sample(const Trial& trial) const;
  verify::Comparison compare(const ir::Model& candidate, verify::Subject& subject, size_t trial);
  void excuse_ties(const ir::Model& candidate, size_t trial, const verify::Sample& sample,
                   const std::vector<NamedTensor>& actual, verify::Comparison& comparison);
  void note_ties(size_t trial, const std::string& summary);
  std::string locate_lowering_fault() const;

  const aten::Lowered& lowered_;
  Oracle& oracle_;
  const CheckOptions& options_;
  verify::Tolerance tolerance_;
  Trials trials_;
  /// Of the latest comparison.
  size_t failed_trial_ = 0;
  std::vector<std::string> advisories_;
  /// Why a match of the other trials does not verify.
  std::string unverified_;
  /// What ties did to the outputs, and where a quantized model is wrong beyond them.
  std::string ties_;
  std::optional<verify::Culprit> quantized_fault_;
};

}  // namespace onnxsmith::api
