#include "verify/bisect.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/progress.h"
#include "opt/pipeline.h"

namespace onnxsmith::verify {
namespace {

/// A step stands out if it multiplies the error by this much.
constexpr double kStandingOut = 4;
/// A rule that fails at this many nodes is left out everywhere, which bounds the search.
constexpr int kMostFaultsOfRule = 3;

class Search {
 public:
  Search(const ir::Model& source, std::vector<rewrite::Rule> rules, const Check& check,
         bool keep_refusals)
      : source_(source), rules_(std::move(rules)), check_(check), keep_refusals_(keep_refusals) {}

  Optimized run() {
    while (true) {
      Optimized whole = replay(std::nullopt);
      if (passes(whole.comparison) || whole.journal.steps.empty()) return finish(std::move(whole));
      if (!untouched_error_) {
        Optimized untouched = replay(0);
        if (!untouched.comparison.matches) return finish(std::move(untouched));
        untouched_error_ = untouched.comparison.max_error;
        heeds_doubt_ = untouched.comparison.doubt.empty();
        if (passes(whole.comparison)) continue;
      }
      if (whole.comparison.matches && drop_rounding(whole.journal, whole.comparison.doubt))
        continue;
      undo_first_fault(std::move(whole), *untouched_error_);
    }
  }

 private:
  bool passes(const Comparison& found) const {
    return found.matches && (!heeds_doubt_ || found.doubt.empty());
  }

  Optimized replay(std::optional<size_t> limit) const {
    Optimized result{
        .model = source_.clone(),
        .journal = {.step_limit = limit, .denied = denied_, .keep_refusals = keep_refusals_}};
    opt::optimize(*result.model, rules_, result.journal);
    try {
      result.comparison = check_(*result.model);
    } catch (const Error& error) {
      result.comparison = {.matches = false,
                           .max_error = std::numeric_limits<double>::infinity(),
                           .difference = error.what()};
    }
    return result;
  }

  Optimized finish(Optimized result) {
    result.undone = std::move(undone_);
    return result;
  }

  /// `failing` has the fewest steps known to fail, and `passing` is the most known to pass.
  void undo_first_fault(Optimized failing, double passing_error) {
    size_t passing = 0;
    Progress progress("Finding the faulty rewrite", std::bit_width(failing.journal.steps.size()));
    for (size_t steps = failing.journal.steps.size(); steps - passing > 1; progress.advance()) {
      const size_t middle = passing + (steps - passing) / 2;
      Optimized part = replay(middle);
      if (passes(part.comparison)) {
        passing = middle;
        passing_error = part.comparison.max_error;
      } else {
        steps = middle;
        failing = std::move(part);
      }
    }
    const Comparison& found = failing.comparison;
    const std::string& finding = found.matches ? found.doubt : found.difference;
    const bool stands_out = !found.matches && found.max_error >= kStandingOut * passing_error;
    if (!stands_out && drop_rounding(failing.journal, finding)) return;
    const rewrite::Step& step = failing.journal.steps.back();
    deny(step.site, ir::describe(failing.model->node(step.node)), finding);
  }

  void deny(const rewrite::Site& site, const std::string& node, const std::string& difference) {
    const std::string rule(site.rule);
    denied_.push_back(site);
    undone_.push_back(
        {rule, node,
         formatted("undid {} at {}, as it changed the result: {}", rule, node, difference)});
    if (std::ranges::count(denied_, site.rule, &rewrite::Site::rule) < kMostFaultsOfRule) return;
    std::erase_if(rules_, [&](const rewrite::Rule& other) { return other.name == rule; });
    undone_.push_back(
        {rule, "",
         formatted("left out {} everywhere, as it failed at {} nodes", rule, kMostFaultsOfRule)});
  }

  /// False if no such rule took part.
  bool drop_rounding(const rewrite::Journal& journal, const std::string& finding) {
    const auto rounds = [](const auto& item) {
      return item.exactness != rewrite::Exactness::Exact;
    };
    if (std::ranges::none_of(journal.steps, rounds)) return false;
    std::erase_if(rules_, rounds);
    undone_.push_back(
        {.message =
             "left out all rules that change rounding, as no one rewrite is at fault: " + finding});
    return true;
  }

  const ir::Model& source_;
  std::vector<rewrite::Rule> rules_;
  const Check& check_;
  bool keep_refusals_;
  /// Without any rewrite.
  std::optional<double> untouched_error_;
  /// False if there is doubt even then.
  bool heeds_doubt_ = true;
  std::vector<rewrite::Site> denied_;
  std::vector<Undone> undone_;
};

}  // namespace

Optimized optimize_checked(const ir::Model& source, std::vector<rewrite::Rule> rules,
                           const Check& check, bool keep_refusals) {
  return Search(source, std::move(rules), check, keep_refusals).run();
}

}  // namespace onnxsmith::verify
