// Where a model spends its time in ONNX Runtime.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "api/check_options.h"
#include "api/report.h"
#include "ir/model.h"
#include "run/session.h"

namespace onnxsmith::api {

/// A part of one run.
struct ProfileRow {
  std::string name;
  double milliseconds = 0;
  /// Of the time in all nodes.
  double share = 0;
  double calls = 0;
};

/// The rows come slowest first. Their nodes are those that ONNX Runtime made of the model's. A
/// loop's or a branch's time does not include that of the nodes in it.
struct Profile {
  std::vector<ProfileRow> operators;
  /// Each without its children.
  std::vector<ProfileRow> modules;
  /// In Chrome's format.
  std::string trace;
};

/// Records `runs` runs of an inferred model, after one to warm up.
Profile profile(const ir::Model& model, std::span<const NamedTensor> inputs,
                run::SessionOptions options, int runs);
/// The same for a few runs, on the inputs that `bench` would take.
Profile profile(const ir::Model& model, const RunOptions& options);

// At most `most` rows for people to read, which add up to the whole.
std::vector<ProfileRow> main_operators(const Profile& profile, size_t most);
/// Modules are taken together at the depth that tells most.
std::vector<ProfileRow> main_modules(const Profile& profile, size_t most);

/// A chart by operator, and one by module.
void add_profile(Report& report, const Profile& profile);

}  // namespace onnxsmith::api
