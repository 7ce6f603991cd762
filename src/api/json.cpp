#include "api/json.h"

#include "api/json_fields.h"

namespace onnxsmith::api {
namespace {

Json encode(const Omission& omission) {
  return {{"rule", or_null(omission.rule)},
          {"node", or_null(omission.node)},
          {"reason", omission.reason}};
}

Json encode(const RuleInfo& rule) {
  return {{"name", rule.name}, {"exactness", rule.exactness}, {"summary", rule.summary}};
}

Json encode(const NamedTensor& named) {
  Json json = {
      {"name", named.name}, {"dtype", name(named.tensor.dtype())}, {"shape", named.tensor.dims()}};
  if (const auto found = statistics(named.tensor)) {
    json.update({{"min", found->min},
                 {"max", found->max},
                 {"mean", found->mean},
                 {"not_finite", found->not_finite}});
  }
  return json;
}

template <typename Items>
Json encode_all(const Items& items) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(encode(item));
  return list;
}

Json encode(const HalfPrecision& half) {
  Json kept = Json::array();
  for (const auto& [node, reason] : half.kept) kept.push_back({{"node", node}, {"reason", reason}});
  return {{"converted", half.converted}, {"casts", half.casts}, {"kept", std::move(kept)}};
}

}  // namespace

std::string dump(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

Json encode(const Result& result) {
  return {{"path", or_null(result.path)},
          {"verified", or_null(result.verified)},
          {"max_error", or_null(result.max_error)},
          {"output_errors", result.output_errors},
          {"nodes", result.nodes},
          {"seconds", result.seconds},
          {"warnings", result.warnings},
          {"float16", result.float16 ? encode(*result.float16) : Json()}};
}

Json encode(const Summary& summary) {
  return {{"nodes", summary.nodes},
          {"operators", summary.operators},
          {"parameters", summary.parameters},
          {"bytes", summary.bytes}};
}

std::string to_json(const Result& result) { return dump(encode(result)); }

std::string to_json(const OptimizeResult& result) {
  Json json = encode(result);
  json["before"] = encode(result.before);
  json["after"] = encode(result.after);
  json["rules"] = result.rules;
  json["undone"] = encode_all(result.undone);
  json["refusals"] = encode_all(result.refusals);
  return dump(json);
}

std::string to_json(const VerifyResult& result) {
  Json json = encode(result);
  json["difference"] = or_null(result.difference);
  json["first_tensor"] = or_null(result.first_tensor);
  json["first_node"] = or_null(result.first_node);
  json["first_difference"] = or_null(result.first_difference);
  return dump(json);
}

std::string to_json(const RunResult& result) {
  Json json = encode(result);
  json["inputs"] = encode_all(result.inputs);
  json["outputs"] = encode_all(result.outputs);
  return dump(json);
}

std::string to_json(std::span<const RuleInfo> rules) {
  return dump({{"rules", encode_all(rules)}});
}

std::string error_json(std::string_view message) {
  Json json = encode(Result());
  json["error"] = message;
  return dump(json);
}

}  // namespace onnxsmith::api
