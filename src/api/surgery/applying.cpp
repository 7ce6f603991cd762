#include "api/surgery/applying.h"

#include <array>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "emit/legalize.h"
#include "opt/pipeline.h"

namespace onnxsmith::api::surgery {

rewrite::Rule find_rule(const std::string& name) {
  std::vector<std::string> names;
  for (rewrite::Rule& rule : opt::known_rules()) {
    if (rule.name == name) return std::move(rule);
    names.emplace_back(rule.name);
  }
  fail("there is no rule {}.{} onnxsmith.list_rules() lists them", quote(name),
       suggest(name, names));
}

rewrite::Rule only_at(rewrite::Rule rule, const std::vector<size_t>& nodes) {
  rule.apply = [ids = std::unordered_set(nodes.begin(), nodes.end()), apply = rule.apply](
                   emit::Builder& b, ir::Node& node) {
    return ids.contains(node.id()) ? apply(b, node) : rewrite::no_match();
  };
  return rule;
}

void fold_constants(ir::Model& model) {
  const std::array rules = {find_rule("lift_constant"), find_rule("fold_inferred"),
                            find_rule("fold_constants")};
  rewrite::Journal journal;
  rewrite::run(model, rules, journal);
}

rewrite::Journal apply_rules(ir::Model& model, std::span<const rewrite::Rule> rules) {
  rewrite::Journal journal = {.keep_refusals = true};
  rewrite::run(model, rules, journal);
  emit::legalize(model);
  return journal;
}

}  // namespace onnxsmith::api::surgery
