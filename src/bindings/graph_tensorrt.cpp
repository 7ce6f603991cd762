// The rewrites for TensorRT, one at a time, as `compat.rfdetr` offers them.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "api/surgery/applying.h"
#include "api/surgery/attention.h"
#include "base/error.h"
#include "bindings/workspace.h"
#include "opt/targets/forms.h"
#include "opt/targets/plugins.h"

namespace onnxsmith::bindings {
namespace {

using namespace nb::literals;

/// The data types stay, as the engine's builder chooses them.
rewrite::Rule find_rule(const std::string& name, int sm) {
  for (const auto& rules :
       {opt::targets::form_rules(), opt::targets::plugin_rules({.sm = sm, .casts = false})}) {
    const auto found = std::ranges::find(rules, name, &rewrite::Rule::name);
    if (found == rules.end()) continue;
    return name.ends_with("attention_plugin") ? surgery::leaving_no_trace(*found) : *found;
  }
  fail("there is no rule {} for TensorRT", quote(name));
}

/// Gives the number of rewrites, and the refusals at nodes that remain.
std::pair<size_t, std::vector<std::string>> rewrite_for_tensorrt(
    const Workspace& self, const std::string& name, int sm,
    const std::optional<std::vector<size_t>>& at) {
  const rewrite::Rule rule = at ? surgery::only_at(find_rule(name, sm), *at) : find_rule(name, sm);
  surgery::Editor& editor = self.editor();
  std::unique_ptr<ir::Model> model = editor.inferred_copy();
  if (name.ends_with("_plugin")) surgery::fold_constants(*model);
  const rewrite::Journal journal = surgery::apply_rules(*model, {&rule, 1});
  std::vector<std::string> refusals;
  for (const rewrite::Refusal& refusal : journal.refusals) {
    const ir::Node& node = model->node(refusal.node);
    if (!node.removed())
      refusals.push_back(formatted("{} stays: {}", describe(node), printable(refusal.reason)));
  }
  if (!journal.steps.empty()) editor.adopt(std::move(model));
  return {journal.steps.size(), refusals};
}

using Site = std::tuple<std::vector<std::optional<size_t>>, int64_t, int64_t, bool, bool>;

std::vector<Site> attention_sites(const Workspace& self) {
  const std::unique_ptr<ir::Model> model = self.editor().inferred_copy();
  surgery::fold_constants(*model);
  std::vector<Site> sites;
  for (const surgery::AttentionSite& site : surgery::find_attention(*model)) {
    sites.emplace_back(ids_of(std::vector{site.root, site.query, site.key, site.value, site.last}),
                       site.heads, site.head_size, site.is_self, site.has_bias);
  }
  return sites;
}

}  // namespace

void bind_tensorrt(nb::class_<Workspace>& type) {
  type.def("rewrite_for_tensorrt", rewrite_for_tensorrt, "rule"_a, "sm"_a, "at"_a.none())
      .def("attention_sites", attention_sites)
      .def("plugin_warnings", [](const Workspace& self, int sm) {
        self.editor().refresh();
        return opt::targets::plugin_warnings(self.model(), sm);
      });
}

}  // namespace onnxsmith::bindings
