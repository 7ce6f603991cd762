#include "api/profile.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <utility>

#include "api/bench_inputs.h"
#include "api/deploy.h"
#include "api/json_fields.h"
#include "base/progress.h"
#include "emit/legalize.h"
#include "io/module_path.h"

namespace onnxsmith::api {
namespace {

constexpr std::string_view kTopModule = "(top module)";
constexpr std::string_view kNoModule = "(made by ONNX Runtime)";

class ScratchFolder {
 public:
  ScratchFolder() {
    std::error_code missing;
    path_ = std::filesystem::temp_directory_path(missing) / "onnxsmith-XXXXXX";
    if (missing || mkdtemp(path_.data()) == nullptr) {
      fail("profiling needs a temporary folder. Set TMPDIR to one that can be written");
    }
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

/// ONNX Runtime names a node that it makes after one of the nodes or tensors that it replaces, and
/// writes names into its trace without escaping them. So each gets a tag, "@12@", for the run.
class Tags {
 public:
  explicit Tags(ir::Model& model) {
    tag_nodes(model.graph());
    for (const ir::Function& function : model.functions) tag_nodes(*function.body);
    ir::Graph& graph = model.graph();
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      if (graph.outputs()[i]->producer() != nullptr) graph.port(i).name = graph.outputs()[i]->name;
      for (size_t j = 0; j < i; ++j) {
        if (graph.port(j).name == graph.port(i).name) graph.port(i).name += '_';
      }
    }
  }

  /// Puts the names back into an event's, and gives the first node that it names, if any.
  const ir::Node* restore(std::string& text) const {
    std::string restored;
    const ir::Node* first = nullptr;
    for (const std::string_view part : split(text, '@')) {
      size_t index = 0;
      const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), index);
      if (error != std::errc() || end != part.data() + part.size() || index >= nodes_.size()) {
        restored += part;
        continue;
      }
      restored += nodes_[index].name;
      if (first == nullptr) first = nodes_[index].node;
    }
    text = std::move(restored);
    return first;
  }

  /// Of a kernel `op` that is named after `node`. One that took in the nodes after it, as Conv does
  /// Add and Relu, has the name of the last, but the time belongs to the first.
  std::string module_of(const ir::Node* node, std::string_view op) const {
    constexpr size_t kMostVisited = 6;
    if (node == nullptr) return std::string(kNoModule);
    std::vector<const ir::Node*> near = {node};
    for (size_t i = 0; i < std::min(near.size(), kMostVisited); ++i) {
      if (op.ends_with(near[i]->type_name())) return modules_.at(near[i]);
      for (const ir::Value* input : near[i]->inputs()) {
        if (input != nullptr && input->producer() != nullptr) near.push_back(input->producer());
      }
    }
    return modules_.at(node);
  }

 private:
  struct Tagged {
    const ir::Node* node = nullptr;
    std::string name;
  };

  void tag_nodes(const ir::Graph& graph) {
    for (ir::Node* node : ir::all_nodes(graph)) {
      const std::string tag = formatted("@{}@", nodes_.size());
      const std::string module = join(io::module_path(*node), ".");
      modules_[node] = module.empty() ? kTopModule : module;
      nodes_.push_back({node, node->name.empty() ? std::string(node->type_name()) : node->name});
      node->name = tag;
      for (ir::Value* output : node->outputs()) {
        if (output != nullptr) output->name = formatted("{}_out{}", tag, output->index());
      }
    }
  }

