// Tells rounding ties from faults in a quantized model.
//
// A value halfway between two codes may go either way, and one such step moves everything after
// it, so the outputs of a correct deep model can differ as much as those of a wrong one. So the
// model is cut at its quantized tensors, and each part gets the reference's values as its inputs.
// Nothing spreads then, and a code may differ only where the unrounded value lies on a tie.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/model.h"
#include "verify/compare.h"
#include "verify/locate.h"
#include "verify/samples.h"

namespace onnxsmith::verify {

/// A tensor of the candidate's main graph that the reference has too.
struct Anchor {
  /// `ir::Value::id`
  size_t value = 0;
  /// What the reference knows it by.
  std::string key;
};

/// The reference's tensors for some keys.
using AnchorValues = std::function<std::map<std::string, Tensor>(const std::vector<std::string>&)>;

struct StepVerdict {
  /// Where a difference starts that is no tie. `tensor` is an anchor's key or an output's name.
  std::optional<Culprit> fault;
  /// Ties, or a fault, and what they do to the outputs: a sentence.
  std::string summary;
};

/// `sample` has the reference's outputs, and `actual` the candidate's, which differ from them. The
/// anchors are in the graph's order. Absent if the parts cannot be compared.
std::optional<StepVerdict> compare_in_steps(const Side& candidate, std::span<const Anchor> anchors,
                                            const AnchorValues& reference, const Sample& sample,
                                            std::span<const NamedTensor> actual,
                                            const Tolerance& tolerance);

/// The same between two models, whose quantized tensors pair up by name, or else by their grids.
std::optional<StepVerdict> compare_in_steps(const Side& reference, const Side& candidate,
                                            const Sample& sample,
                                            std::span<const NamedTensor> actual,
                                            const Tolerance& tolerance);

}  // namespace onnxsmith::verify
