#include "api/quantize_options.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "api/deploy.h"
#include "base/error.h"

namespace onnxsmith::api {
namespace {

using quant::Mode;
using quant::Ranges;

// In the order of their enumerations.
const std::vector<std::string> kModes = {"auto", "static", "dynamic", "weights"};
const std::vector<std::string> kRanges = {"least-error", "percentile", "min-max", "auto"};

std::string letters_of(std::string_view text) {
  std::string letters;
  for (const unsigned char c : text) {
    if (c != '-' && c != '_' && std::isspace(c) == 0) letters += static_cast<char>(std::tolower(c));
  }
  return letters;
}

size_t choose(std::string_view label, std::string_view typed,
              const std::vector<std::string>& known) {
  const auto found = std::ranges::find(known, letters_of(typed), letters_of);
  if (found == known.end()) {
    fail("{} cannot be {}.{} The choices are {}", label, quote(typed), suggest(typed, known),
         join(known, ", "));
  }
  return found - known.begin();
}

Mode resolve_mode(const QuantizeOptions& options, const quant::Style& style, bool has_table) {
  const auto mode = static_cast<Mode>(choose("the mode", options.mode, kModes));
  if (options.bits != 8 && options.bits != 4)
    fail("weights have 8 or 4 bits, not {}", options.bits);
  if (options.bits == 4 && mode != Mode::Auto && mode != Mode::Weights)
    fail("4 bits are for the mode 'weights' alone, not for {}", quote(options.mode));
  if (options.bits == 4 && style.per_tensor)
    fail("4-bit weights have a scale for each block, so they cannot be per-tensor");
  const Mode asked = options.bits == 4 ? Mode::Weights : mode;
  if (style.all_integer && asked != Mode::Auto && asked != Mode::Static)
    fail("an all-integer file needs the mode 'static' and 8 bits");
  if (style.symmetric && asked == Mode::Dynamic) {
    fail(
        "dynamic ranges are never symmetric, as the options or the target ask. Use the mode "
        "'static' or 'weights'");
  }
  // Our costs are those of ONNX Runtime on a CPU, and say nothing of other runtimes.
  const bool is_elsewhere = has_table || style.all_integer || style.symmetric || style.per_tensor;
  return asked == Mode::Auto && is_elsewhere ? Mode::Static : asked;
}

std::optional<Ranges> resolve_ranges(const QuantizeOptions& options) {
  const size_t index = choose("the ranges", options.ranges, kRanges);
  const auto ranges =
      kRanges[index] == "auto" ? std::nullopt : std::optional(static_cast<Ranges>(index));
  if (!options.percentile) return ranges;
  if (!(*options.percentile > 50 && *options.percentile <= 100))
    fail("the percentile must be above 50 and at most 100, as 99.99 is, not {}",
         *options.percentile);
  if (ranges.value_or(Ranges::Percentile) != Ranges::Percentile)
    fail("a percentile goes with the ranges 'percentile', not with {}", quote(options.ranges));
  return Ranges::Percentile;
}

}  // namespace

quant::Options resolve(const QuantizeOptions& options, const opt::Target& target) {
  if (!std::isfinite(options.max_error) || options.max_error < 0) {
    fail("the error to accept must be a number that is not negative, such as 0.02 for 2%, not {}",
         options.max_error);
  }
  if (options.threads.value_or(1) < 1) fail("threads must be 1 or more, not {}", *options.threads);
  const opt::QuantizedForm& form = target.quantized;
  const quant::Style style{
      .all_integer = options.all_integer || form.all_integer,
      .symmetric = options.symmetric || form.symmetric,
      .per_tensor = options.per_tensor || form.per_tensor,
      .inputs_only = form.symmetric && !form.all_integer && !options.all_integer,
      .full_range = options.full_range};
  quant::Options resolved{.max_error = options.max_error,
                          .metric = options.metric,
                          .mode = resolve_mode(options, style, target.table != nullptr),
                          .bits = options.bits,
                          .ranges = resolve_ranges(options),
                          .smooth = options.smooth,
                          .correct_bias = options.correct_bias,
                          .style = style};
  resolved.percentile = options.percentile.value_or(resolved.percentile);
  resolved.session = session_options(options.check);
  resolved.session.threads = options.threads.value_or(0);
  return resolved;
}

int lowest_opset(const quant::Options& options) {
  if (options.bits == 4) return 21;
  if (!options.style.per_tensor) return 13;
  return options.mode == Mode::Dynamic ? 11 : 10;
}

std::string_view name(Ranges ranges) { return kRanges[static_cast<size_t>(ranges)]; }

}  // namespace onnxsmith::api
