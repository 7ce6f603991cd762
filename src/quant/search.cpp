#include "quant/search.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.h"
#include "quant/cost.h"
#include "quant/ranking.h"

namespace onnxsmith::quant {
namespace {

/// Plans whose costs differ by less than this share count as equally fast.
constexpr double kNegligible = 0.01;
/// A plan must save this share of the layers' time to be worth any error.
constexpr double kLeastGain = 0.03;
/// A method that is a little slower must cut the error by this factor.
constexpr double kWorthSomeTime = 1.05;
constexpr int kMostTrials = 8;

struct Trial {
  Plan plan;
  Ranges ranges = Ranges::MinMax;
  Measured measured;
};

bool has(const Plan& plan, Form form) { return std::ranges::count(plan, form) > 0; }
bool is_float(const Plan& plan) {
  return std::ranges::count(plan, Form::Float) == std::ssize(plan);
}

std::string layer_name(const ir::Model& model, const Layer& layer) {
  std::vector<std::string> names;
  for (const Part& part : layer.parts) {
    const ir::Node& node = model.node(part.node);
    const std::string& weights = node.input(layer.kind == Kind::Table ? 0 : 1)->name;
    const std::string& own = !node.name.empty() ? node.name : node.output()->name;
    names.push_back(!own.empty() ? own : weights);
  }
  return join(names, ", ");
}

class Search {
 public:
  Search(const ir::Model& source, std::unique_ptr<ir::Model> simplified, Samples& samples,
         const Options& options)
      : source_(source),
        options_(options),
        samples_(samples),
        simplified_(simplified->clone()),
        calibration_(std::move(simplified), samples, options),
        writer_(calibration_, options),
        judge_(source, samples.held_out(), options),
        float_plan_(calibration_.layers.size(), Form::Float),
        errors_(float_plan_.size()) {}

  Outcome run() {
    const Trial whole = choose_method();
    rank(whole);
    if (options_.style.all_integer) return finish(whole);
    if (!has(whole.plan, Form::Weights4)) return finish(retreat(whole, float_plan_));
    // Layers that cannot bear 4 bits get 8, and only then float.
    const Trial eight = measure(plan_with(Form::Weights8), whole.ranges);
    return finish(passes(eight) ? retreat(whole, eight.plan) : retreat(eight, float_plan_));
  }

 private:
  bool passes(const Trial& trial) const { return trial.measured.bound <= options_.max_error; }
  double cost(const Plan& plan) const { return plan_cost(calibration_, plan, options_.mode); }

  /// A mode that the user names applies to every layer that it can, faster or not.
  Plan pruned(const Plan& plan) const {
    if (options_.mode != Mode::Auto) return plan;
    const Plan rest = without_losses(calibration_, plan, options_.mode);
    return cost(rest) <= cost(float_plan_) * (1 - kLeastGain) ? rest : float_plan_;
  }

  Plan plan_with(Form products) const {
    const Form others = options_.mode == Mode::Weights ? Form::Weights8 : Form::Static;
    Plan plan;
    for (const Layer& layer : calibration_.layers)
      plan.push_back(layer.kind == Kind::Product ? products : others);
    return pruned(plan);
  }

  Trial measure(const Plan& plan, Ranges ranges) {
    const auto [place, is_new] =
        measured_.try_emplace({plan, has(plan, Form::Static) ? ranges : Ranges::MinMax});
    if (is_new) {
      place->second = is_float(plan) && !options_.style.all_integer
                          ? judge_.measure(*simplified_)
                          : judge_.measure(*writer_.write(plan, ranges, true));
    }
    return {plan, ranges, place->second};
  }

  /// The methods cost about the same, so the error with every layer quantized decides.
  Trial choose_method() {
    if (options_.mode == Mode::Weights)
      return measure(plan_with(options_.bits == 4 ? Form::Weights4 : Form::Weights8), {});
    if (options_.mode == Mode::Dynamic) return measure(plan_with(Form::Dynamic), {});
    const Plan plan = plan_with(Form::Static);
    Trial best = measure(plan, options_.ranges.value_or(Ranges::MinMax));
    const auto attempt = [&](const Plan& other, Ranges ranges) {
      if (is_float(other) && !is_float(best.plan)) return;
      Trial trial = measure(other, ranges);
      const double handicap = cost(other) > cost(best.plan) ? kWorthSomeTime : 1;
      if (trial.measured.bound * handicap < best.measured.bound) best = std::move(trial);
    };
    if (!options_.ranges) {
      attempt(plan, Ranges::LeastError);
      attempt(plan, Ranges::Percentile);
    }
    if (options_.mode == Mode::Auto) attempt(plan_with(Form::Dynamic), best.ranges);
    return best;
  }

  void rank(const Trial& whole) {
    const double work = plan_cost(calibration_, float_plan_, Mode::Dynamic);
    const std::vector<double> errors =
        measure_layers(writer_, whole.plan, whole.ranges, samples_.first(), work, options_);
    for (size_t i = 0; i < errors.size(); ++i) {
      if (whole.plan[i] != Form::Float) errors_[i] = errors[i];
    }
  }

