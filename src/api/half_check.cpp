#include "api/half_check.h"

#include <algorithm>
#include <optional>

#include "api/verdict.h"
#include "base/error.h"
#include "base/progress.h"
#include "tensor/recipes.h"

namespace onnxsmith::api {
namespace {

/// What `verify` allows a float16 model.
constexpr double kDefaultRtol = 1e-2;
/// An output with fewer elements may lie near zero by chance, so one sample gives it no scale.
constexpr int64_t kFewestTellingElements = 16;

bool is_real(const Tensor& tensor) {
  return is_float(tensor.dtype()) && is_arithmetic(tensor.dtype());
}

double scale_of(const Tensor& tensor) {
  return opt::half::finite_magnitude(tensor::cast(tensor, DType::Float32));
}

std::map<std::string, double> usual_scales(const std::vector<verify::Sample>& samples) {
  std::map<std::string, std::vector<double>> scales;
  for (const verify::Sample& sample : samples) {
    for (const auto& [name, tensor] : sample.outputs) {
      if (is_real(tensor) && tensor.size() < kFewestTellingElements)
        scales[name].push_back(scale_of(tensor));
    }
  }
  std::map<std::string, double> medians;
  for (auto& [name, all] : scales) {
    std::ranges::sort(all);
    medians[name] = all[all.size() / 2];
  }
  return medians;
}

double share_unequal(const Tensor& expected, const Tensor& actual) {
  const Ints wanted = expected.to_ints();
  const Ints got = actual.to_ints();
  double unequal = 0;
  for (size_t i = 0; i < wanted.size(); ++i) unequal += wanted[i] != got[i] ? 1 : 0;
  return unequal / static_cast<double>(wanted.size());
}

}  // namespace

HalfCheck::HalfCheck(const ir::Model& model, const CheckOptions& options)
    : model_(model), side_(subject_options(options)), tolerance_(options.tolerance) {
  // With a stated rtol, an output near zero is not excused by float16's coarse noise.
  tolerance_.rtol = tolerance_.rtol.value_or(kDefaultRtol);
  std::optional<verify::Subject> subject;
  try {
    subject.emplace(model, side_);
  } catch (const Error& error) {
    samples_.failure = formatted("does not load: {}", error.what());
    return;
  }
  const verify::SampleOptions wanted = sample_options(options);
  Progress progress("Running in float32", wanted.rounds + 1);
  samples_ = verify::find_samples(model.graph(), wanted, [&](const verify::Sample& sample) {
    std::vector<NamedTensor> outputs = subject->run(sample);
    progress.advance();
    return outputs;
  });
  usual_scales_ = usual_scales(samples_.found);
}

opt::half::Ranges HalfCheck::measure_ranges() const {
  opt::half::Ranges ranges;
  const auto probed = ranges.probe(model_);
  if (!probed) return ranges;
  Progress progress("Measuring ranges", samples_.found.size());
  verify::Subject subject(*probed, side_);
  for (const verify::Sample& sample : samples_.found) {
    ranges.add(subject.run(sample).at(0).tensor);
    progress.advance();
  }
  return ranges;
}

void HalfCheck::judge(const NamedTensor& expected, const Tensor& actual, HalfError& error) const {
  const auto& [name, wanted] = expected;
  const verify::Comparison found = verify::compare(expected, actual, tolerance_);
  double share = found.max_error;
  if (const auto usual = usual_scales_.find(name); usual != usual_scales_.end()) {
    const double own = is_real(wanted) ? scale_of(wanted) : 0;
    if (own > 0 && own < usual->second) share *= own / usual->second;
  }
  // Any rounding turns some near ties of an ArgMax or a comparison.
  if (!found.matches && !is_float(wanted.dtype()) && is_arithmetic(wanted.dtype()) &&
      wanted.dtype() == actual.dtype() && wanted.dims() == actual.dims()) {
    share = share_unequal(wanted, actual);
    if (std::ranges::count(error.flipped, name) == 0) error.flipped.push_back(name);
  }
  error.outputs[name] = std::max(error.outputs[name], share);
  if (!found.matches && share > *tolerance_.rtol && error.difference.empty())
    error.difference = found.difference;
}

HalfError HalfCheck::compare(const ir::Model& candidate) {
  HalfError error;
  try {
    verify::SubjectOptions side = side_;
    side.with_shapes = true;
    verify::Subject subject(candidate, side);
    for (verify::Sample& sample : samples_.found) {
      const std::vector<NamedTensor> outputs = subject.run(sample);
      if (outputs.size() != sample.outputs.size()) fail("it gives another number of tensors");
      for (size_t i = 0; i < outputs.size(); ++i)
        judge(sample.outputs[i], outputs[i].tensor, error);
      if (error.difference.empty()) continue;
      error.difference += ", on " + sample.description;
      if (&sample != &samples_.found.front()) std::swap(sample, samples_.found.front());
      break;
    }
  } catch (const Error& failure) {
    error.difference = formatted("it does not run: {}", failure.what());
  }
  return error;
}

}  // namespace onnxsmith::api
