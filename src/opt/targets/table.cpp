#include "opt/targets/table.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "ops/plugins.h"
#include "ops/schema.h"
#include "opt/targets/forms.h"

namespace onnxsmith::opt::targets {
namespace {

using Json = nlohmann::ordered_json;
using Names = std::vector<std::string>;

constexpr int kFormat = 1;
constexpr int kDeepestNesting = 16;
constexpr size_t kLongestChain = 12;

/// A JSON value, and where it stands: "operators.Conv.types".
struct Field {
  const Json& json;
  std::string key, place;

  [[noreturn]] void reject(std::string_view expected) const {
    fail("{} must be {}, not {}", place.empty() ? "it" : quote(place), expected,
         quote(json.dump(-1, ' ', false, Json::error_handler_t::replace)));
  }
  [[noreturn]] void reject_name(std::string_view kind, const std::string& name,
                                const Names& known) const {
    const std::string hint = suggest(name, known);
    const bool lists = hint.empty() && known.size() < 32;
    fail("there is no {} {}{}.{}", kind, quote(name), place.empty() ? "" : " in " + quote(place),
         lists ? " There are: " + join(known, ", ") : hint);
  }

  bool flag() const {
    if (!json.is_boolean()) reject("true or false");
    return json.get<bool>();
  }
  std::string text() const {
    if (!json.is_string()) reject("a string");
    return json.get<std::string>();
  }
  int64_t count() const {
    if (!json.is_number_unsigned() || json.get<uint64_t>() > INT32_MAX)
      reject("a whole number from 0 on");
    return json.get<int64_t>();
  }
  std::vector<Field> list() const {
    if (!json.is_array()) reject("a list");
    std::vector<Field> items;
    for (const Json& item : json) items.push_back({item, key, place});
    return items;
  }
  std::vector<Field> members() const {
    if (!json.is_object()) reject("an object");
    std::vector<Field> items;
    for (auto item = json.begin(); item != json.end(); ++item)
      items.push_back({*item, item.key(), place.empty() ? item.key() : place + "." + item.key()});
    return items;
  }

