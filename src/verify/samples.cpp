#include "verify/samples.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "base/error.h"
#include "ir/model.h"
#include "run/session.h"
#include "verify/compare.h"
#include "verify/draw.h"
#include "verify/given.h"

namespace onnxsmith::verify {
namespace {

constexpr std::array<Extent, 3> kPreferred = {{
    {.batch = 2, .length = 7, .image = 32, .distinct = true},
    {.batch = 1, .length = 1, .image = 37, .distinct = true},
    {.batch = 3, .length = 16, .image = 64},
}};
/// Sizes that models commonly need: multiples of their strides, and enough for wide kernels.
constexpr std::array<int64_t, 9> kCommonSizes = {8, 32, 64, 128, 224, 256, 512, 1024, 16000};
constexpr int64_t kMostElementsByChoice = int64_t{1} << 22U;
constexpr int64_t kMostElements = int64_t{1} << 29U;
constexpr double kMostLoopSeconds = 10;
constexpr int kMostTimeouts = 2;
constexpr size_t kSequenceLength = 2;

/// A tensor to make up: an input, or an element of one.
struct Slot {
  std::string name;
  DType dtype = DType::Unknown;
  ir::Shape shape;
  Role role;
  const Tensor* default_value = nullptr;
};

std::vector<Slot> open_slots(const ir::Graph& graph, std::span<const NamedTensor> given) {
  std::set<std::string_view> filled;
  for (const NamedTensor& input : given) filled.insert({input.name, without_subscript(input.name)});
  std::vector<Role> roles = find_roles(graph);
  std::vector<Slot> slots;
  for (size_t i = 0; i < roles.size(); ++i) {
    const ir::Value& input = *graph.inputs()[i];
    if (filled.contains(input.name) || !input.sparse_initializer.empty()) continue;
    const ir::Type* type = &input.type;
    bool is_sequence = false;
    for (; type->element; type = type->element.get())
      is_sequence |= type->kind == ir::Type::Kind::Sequence;

    Slot slot{.name = input.name, .dtype = type->dtype, .role = std::move(roles[i])};
    if (input.default_value) {
      slot.default_value = &*input.default_value;
      slot.shape = ir::to_shape(slot.default_value->dims());
    } else {
      slot.shape =
          type->shape ? *type->shape : ir::Shape{sym::Expr::unknown(), sym::Expr::unknown()};
    }
    for (size_t element = 0; element < (is_sequence ? kSequenceLength : 1); ++element) {
      slots.push_back(slot);
      if (is_sequence) slots.back().name += formatted("[{}]", element);
    }
  }
  return slots;
}

bool is_required(const Slot& slot) { return slot.default_value == nullptr; }

std::vector<ir::Shape> shapes_of(std::span<const Slot> slots) {
  std::vector<ir::Shape> shapes;
  for (const Slot& slot : slots) shapes.push_back(slot.shape);
  return shapes;
}

bool has_loop(const ir::Graph& graph) {
  return std::ranges::any_of(ir::all_nodes(graph),
                             [](const ir::Node* node) { return node->is(ir::Op::Loop); });
}

/// Whether most of each output is finite.
bool is_telling(const Sample& sample) {
  return std::ranges::all_of(sample.outputs, [](const NamedTensor& output) {
    return 4 * compare(output, output.tensor, {}).compared >= 3 * output.tensor.size();
  });
}

class Search {
 public:
  /// `given` goes into every sample.
  Search(const ir::Graph& graph, std::vector<NamedTensor> given, const Sizes& fixed, uint64_t seed,
         const Runner& run, Samples& samples)
      : given_(std::move(given)),
        slots_(open_slots(graph, given_)),
        chooser_(graph, shapes_of(slots_), fixed),
        seed_(seed),
        may_hang_(has_loop(graph)),
        run_(run),
        samples_(samples) {}

