// Runs a float32 model on sample inputs, and measures how far its float16 forms lie from it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "api/check_options.h"
#include "ir/model.h"
#include "opt/half/ranges.h"
#include "verify/subject.h"

namespace onnxsmith::api {

struct HalfError {
  /// Why it is out of tolerance; empty if it is within.
  std::string difference;
  /// For floats, the largest difference as a share of the output's scale. For others, the share of
  /// the elements that differ.
  std::map<std::string, double> outputs;
  /// The outputs that are no floats and differ somewhere.
  std::vector<std::string> flipped;
};

class HalfCheck {
 public:
  /// `model` must outlive this. Throws if it fails on the given inputs.
  HalfCheck(const ir::Model& model, const CheckOptions& options);

  /// Why the model could not be run; empty if it could.
  const std::string& failure() const { return samples_.failure; }
  /// Throws if the probes do not run.
  opt::half::Ranges measure_ranges() const;
  /// It stops at the first sample that is out of tolerance, and starts with that the next time.
  HalfError compare(const ir::Model& candidate);

 private:
  void judge(const NamedTensor& expected, const Tensor& actual, HalfError& error) const;

  const ir::Model& model_;
  verify::SubjectOptions side_;
  verify::Tolerance tolerance_;
  verify::Samples samples_;
  /// The median, over the samples, of each float output's largest magnitude.
  std::map<std::string, double> usual_scales_;
};

}  // namespace onnxsmith::api
