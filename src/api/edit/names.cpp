#include "api/edit/names.h"

#include <algorithm>
#include <utility>

#include "api/name_lists.h"
#include "api/sizes_text.h"
#include "base/error.h"

namespace onnxsmith::api::editing {
namespace {

std::vector<std::string> pieces(std::string_view text, char separator) {
  std::vector<std::string> found;
  for (std::string_view piece : split(text, separator)) {
    if (!unquoted(piece).empty()) found.emplace_back(unquoted(piece));
  }
  return found;
}

}  // namespace

Names::Names(const ir::Graph& graph, Aliases aliases)
    : graph_(graph), aliases_(std::move(aliases)) {
  for (size_t i = 0; i < graph.ports().size(); ++i) add(graph.ports()[i].name, graph.outputs()[i]);
  for (ir::Value* input : graph.inputs()) add(input->name, input);
  for (const ir::Node* node : graph.nodes()) {
    for (ir::Value* output : node->outputs()) {
      if (output != nullptr) add(output->name, output);
    }
  }
  for (ir::Value* weight : graph.initializers) add(weight->name, weight);
}

void Names::add(const std::string& name, ir::Value* value) {
  if (!name.empty() && values_.emplace(name, value).second) names_.push_back(name);
}

ir::Value* Names::find(const std::string& name) const {
  const auto found = values_.find(name);
  return found != values_.end() ? found->second : nullptr;
}

ir::Value& Names::at(const std::string& name) const {
  if (ir::Value* value = find(name)) return *value;
  for (const ir::Node* node : ir::all_nodes(graph_)) {
    if (&node->graph() == &graph_ && node->name == name && node->output() != nullptr)
      fail("{} is a node, not a tensor. Did you mean its output {}?", quote(name),
           quote(node->output()->name));
    for (const ir::Value* output : node->outputs()) {
      if (output != nullptr && output->name == name)
        fail("{} is inside a branch or a loop, where the model's ends cannot reach it",
             quote(name));
    }
  }
  std::string offer = suggest(name, names_);
  if (offer.empty()) {
    // Long names are often typed in part.
    std::vector<std::string> holding;
    std::ranges::copy_if(names_, std::back_inserter(holding), [&](const std::string& known) {
      return known.find(name) != std::string::npos;
    });
    offer = holding.empty() ? " It has " + quote_all(names_)
                            : " These names contain it: " + quote_all(holding);
  }
  fail("the model has no tensor {}.{}", quote(name), offer);
}

bool Names::is_known(const std::string& name) const {
  return values_.contains(name) || aliases_.contains(name);
}

/// A name may itself hold commas and spaces, so the whole is tried before its parts.
std::vector<std::string> Names::split_list(const std::string& list) const {
  if (is_known(list)) return {list};
  const std::string plain = without_typography(list);
  std::string_view bare = trim(plain);
  if (bare.starts_with('[') && bare.ends_with(']')) bare = bare.substr(1, bare.size() - 2);
  std::vector<std::string> names;
  for (const std::string& piece : pieces(bare, ',')) {
    std::vector<std::string> words = pieces(piece, ' ');
    const auto known = [&](const std::string& word) { return is_known(word); };
    if (is_known(piece) || std::ranges::none_of(words, known)) words = {piece};
    names.insert(names.end(), words.begin(), words.end());
  }
  if (names.empty()) fail("a list of names is empty");
  return names;
}

std::vector<std::string> Names::resolve(std::span<const std::string> lists) const {
  std::vector<std::string> names;
  for (const std::string& list : lists) {
    for (std::string name : split_list(list)) {
      if (!values_.contains(name) && aliases_.contains(name)) name = aliases_.at(name);
      at(name);
      if (std::ranges::count(names, name) == 0) names.push_back(std::move(name));
    }
  }
  return names;
}

std::string_view unquoted(std::string_view text) {
  text = trim(text);
  const bool is_quoted = text.size() > 2 && text.front() == text.back() &&
                         (text.front() == '\'' || text.front() == '"');
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

}  // namespace onnxsmith::api::editing