  /// `known` are sizes at which the model runs.
  void run(size_t rounds, const std::optional<Sizes>& known) {
    known_ = known ? known : chooser_.examples();
    const size_t first = samples_.found.size();
    if (slots_.empty()) rounds = 1;
    for (size_t round = 0; round < rounds; ++round) {
      if (!add_round(round)) break;
    }
    if (samples_.found.size() == first || rounds == 1) return;
    // Log, Sqrt and the like give NaN for signed inputs.
    if (std::ranges::none_of(samples_.found, is_telling))
      attempt(first_sizes_, {.style = Style::Tame});
    if (chooser_.has_choice() && ran_at_.size() == 1 && !known) {
      samples_.warnings.push_back(
          "the dynamic axes were compared at one size only, as the original fails at others: " +
          samples_.found.back().description);
    }
  }

 private:
  std::vector<Extent> fallbacks(const Extent& preferred) const {
    std::vector<Extent> extents;
    if (worked_) {
      for (const int64_t batch : {preferred.batch, worked_->batch}) {
        const int64_t factor = ran_at_.size() == 1 ? 2 : 1;
        extents.push_back(
            {batch, factor * worked_->length, factor * worked_->image, worked_->distinct});
        extents.push_back({batch, worked_->length, worked_->image, worked_->distinct});
      }
    } else if (!known_) {
      for (const int64_t size : kCommonSizes)
        extents.insert(extents.end(), {{2, size, size}, {1, size, size}});
      for (const int64_t size : {1, 2, 3, 4, 6, 12, 64}) extents.push_back({size, size, size});
    }
    return extents;
  }

  bool add_round(size_t round) {
    const Extent& preferred = kPreferred.at(round % kPreferred.size());
    std::vector<Extent> extents = fallbacks(preferred);
    extents.insert(extents.begin(), preferred);
    std::set<std::vector<Ints>> tried;
    const auto runs_at = [&](const Sizes& sizes) {
      const auto dims = dims_at(sizes);
      if (!dims || !tried.insert(*dims).second) return false;
      return attempt(sizes, {.style = Style::Varied, .round = round}) ||
             attempt(sizes, {.style = Style::Tame, .round = round}) ||
             (tried.size() == 1 && attempt(sizes, {.style = Style::Zero, .round = round}));
    };
    for (const Extent& extent : extents) {
      const Sizes sizes = chooser_.choose(extent);
      if (extent != preferred && extent != worked_ && elements_at(sizes) > kMostElementsByChoice)
        continue;
      if (!runs_at(sizes)) continue;
      if (!worked_) worked_ = extent;
      return true;
    }
    return known_ && runs_at(*known_);
  }

  std::optional<std::vector<Ints>> dims_at(const Sizes& sizes) const {
    std::vector<Ints> all;
    for (const Slot& slot : slots_) {
      Ints& dims = all.emplace_back();
      for (const sym::Expr& dim : slot.shape) {
        dims.push_back(evaluate(dim, sizes).value_or(-1));
        if (dims.back() < 0) return std::nullopt;
      }
    }
    return all;
  }

  /// Of the largest input that has no default, and only if that is dynamic.
  double elements_at(const Sizes& sizes) const {
    double most = 0;
    for (const Slot& slot : slots_) {
      double count = sym::constants(slot.shape) ? 0 : 1;
      for (const sym::Expr& dim : slot.shape)
        count *= static_cast<double>(evaluate(dim, sizes).value_or(1));
      most = std::max(most, count);
    }
    return most;
  }

  /// The first round leaves overridable initializers alone, the second overrides the floats among
  /// them, and the third the small integers too.
  static std::optional<Tensor> draw_slot(const Slot& slot, const Ints& dims, const Sizes& sizes,
                                         const Draw& draw) {
    if (element_count(dims) > kMostElements)
      fail("input {} is too large to generate, at {}", quote(slot.name), to_string(dims));
    if (is_required(slot)) return draw_input(slot.dtype, dims, slot.role, sizes, draw);
    const Tensor& initial = *slot.default_value;
    if (draw.round == 0 || draw.style != Style::Varied || !is_arithmetic(initial.dtype()))
      return std::nullopt;
    if (is_float(initial.dtype())) return draw_override(initial, draw.seed);
    if (draw.round == 1 || initial.size() > ir::kMaxContents) return std::nullopt;
    return draw_input(initial.dtype(), dims, slot.role, sizes, draw);
  }

