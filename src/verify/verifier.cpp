#include "verify/verifier.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/progress.h"
#include "verify/noise.h"
#include "verify/quantizers.h"
#include "verify/runnable.h"
#include "verify/steps.h"

namespace onnxsmith::verify {
namespace {

/// A difference within this multiple of the reference's own instability proves nothing.
constexpr double kInstabilityMargin = 4;
/// A candidate may take this multiple of the time that the reference was allowed.
constexpr double kTimeMargin = 6;

Verdict differing(std::string difference, std::optional<size_t> sample = std::nullopt) {
  return {.comparison = {.matches = false,
                         .max_error = std::numeric_limits<double>::infinity(),
                         .difference = std::move(difference)},
          .sample = sample};
}

bool any_differs(const std::vector<std::vector<Comparison>>& table) {
  return std::ranges::any_of(
      table, [](const auto& row) { return !std::ranges::all_of(row, &Comparison::matches); });
}

/// What all samples together show about one output.
struct Evidence {
  bool compared = false;
  bool always_empty = true;
  std::string doubt;
};

bool is_declared_empty(const ir::Graph& graph, const std::string& name) {
  for (size_t i = 0; i < graph.ports().size(); ++i) {
    const ir::Value& value = *graph.outputs()[i];
    if (graph.ports()[i].name == name)
      return value.has_shape() && std::ranges::count(value.shape(), 0) > 0;
  }
  return false;
}

/// Says why a match does not verify, if it does not.
void weigh(const std::map<std::string, Evidence>& outputs, const ir::Graph& graph,
           Verdict& verdict) {
  constexpr size_t kMostGapsTold = 3;
  std::vector<std::string> gaps;
  for (const auto& [name, evidence] : outputs) {
    if (evidence.compared) continue;
    if (!evidence.doubt.empty()) {
      if (verdict.comparison.doubt.empty()) verdict.comparison.doubt = evidence.doubt;
      gaps.push_back(evidence.doubt);
    } else if (!evidence.always_empty) {
      gaps.push_back(quote(name) + " held only NaN and infinity");
    } else if (!is_declared_empty(graph, name)) {
      gaps.push_back(quote(name) + " was always empty");
    }
  }
  if (gaps.empty()) {
    if (verdict.comparison.compared == 0)
      verdict.unverified = "the outputs hold nothing to compare";
    return;
  }
  const size_t missing = gaps.size();
  gaps.resize(std::min(missing, kMostGapsTold));
  verdict.unverified = join(gaps, "; ");
  if (outputs.size() > 1)
    verdict.unverified +=
        formatted(". {} of the {} outputs match", outputs.size() - missing, outputs.size());
}

}  // namespace

Verifier::Verifier(const ir::Model& reference, VerifierOptions options)
    : reference_(reference), options_(std::move(options)) {
  validate(reference.graph(), options_.samples);
}

SubjectOptions Verifier::side(const std::optional<std::string>& provider) const {
  return {.provider = provider.value_or(options_.provider),
          .deployed = provider.has_value(),
          .seed = options_.samples.seed,
          .seeds_by_name = seeds_by_name_,
          .custom_libraries = options_.custom_libraries};
}

bool Verifier::run_reference(bool seeds_by_name) {
  if (samples_ && seeds_by_name == seeds_by_name_) return !samples_->found.empty();
  seeds_by_name_ = seeds_by_name;
  instability_.reset();
  std::optional<Subject> subject;
  try {
    subject.emplace(reference_, side());
  } catch (const Error& error) {
    samples_ = {.failure = formatted("the original does not load: {}", error.what())};
    return false;
  }
  Progress progress("Running the original", options_.samples.rounds + 1);
  samples_ = find_samples(reference_.graph(), options_.samples, [&](const Sample& sample) {
    std::vector<NamedTensor> outputs = subject->run(sample);
    progress.advance();
    return outputs;
  });
  if (!samples_->found.empty()) return true;
  samples_->failure =
      formatted("the original {}. Give it valid inputs or sizes", samples_->failure);
  return false;
}

void Verifier::prepare() { run_reference(random_nodes_pair_up(reference_, reference_)); }

Verdict Verifier::check(const ir::Model& candidate) {
  if (!run_reference(random_nodes_pair_up(reference_, candidate)))
    return {.unverified = samples_->failure};
  SubjectOptions options = side();
  options.with_shapes = true;
  Verdict verdict = check_subject(candidate, options, true);
  if (const size_t count = random_nodes(reference_).size();
      count > 0 && verdict.comparison.matches) {
    verdict.warnings.push_back(
        formatted("{} random node{} drew the same numbers in both models while they were compared; "
                  "in use, each run draws others",
                  count, count == 1 ? "" : "s"));
  }
  return verdict;
}

Verdict Verifier::check_on(const std::string& provider) {
  if (!run_reference(true)) return {.unverified = samples_->failure};
  return check_subject(reference_, side(provider), false);
}

Verdict Verifier::check_outputs(std::span<const NamedTensor> outputs) {
  if (!run_reference(true)) return {.unverified = samples_->failure};
  samples_->found.resize(1);
  std::vector<NamedTensor> ordered;
  for (const NamedTensor& wanted : samples_->found[0].outputs) {
    const auto found = std::ranges::find(outputs, wanted.name, &NamedTensor::name);
    if (found == outputs.end()) return differing(quote(wanted.name) + " is missing");
    ordered.push_back(*found);
  }
  if (ordered.size() < outputs.size()) ordered.resize(outputs.size());
  return judge({ordered}, nullptr, false);
}

Verdict Verifier::check_subject(const ir::Model& model, const SubjectOptions& options,
                                bool shares_noise) {
  Table<NamedTensor> results;
  std::string stage = "does not load";
  try {
    Progress progress("Comparing", samples_->found.size());
    Subject subject(model, options);
    for (Sample sample : samples_->found) {
      stage = "fails on " + sample.description;
      if (sample.most_seconds) *sample.most_seconds *= kTimeMargin;
      results.push_back(subject.run(sample));
      progress.advance();
    }
  } catch (const Error& error) {
    return differing(formatted("the original runs, but the other {}: {}", stage, error.what()));
  }
  const Side candidate = {model, options};
  return judge(results, &candidate, shares_noise);
}

Verdict Verifier::judge(const Table<NamedTensor>& results, const Side* candidate,
                        bool shares_noise) {
  const std::vector<Sample>& samples = samples_->found;
  Tolerance& tolerance = options_.tolerance;
  const DType candidate_precision =
      candidate != nullptr ? precision(candidate->model) : DType::Unknown;
  tolerance.precision = std::ranges::max({precision(reference_), candidate_precision}, {}, epsilon);
  Table<Comparison> table(samples.size());
  for (size_t s = 0; s < samples.size(); ++s) {
    const std::vector<NamedTensor>& expected = samples[s].outputs;
    if (expected.size() != results[s].size())
      return differing(compare(expected, results[s], tolerance).difference, s);
    for (size_t i = 0; i < expected.size(); ++i) {
      table[s].push_back(compare_across_types(expected[i], results[s][i].tensor, tolerance));
    }
  }
  if (any_differs(table) && !shares_noise && is_random(reference_)) excuse_random(table);
  Verdict verdict{.warnings = samples_->warnings};
  if (!tolerance.rtol && !tolerance.atol) {
    if (candidate != nullptr) excuse_ties(results, *candidate, table, verdict);
    if (any_differs(table) && !verdict.culprit) excuse_unstable(table);
  }

  std::map<std::string, Evidence> outputs;
  for (size_t s = 0; s < samples.size(); ++s) {
    for (size_t i = 0; i < table[s].size(); ++i) {
      Comparison& found = table[s][i];
      const auto& [name, tensor] = samples[s].outputs[i];
      Evidence& evidence = outputs[name];
      evidence.compared |= found.compared > 0;
      evidence.always_empty &= tensor.size() == 0;
      if (evidence.doubt.empty()) evidence.doubt = found.doubt;
      found.doubt.clear();
      if (!found.matches && !verdict.sample) {
        verdict.sample = s;
        found.difference += ", on " + samples[s].description;
      }
      verdict.comparison.add(found);
    }
  }
  if (verdict.comparison.matches) weigh(outputs, reference_.graph(), verdict);
  return verdict;
}

void Verifier::excuse_ties(const Table<NamedTensor>& results, const Side& candidate,
                           Table<Comparison>& table, Verdict& verdict) const {
  bool is_told = false;
  for (size_t s = 0; s < table.size(); ++s) {
    const auto first = std::ranges::find(table[s], false, &Comparison::matches);
    if (first == table[s].end()) continue;
    const auto found = compare_in_steps({reference_, side()}, candidate, samples_->found[s],
                                        results[s], options_.tolerance);
    if (!found) return;
    if (found->fault) {
      first->difference = found->summary;
      verdict.culprit = found->fault;
      return;
    }
    for (size_t i = 0; i < table[s].size(); ++i) table[s][i].excuse(results[s][i].tensor.size());
    if (!std::exchange(is_told, true)) verdict.warnings.push_back(found->summary);
  }
}

/// A sample that no longer runs, or gives other tensors, gets an empty row.
Verifier::Table<Comparison> Verifier::rerun(const ir::Model& model, const SubjectOptions& options,
                                            bool nudge_inputs) const {
  Table<Comparison> table;
  Subject subject(model, options);
  for (Sample sample : samples_->found) {
    std::vector<Comparison>& row = table.emplace_back();
    for (size_t i = 0; nudge_inputs && i < sample.inputs.size(); ++i) {
      sample.inputs[i].tensor = nudge(sample.inputs[i].tensor, i);
    }
    std::vector<NamedTensor> outputs;
    try {
      outputs = subject.run(sample);
    } catch (const Error&) {
      continue;
    }
    for (size_t i = 0; outputs.size() == sample.outputs.size() && i < outputs.size(); ++i) {
      row.push_back(compare(sample.outputs[i], outputs[i].tensor, {.rtol = 0, .atol = 0}));
    }
  }
  return table;
}

void Verifier::excuse_unstable(Table<Comparison>& table) {
  if (!instability_) {
    const auto nudged = reference_.clone();
    nudge_weights(*nudged);
    tip_ties(*nudged, true);
    instability_ = rerun(*nudged, side(), true);
  }
  for (size_t s = 0; s < table.size(); ++s) {
    for (size_t i = 0; i < (*instability_)[s].size(); ++i) {
      Comparison& found = table[s][i];
      const double own = (*instability_)[s][i].max_error;
      if (found.matches || !std::isfinite(own) || found.max_error > kInstabilityMargin * own)
        continue;
      found = {.doubt = formatted("{} is off by {:.2g} of its scale, but the original moves by "
                                  "{:.2g} when only its rounding changes",
                                  quote(samples_->found[s].outputs[i].name), found.max_error, own)};
    }
  }
}

void Verifier::excuse_random(Table<Comparison>& table) const {
  const auto unseeded = reference_.clone();
  for (ir::Node* node : ir::all_nodes(unseeded->graph())) {
    if (!node->is(ir::Op::Other)) node->attributes.erase("seed");
  }
  SubjectOptions options = side();
  ++options.seed;
  const Table<Comparison> moved = rerun(*unseeded, options, false);
  for (size_t s = 0; s < table.size(); ++s) {
    for (size_t i = 0; i < table[s].size(); ++i) {
      if (table[s][i].matches || (i < moved[s].size() && moved[s][i].matches)) continue;
      table[s][i] = {.doubt = quote(samples_->found[s].outputs[i].name) +
                              " depends on random numbers, which differ between runtimes"};
    }
  }
}

std::optional<Culprit> Verifier::locate(const ir::Model& candidate, const Verdict& verdict,
                                        const std::optional<std::string>& provider) const {
  if (verdict.culprit || !verdict.sample) return verdict.culprit;
  try {
    return verify::locate({reference_, side()}, {candidate, side(provider)},
                          samples_->found[*verdict.sample], options_.tolerance);
  } catch (const Error&) {
    return std::nullopt;  // The difference stands; only its place stays unknown.
  }
}

}  // namespace onnxsmith::verify