  Bounds bounds() const {
    const auto is_bound = [](const Json& end) { return end.is_null() || end.is_number_integer(); };
    if (!json.is_array() || json.size() != 2 || !is_bound(json[0]) || !is_bound(json[1]))
      reject("[lowest, highest], each a whole number or null");
    Bounds ends;
    if (!json[0].is_null()) ends.min = json[0].get<int64_t>();
    if (!json[1].is_null()) ends.max = json[1].get<int64_t>();
    if (ends.min > ends.max) reject("[lowest, highest]");
    return ends;
  }
  std::vector<size_t> indices() const {
    std::vector<size_t> numbers;
    for (const Field& item : list()) numbers.push_back(item.count());
    return numbers;
  }
  /// The position of each of the list's names among the known ones.
  std::vector<size_t> choices(std::string_view kind, const Names& known) const {
    std::vector<size_t> chosen;
    for (const Field& item : list()) {
      const auto found = std::ranges::find(known, item.text());
      if (found == known.end()) reject_name(kind, item.text(), known);
      chosen.push_back(found - known.begin());
    }
    return chosen;
  }
  std::set<DType> types() const {
    Names known;
    for (int code = 1; code < kDTypeCount; ++code) known.emplace_back(name(dtype_from_code(code)));
    std::set<DType> chosen;
    for (const size_t index : choices("type", known))
      chosen.insert(dtype_from_code(static_cast<int64_t>(index) + 1));
    return chosen;
  }
};

using Readers = std::map<std::string, std::function<void(const Field&)>>;

void read_members(const Field& object, const Readers& readers) {
  for (const Field& member : object.members()) {
    if (readers.contains(member.key)) {
      readers.at(member.key)(member);
      continue;
    }
    Names known;
    for (const auto& [key, reader] : readers) known.push_back(key);
    object.reject_name("key", member.key, known);
  }
}

std::vector<ir::Op> standard_operators() {
  std::vector<ir::Op> all;
  for (auto op = ir::Op::Abs; !is_composite(op); op = static_cast<ir::Op>(static_cast<int>(op) + 1))
    all.push_back(op);
  return all;
}

void read_attributes(const Field& object, ir::Op op, Entry& entry) {
  for (const Field& attribute : object.members()) {
    bool exists = false;
    for (int opset = ops::newest_opset(); opset > 0 && !exists; --opset)
      exists = ops::has_attribute(op, opset, attribute.key);
    if (!exists) fail("{} has no attribute {}, in any opset", name(op), quote(attribute.key));
    auto& values = entry.attributes[attribute.key] = {};
    for (const Field& item : attribute.list()) {
      if (!item.json.is_number() && !item.json.is_string()) item.reject("numbers or strings");
      values.push_back(item.json.is_string() ? ir::AttributeValue(item.text())
                       : item.json.is_number_float()
                           ? item.json.get<float>()
                           : ir::AttributeValue(item.json.get<int64_t>()));
    }
  }
}

void read_input_ranges(const Field& object, Entry& entry) {
  for (const Field& range : object.members()) {
    size_t index = 0;
    const char* end = range.key.data() + range.key.size();
    const auto [stop, error] = std::from_chars(range.key.data(), end, index);
    if (error != std::errc() || stop != end) object.reject("keyed by the numbers of inputs");
    entry.input_ranges[index] = range.bounds();
  }
}

void read_forms(const Field& list, ir::Op op, Entry& entry) {
  Names known;
  for (const Form& form : forms()) known.emplace_back(form.name);
  entry.forms.clear();
  for (const size_t index : list.choices("form", known)) {
    const Form& form = forms()[index];
    if (std::ranges::count(form.operators, op) == 0)
      fail("the form {} does not concern {}", quote(form.name), name(op));
    entry.forms.push_back(&form);
  }
}

void read_entry(const Field& object, ir::Op op, Entry& entry) {
  read_members(object,
               {{"types", [&](const Field& f) { entry.types = f.types(); }},
                {"ranks", [&](const Field& f) { entry.ranks = f.bounds(); }},
                {"opsets", [&](const Field& f) { entry.opsets = f.bounds(); }},
                {"max_inputs", [&](const Field& f) { entry.max_inputs = f.count(); }},
                {"max_outputs", [&](const Field& f) { entry.max_outputs = f.count(); }},
                {"constant_inputs", [&](const Field& f) { entry.constant_inputs = f.indices(); }},
                {"absent_inputs", [&](const Field& f) { entry.absent_inputs = f.indices(); }},
                {"input_ranges", [&](const Field& f) { read_input_ranges(f, entry); }},
                {"attributes", [&](const Field& f) { read_attributes(f, op, entry); }},
                {"forms", [&](const Field& f) { read_forms(f, op, entry); }},
                {"static_shapes", [&](const Field& f) { entry.static_shapes = f.flag(); }}});
}

/// The standard operators in a text that has spaces or commas between them.
std::vector<ir::Op> named_operators(const Field& field, std::string names) {
  std::ranges::replace(names, ',', ' ');
  std::vector<ir::Op> named;
  for (const std::string_view word : split(names, ' ')) {
    if (word.empty()) continue;
    named.push_back(ir::find_op("", word));
    if (named.back() != ir::Op::Other) continue;
    Names known;
    for (const ir::Op op : standard_operators()) known.emplace_back(name(op));
    std::string capitalized(word);
    capitalized[0] = static_cast<char>(std::toupper(static_cast<uint8_t>(word[0])));
    if (ir::find_op("", capitalized) != ir::Op::Other) known = {capitalized};
    fail("{} in {} is no standard operator; others go in 'custom_operators'.{}", quote(word),
         quote(field.place), suggest(word, known));
  }
  return named;
}

void read_operators(const Field& field, Table& table) {
  if (field.json.is_array()) {
    for (const Field& item : field.list()) {
      for (const ir::Op op : named_operators(field, item.text())) table.operators[op];
    }
    return;
  }
  if (!field.json.is_object()) field.reject("a list or an object");
  for (const Field& member : field.members()) {
    if (!member.json.is_boolean() && !member.json.is_object())
      member.reject("true, false or an object");
    for (const ir::Op op : named_operators(field, member.key)) {
      if (member.json.is_object()) {
        read_entry(member, op, table.operators[op]);
      } else if (member.flag()) {
        table.operators[op] = {};
      } else {
        table.operators.erase(op);
      }
    }
  }
}

void read_chains(const Field& list, Table& table) {
  table.misread_chains.clear();
  for (const Field& item : list.list()) {
    const std::string text = item.text();
    std::vector<ir::Op> chain;
    for (const std::string_view word : split(text, ' ')) {
      if (word == "output" && chain.empty()) {
        chain.push_back(ir::Op::Return);
        continue;
      }

      std::ranges::copy(named_operators(list, std::string(word)), std::back_inserter(chain));
    }
    if (chain.size() < 2 || chain.size() > kLongestChain)
      item.reject("chains of 2 to 12 operators");
    table.misread_chains.push_back(std::move(chain));
  }
}

void read_plugins(const Field& list, Table& table) {
  Names known;
  for (const auto plugin : {ops::Plugin::GroupNorm, ops::Plugin::LayerNorm,
                            ops::Plugin::SelfAttention, ops::Plugin::CrossAttention})
    known.emplace_back(ops::plugin_name(plugin));
  table.plugins.clear();
  for (const size_t index : list.choices("plugin", known)) table.plugins.insert(known[index]);
}

void read_quantized(const Field& object, QuantizedForm& form) {
  read_members(object, {{"all_integer", [&](const Field& f) { form.all_integer = f.flag(); }},
                        {"symmetric", [&](const Field& f) { form.symmetric = f.flag(); }},
                        {"per_tensor", [&](const Field& f) { form.per_tensor = f.flag(); }}});
}

Table inherited(const Field& extends) {
  const std::string parent = extends.text();
  Names known = {"onnx"};
  for (const TableText& text : built_in_tables()) {
    if (text.name == parent) return parse_table(text);
    known.emplace_back(text.name);
  }
  if (parent != "onnx") extends.reject_name("table", parent, known);
  Table table;
  for (const ir::Op op : standard_operators()) table.operators[op];
  return table;
}

Table read_table(const Json& json, std::string_view name) {
  const Field root = {json};
  if (!json.is_object()) root.reject("an object");
  if (!json.contains("format")) fail("it lacks the key 'format'. Add \"format\": {}", kFormat);
  if (const int64_t format = Field{json["format"], "", "format"}.count(); format != kFormat)
    fail("it has format {}, but this version of onnxsmith reads format {}", format, kFormat);
  Table table = json.contains("extends") ? inherited({json["extends"], "", "extends"}) : Table();
  table.name = name;
  const auto read_custom = [&](const Field& list) {
    for (const Field& item : list.list()) table.custom_operators.insert(item.text());
  };
  read_members(root, {{"format", [](const Field&) {}},
                      {"extends", [](const Field&) {}},
                      {"name", [&](const Field& f) { table.name = f.text(); }},
                      {"opsets", [&](const Field& f) { table.opsets = f.bounds(); }},
                      {"types", [&](const Field& f) { table.types = f.types(); }},
                      {"narrowed_types", [&](const Field& f) { table.narrowed_types = f.types(); }},
                      {"max_rank", [&](const Field& f) { table.max_rank = f.count(); }},
                      {"static_shapes", [&](const Field& f) { table.static_shapes = f.flag(); }},
                      {"operators", [&](const Field& f) { read_operators(f, table); }},
                      {"misread_chains", [&](const Field& f) { read_chains(f, table); }},
                      {"custom_operators", read_custom},
                      {"extensible", [&](const Field& f) { table.extensible = f.flag(); }},
                      {"plugins", [&](const Field& f) { read_plugins(f, table); }},
                      {"sm", [&](const Field& f) { table.sm = static_cast<int>(f.count()); }},
                      {"quantized", [&](const Field& f) { read_quantized(f, table.quantized); }}});
  if (table.operators.empty()) fail("it lists no operators. Give 'operators' or 'extends'");
  if (table.opsets.min > ops::newest_opset() || table.opsets.max < 1)
    fail("its 'opsets' include none from 1 to {}", ops::newest_opset());
  return table;
}

/// JSON leaves open what a repeated key means.
Json parse_json(std::string_view text) {
  std::vector<std::set<std::string>> keys;
  const auto watch = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > kDeepestNesting) fail("it is nested too deeply");
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key && !keys.back().insert(parsed.get<std::string>()).second)
      fail("it has the key {} twice", quote(parsed.get<std::string>()));
    return true;
  };
  try {
    return Json::parse(text, watch, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail("it is not JSON: {}", printable(message.substr(message.find(']') + 2, 200)));
  }
}

}  // namespace

std::string to_string(const Bounds& bounds) {
  if (bounds.min == bounds.max) return std::to_string(bounds.min);
  if (bounds.min == Bounds().min) return formatted("at most {}", bounds.max);
  if (bounds.max == Bounds().max) return formatted("at least {}", bounds.min);
  return formatted("from {} to {}", bounds.min, bounds.max);
}

Table parse_table(const TableText& text) {
  try {
    return read_table(parse_json(text.json), text.name);
  } catch (const Error& error) {
    fail("cannot use {} as a target's table: {}", quote(text.name), error.what());
  }
}

}  // namespace onnxsmith::opt::targets
