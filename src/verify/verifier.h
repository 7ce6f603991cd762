// Compares models with a reference. The reference runs first and is then unloaded, so there is one
// session at a time. All models are inferred.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/model.h"
#include "verify/compare.h"
#include "verify/locate.h"
#include "verify/samples.h"
#include "verify/subject.h"

namespace onnxsmith::verify {

struct VerifierOptions {
  SampleOptions samples;
  Tolerance tolerance;
  std::string provider = "cpu";
  std::vector<std::string> custom_libraries;
};

struct Verdict {
  /// Over all samples. It has a doubt only for an output that no sample settles.
  Comparison comparison;
  /// Why a match does not verify; empty if it does.
  std::string unverified;
  std::vector<std::string> warnings;
  /// The sample on which the results differ.
  std::optional<size_t> sample;
  /// Where the difference starts, if that came out already.
  std::optional<Culprit> culprit;
};

class Verifier {
 public:
  /// `reference` must outlive this. Throws if the options do not fit it.
  Verifier(const ir::Model& reference, VerifierOptions options);

  /// Runs the reference now, and not in the first check. Both throw if it fails on the given
  /// inputs.
  void prepare();

  /// The candidate has the reference's inputs, and its outputs in the same order. That it does not
  /// run is a difference.
  Verdict check(const ir::Model& candidate);
  /// The reference itself, as ONNX Runtime optimizes it for another provider.
  Verdict check_on(const std::string& provider);
  /// Outputs from elsewhere, for the first sample, in any order but with the reference's names.
  Verdict check_outputs(std::span<const NamedTensor> outputs);

  /// Where a difference starts. `provider` is that of `check_on`, where the verdict comes from
  /// there.
  std::optional<Culprit> locate(const ir::Model& candidate, const Verdict& verdict,
                                const std::optional<std::string>& provider = std::nullopt) const;

 private:
  /// For each sample, one for each tensor that the reference gives.
  template <typename T>
  using Table = std::vector<std::vector<T>>;

  SubjectOptions side(const std::optional<std::string>& provider = std::nullopt) const;
  /// False if the reference does not run.
  bool run_reference(bool seeds_by_name);
  Verdict check_subject(const ir::Model& model, const SubjectOptions& options, bool shares_noise);
  /// `candidate` is null if the results come from elsewhere.
  Verdict judge(const Table<NamedTensor>& results, const Side* candidate, bool shares_noise);
  /// For quantized models. Notes a fault or the ties in `verdict`.
  void excuse_ties(const Table<NamedTensor>& results, const Side& candidate,
                   Table<Comparison>& table, Verdict& verdict) const;
  Table<Comparison> rerun(const ir::Model& model, const SubjectOptions& options,
                          bool nudge_inputs) const;
  void excuse_unstable(Table<Comparison>& table);
  void excuse_random(Table<Comparison>& table) const;

  const ir::Model& reference_;
  VerifierOptions options_;
  bool seeds_by_name_ = false;
  std::optional<Samples> samples_;
  /// How far the reference moves when only its rounding changes.
  std::optional<Table<Comparison>> instability_;
};

}  // namespace onnxsmith::verify
