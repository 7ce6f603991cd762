#include "opt/targets/target.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/files.h"
#include "opt/fusion/rules.h"
#include "opt/targets/fitter.h"
#include "opt/targets/plugins.h"

namespace onnxsmith::opt {
namespace {

using targets::Table;

void append(Rules& rules, Rules more) { std::ranges::move(more, std::back_inserter(rules)); }

/// Writing these operators out again would give more nodes than the source had.
std::vector<std::string> futile_fusions(const Table& table) {
  constexpr size_t kInputsWithCache = 6;
  std::vector<std::string> rules;
  const targets::Entry* attention = table.find(Op::Attention);
  if (attention == nullptr) rules.emplace_back("fuse_attention");
  if (attention == nullptr || attention->max_inputs < kInputsWithCache)
    rules.emplace_back("attach_cache");
  if (table.find(Op::RotaryEmbedding) == nullptr) rules.emplace_back("fuse_rotary_embedding");
  return rules;
}

Target target_for(Table parsed) {
  const auto table = std::make_shared<const Table>(std::move(parsed));
  Target target = {.name = table->name,
                   .without = futile_fusions(*table),
                   .quantized = table->quantized,
                   .table = table};
  const Rules plugins = targets::plugin_rules({.sm = table->sm});
  for (size_t i = 0; i < plugins.size(); ++i) {
    if (table->plugins.contains(std::string(ops::plugin_name(static_cast<ops::Plugin>(i)))))
      target.rules.push_back(plugins[i]);
  }
  append(target.rules, targets::tidying_rules(table));
  append(target.rules, targets::fitting_rules(table, target.assumptions));
  return target;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return lower;
}

}  // namespace

Target find_target(std::string_view name, std::string_view provider) {
  const std::string word = lower_case(trim(name));
  if (word.ends_with(".json") || word.find('/') != std::string::npos) {
    const Buffer file = Buffer::map(std::string(name));
    const auto* text = reinterpret_cast<const char*>(file.bytes.data());
    return target_for(targets::parse_table({name, {text, file.bytes.size()}}));
  }
  Target target{.name = word};
  if (word == "onnxruntime") {
    add_fusion_rules(target.rules, provider);
    target.without = rules_against_fusion(provider);
  }
  std::vector<std::string> known = {"onnx", "onnxruntime"};
  if (std::ranges::count(known, word) > 0) return target;
  for (const targets::TableText& text : targets::built_in_tables()) {
    if (text.name == word) return target_for(targets::parse_table(text));
    known.emplace_back(text.name);
  }
  std::ranges::sort(known);
  unsupported("there is no target {}.{} Choose one of {}, or give a table as FILE.json",
              quote(name), suggest(word, known), join(known, ", "));
}

std::vector<rewrite::Rule> rules_of_targets() {
  Rules rules = find_target("onnxruntime").rules;
  append(rules, targets::plugin_rules());
  append(rules, targets::fitting_rules(std::make_shared<Table>(), std::make_shared<Assumptions>()));
  return rules;
}

}  // namespace onnxsmith::opt