  std::vector<Tagged> nodes_;
  std::map<const ir::Node*, std::string> modules_;
};

/// One call of a kernel, in microseconds.
struct Call {
  std::string op, module;
  int64_t thread = 0;
  double start = 0, end = 0, own = 0;
};

/// Takes the time of the nodes in a subgraph from that of the node that holds it.
void subtract_nested(std::vector<Call>& calls) {
  std::ranges::sort(calls, {}, [](const Call& c) { return std::tuple(c.thread, c.start, -c.end); });
  std::vector<Call*> open;
  for (Call& call : calls) {
    while (!open.empty() && (open.back()->thread != call.thread || open.back()->end < call.end)) {
      open.pop_back();
    }
    if (!open.empty()) open.back()->own = std::max(0.0, open.back()->own - (call.end - call.start));
    open.push_back(&call);
  }
}

/// Those after the first run. Restores the names in all events.
std::vector<Call> read_calls(Json& events, const Tags& tags) {
  std::vector<Call> calls;
  bool is_warm = false;
  for (Json& event : events) {
    std::string name = event.value("name", "");
    const ir::Node* node = tags.restore(name);
    event["name"] = name;
    // An event is written when it ends.
    is_warm |= event.value("cat", "") == "Session" && name == "model_run";
    if (!is_warm || event.value("cat", "") != "Node" || !name.ends_with("_kernel_time")) continue;
    const double start = event.value("ts", 0.0);
    const double duration = event.value("dur", 0.0);
    const std::string op = event["args"].value("op_name", "");
    calls.push_back({.op = op,
                     .module = tags.module_of(node, op),
                     .thread = event.value("tid", int64_t{0}),
                     .start = start,
                     .end = start + duration,
                     .own = duration});
  }
  subtract_nested(calls);
  return calls;
}

void add_to(ProfileRow& sum, const ProfileRow& part) {
  sum.milliseconds += part.milliseconds;
  sum.share += part.share;
  sum.calls += part.calls;
}

/// One row for each name, slowest first.
std::vector<ProfileRow> merged(std::span<const ProfileRow> parts) {
  std::map<std::string_view, ProfileRow> sums;
  for (const ProfileRow& part : parts) {
    add_to(sums.try_emplace(part.name, ProfileRow{part.name}).first->second, part);
  }
  std::vector<ProfileRow> rows;
  for (auto& [name, row] : sums) rows.push_back(std::move(row));
  std::ranges::stable_sort(rows, std::greater(), &ProfileRow::milliseconds);
  return rows;
}

std::vector<ProfileRow> rows_by(std::string Call::* key, std::span<const Call> calls, int runs) {
  double total = 0;
  for (const Call& call : calls) total += call.own;
  std::vector<ProfileRow> parts;
  for (const Call& call : calls) {
    parts.push_back({call.*key, call.own / 1000 / runs, total > 0 ? call.own / total : 0, 1});
  }
  std::vector<ProfileRow> rows = merged(parts);
  for (ProfileRow& row : rows) row.calls /= runs;
  return rows;
}

std::vector<ProfileRow> first_of(std::vector<ProfileRow> rows, size_t most) {
  if (rows.size() <= most) return rows;
  ProfileRow rest = {formatted("({} others)", rows.size() - most + 1)};
  for (; rows.size() >= most; rows.pop_back()) add_to(rest, rows.back());
  rows.push_back(std::move(rest));
  return rows;
}

std::vector<ProfileRow> at_depth(std::vector<ProfileRow> modules, size_t depth) {
  for (ProfileRow& row : modules) {
    const std::vector<std::string_view> steps = split(row.name, '.');
    if (steps.size() > depth) row.name.resize(steps[depth].data() - row.name.data() - 1);
  }
  return merged(modules);
}

ReportBars chart(std::string title, std::span<const ProfileRow> rows) {
  ReportBars bars = {.title = std::move(title), .unit = "ms"};
  for (const ProfileRow& row : rows) bars.bars.emplace_back(row.name, row.milliseconds);
  return bars;
}

}  // namespace

Profile profile(const ir::Model& model, std::span<const NamedTensor> inputs,
                run::SessionOptions options, int runs) {
  const std::unique_ptr<ir::Model> copy = model.clone();
  emit::legalize(*copy);
  const Tags tags(*copy);
  const ScratchFolder folder;
  options.profile_prefix = folder.path() + "/trace";
  const run::Session session = deploy(*copy, options).session;
  const std::vector<run::Value> values = session.arrange(inputs);
  for (int i = 0; i <= runs; ++i) {
    check_interrupt();
    session.call(values);
  }

  const Buffer file = Buffer::map(session.end_profile());
  const auto* text = reinterpret_cast<const char*>(file.bytes.data());
  Json events = Json::parse(text, text + file.bytes.size(), nullptr, false);
  if (!events.is_array()) fail("ONNX Runtime wrote a trace that is not JSON");
  const std::vector<Call> calls = read_calls(events, tags);
  return {rows_by(&Call::op, calls, runs), rows_by(&Call::module, calls, runs), dump(events)};
}

Profile profile(const ir::Model& model, const RunOptions& options) {
  constexpr int kRuns = 3;
  std::vector<std::string> warnings;
  const std::unique_ptr<ir::Model> copy = model.clone();
  emit::legalize(*copy);
  run::SessionOptions brief = session_options(options);
  brief.brief = true;
  const std::vector<NamedTensor> inputs =
      find_bench_inputs(*copy, deploy(*copy, brief).session, options, warnings);
  return profile(model, inputs, session_options(options), kRuns);
}

std::vector<ProfileRow> main_operators(const Profile& profile, size_t most) {
  return first_of(profile.operators, most);
}

std::vector<ProfileRow> main_modules(const Profile& profile, size_t most) {
  constexpr double kLargestRest = 0.2;
  std::vector<ProfileRow> rows = at_depth(profile.modules, 1);
  for (size_t depth = 2; rows.size() < profile.modules.size(); ++depth) {
    std::vector<ProfileRow> deeper = at_depth(profile.modules, depth);
    const bool scatters =
        deeper.size() > most && first_of(deeper, most).back().share > kLargestRest;
    // One module with most of the time tells nothing.
    if (scatters && rows.front().share <= 0.5) break;
    rows = std::move(deeper);
  }
  // Where nothing was taken together, the whole names tell more.
  return first_of(rows.size() == profile.modules.size() ? profile.modules : rows, most);
}

void add_profile(Report& report, const Profile& profile) {
  constexpr size_t kMostBars = 24;
  report.sections.emplace_back(chart("Time by operator", main_operators(profile, kMostBars)));
  report.sections.emplace_back(chart("Time by module", main_modules(profile, kMostBars)));
}

}  // namespace onnxsmith::api