  Sample make(const std::vector<Ints>& dims, const Sizes& sizes, Draw draw) {
    constexpr size_t kMostDescribed = 4;
    constexpr uint64_t kOddSpread = 0x9E3779B97F4A7C15;
    Sample sample{.inputs = given_};
    std::vector<std::string> shapes;
    for (size_t i = 0; i < slots_.size(); ++i) {
      draw.seed = seed_ * kOddSpread + draws_++;
      const Slot& slot = slots_[i];
      if (auto tensor = draw_slot(slot, dims[i], sizes, draw))
        sample.inputs.push_back({slot.name, std::move(*tensor)});
      if (is_required(slot) && shapes.size() < kMostDescribed)
        shapes.push_back(printable(slot.name) + ": " + to_string(dims[i]));
    }
    sample.description =
        "generated inputs" + (shapes.empty() ? "" : " (" + join(shapes, ", ") + ")");
    if (may_hang_) sample.most_seconds = kMostLoopSeconds;
    return sample;
  }

  bool attempt(const Sizes& sizes, const Draw& draw) {
    if (timeouts_ >= kMostTimeouts || (timeouts_ > 0 && draw.style == Style::Varied)) return false;
    const std::vector<Ints> dims = *dims_at(sizes);
    Sample sample{.description = "generated inputs"};
    try {
      sample = make(dims, sizes, draw);
      sample.outputs = run_(sample);
    } catch (const Error& error) {
      if (dynamic_cast<const run::Timeout*>(&error) != nullptr) ++timeouts_;
      if (samples_.failure.empty())
        samples_.failure = formatted("fails on {}: {}", sample.description, error.what());
      return false;
    }
    if (ran_at_.empty()) first_sizes_ = sizes;
    ran_at_.insert(dims);
    samples_.found.push_back(std::move(sample));
    return true;
  }

  std::vector<NamedTensor> given_;
  std::vector<Slot> slots_;
  SizeChooser chooser_;
  uint64_t seed_;
  bool may_hang_;
  const Runner& run_;
  Samples& samples_;

  std::optional<Sizes> known_;
  std::optional<Extent> worked_;
  Sizes first_sizes_;
  std::set<std::vector<Ints>> ran_at_;
  uint64_t draws_ = 0;
  int timeouts_ = 0;
};

}  // namespace

void validate(const ir::Graph& graph, const SampleOptions& options) {
  add_sizes_of(graph, fit_inputs(graph, options.given), find_named_sizes(graph, options.sizes));
}

Samples find_samples(const ir::Graph& graph, const SampleOptions& options, const Runner& run) {
  const std::vector<NamedTensor> given = fit_inputs(graph, options.given);
  const Sizes named = find_named_sizes(graph, options.sizes);
  const Sizes given_sizes = add_sizes_of(graph, given, named);
  Samples samples;
  if (given.empty() || std::ranges::any_of(open_slots(graph, given), is_required)) {
    Search(graph, given, given_sizes, options.seed, run, samples).run(options.rounds, std::nullopt);
  } else {
    Sample sample{.inputs = given, .description = "the given inputs"};
    try {
      sample.outputs = run(sample);
    } catch (const Error& error) {
      fail("the model fails on the given inputs: {}", error.what());
    }
    samples.found.push_back(std::move(sample));
    if (options.beyond_given)
      Search(graph, {}, named, options.seed, run, samples).run(options.rounds, given_sizes);
  }
  if (!samples.found.empty()) {
    samples.failure.clear();
  } else if (samples.failure.empty()) {
    samples.failure = "has dynamic axes for which no sizes were found";
  }
  return samples;
}

}  // namespace onnxsmith::verify