  /// The layers in which two plans differ, those first that give the most error for what they save.
  std::vector<size_t> order_of_retreat(const Plan& bold, const Plan& safe) const {
    const double whole = cost(bold);
    std::vector<double> harm(bold.size());
    std::vector<size_t> order;
    for (size_t i = 0; i < bold.size(); ++i) {
      if (bold[i] == safe[i]) continue;
      Plan without = bold;
      without[i] = safe[i];
      const double least = 0.05 * layer_cost(calibration_, i, safe[i], options_.mode) + 1;
      harm[i] = std::pow(errors_[i].value_or(0), 2) / std::max(cost(without) - whole, least);
      order.push_back(i);
    }
    std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return harm[i]; });
    return order;
  }

  /// Moves as few layers as it can from `bold` to their forms in `safe`, which is the last resort.
  Trial retreat(const Trial& bold, const Plan& safe) {
    const std::vector<size_t> order = order_of_retreat(bold.plan, safe);
    const auto moved = [&](size_t count) {
      Plan plan = bold.plan;
      for (size_t i = 0; i < count; ++i) plan[order[i]] = safe[order[i]];
      return plan;
    };
    // The noises of layers are nearly independent, so their squares add up.
    std::vector<double> predicted(order.size() + 1);
    for (size_t i = order.size(); i-- > 0;)
      predicted[i] = predicted[i + 1] + std::pow(errors_[order[i]].value_or(0), 2);

    if (passes(bold)) {
      size_t free = 0;
      while (options_.mode == Mode::Auto && free + 1 < order.size() &&
             cost(moved(free + 1)) <= cost(bold.plan) * (1 + kNegligible))
        ++free;
      const Trial finer = measure(moved(free), bold.ranges);
      return finer.measured.bound < bold.measured.bound ? finer : bold;
    }

    size_t failing = 0, passing = order.size();
    double failing_power = std::pow(bold.measured.bound, 2), passing_power = 0;
    std::optional<Trial> best;
    for (int trials = 0; passing - failing > 1; ++trials) {
      if (best &&
          (trials >= kMostTrials || cost(best->plan) <= cost(moved(failing)) * (1 + kNegligible)))
        break;
      const double share =
          (std::pow(options_.max_error, 2) - passing_power) / (failing_power - passing_power);
      const double aim = std::lerp(predicted[passing], predicted[failing], share);
      size_t count = failing + 1;
      while (count + 1 < passing && predicted[count] > aim) ++count;
      // Halving bounds the trials where the prediction is poor.
      if (!std::isfinite(failing_power + aim) || (trials > 2 && trials % 2 == 1))
        count = (failing + passing) / 2;
      Trial trial = measure(pruned(moved(count)), bold.ranges);
      const double power = std::pow(trial.measured.bound, 2);
      if (passes(trial)) {
        passing = count;
        passing_power = power;
        best = std::move(trial);
      } else {
        failing = count;
        failing_power = power;
      }
    }
    return best ? *best : measure(safe, bold.ranges);
  }

  std::string why_not() const {
    if (float_plan_.empty())
      return "it has no layer with constant float32 weights that this mode takes";
    const auto is_tried = [](const std::optional<double>& error) { return error.has_value(); };
    if (std::ranges::none_of(errors_, is_tried)) return "its layers would be no faster in integers";
    return formatted("no layers that are worth it stay within an error of {:g}",
                     options_.max_error);
  }

  Outcome finish(const Trial& trial) {
    Outcome outcome{.measured = trial.measured, .measured_samples = judge_.samples()};
    if (has(trial.plan, Form::Static)) outcome.ranges = trial.ranges;
    if (is_float(trial.plan) && !options_.style.all_integer) {
      // A budget may be below even the rounding that simplification changes.
      outcome.model = passes(trial) ? std::move(simplified_) : source_.clone();
      if (!passes(trial)) outcome.measured = judge_.measure(source_);
      outcome.why_not = why_not();
    } else {
      outcome.model = writer_.write(trial.plan, trial.ranges, false);
    }
    const ir::Model& model = *calibration_.model;
    double total = 0;
    for (size_t i = 0; i < trial.plan.size(); ++i) {
      const Layer& layer = calibration_.layers[i];
      outcome.layers.push_back(
          {layer_name(model, layer), std::string(model.node(layer.parts[0].node).type_name()),
           errors_[i], layer_cost(calibration_, i, Form::Float, options_.mode), trial.plan[i]});
      total += outcome.layers.back().share;
    }
    for (RankedLayer& layer : outcome.layers) layer.share /= std::max(total, 1.0);
    std::ranges::stable_sort(outcome.layers, std::greater(), &RankedLayer::error);
    return outcome;
  }

  const ir::Model& source_;
  const Options& options_;
  const Samples& samples_;
  /// As it was before equalization.
  std::unique_ptr<ir::Model> simplified_;
  Calibration calibration_;
  ModelWriter writer_;
  Judge judge_;
  Plan float_plan_;
  std::vector<std::optional<double>> errors_;
  std::map<std::pair<Plan, Ranges>, Measured> measured_;
};

}  // namespace

Outcome search(const ir::Model& source, std::unique_ptr<ir::Model> simplified, Samples& samples,
               const Options& options) {
  return Search(source, std::move(simplified), samples, options).run();
}

}  // namespace onnxsmith::quant
