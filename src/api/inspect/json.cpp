#include "api/inspect/json.h"

namespace onnxsmith::api {
namespace {

Json encode(const Port::Dim& dim) {
  if (const auto* size = std::get_if<int64_t>(&dim)) return *size;
  const auto* formula = std::get_if<std::string>(&dim);
  return formula != nullptr ? Json(*formula) : Json();
}

template <typename Pairs>
Json object(const Pairs& pairs) {
  Json json = Json::object();
  for (const auto& [key, value] : pairs) json[key] = value;
  return json;
}

Json encode(const Overview& model) {
  Json modules = Json::array();
  for (const ModuleCost& module : model.modules) {
    modules.push_back({{"name", module.name},
                       {"depth", module.depth},
                       {"nodes", module.nodes},
                       {"parameters", module.parameters},
                       {"bytes", module.bytes},
                       {"multiply_adds", module.multiply_adds}});
  }
  Json misfits = model.misfits ? Json::array() : Json();
  for (const auto& [node, reason] : model.misfits.value_or(std::vector<TargetMisfit>()))
    misfits.push_back({{"node", or_null(node)}, {"reason", reason}});
  Json json = {{"path", or_null(model.path)},
               {"ir_version", model.ir_version},
               {"producer", model.producer},
               {"graph_name", model.graph_name},
               {"domain", model.domain},
               {"model_version", model.model_version},
               {"doc_string", model.doc_string},
               {"opsets", object(model.opsets)},
               {"metadata", object(model.metadata)},
               {"inputs", api::encode(model.inputs)},
               {"outputs", api::encode(model.outputs)},
               {"weight_bytes", model.weight_bytes},
               {"multiply_adds", model.multiply_adds},
               {"multiply_adds_formula", or_null(model.multiply_adds_formula)},
               {"sizes", object(model.sizes)},
               {"modules", std::move(modules)},
               {"misfits", std::move(misfits)}};
  json.update(api::encode(model.summary));
  return json;
}

}  // namespace

Json encode(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    Json shape = port.shape ? Json::array() : Json();
    for (const Port::Dim& dim : port.shape.value_or(std::vector<Port::Dim>()))
      shape.push_back(encode(dim));
    list.push_back({{"name", port.name},
                    {"type", port.type},
                    {"dtype", or_null(port.dtype)},
                    {"shape", std::move(shape)},
                    {"has_default", port.has_default}});
  }
  return list;
}

std::string to_json(const InspectResult& result) {
  Json json = encode(static_cast<const Result&>(result));
  json.update(encode(result.model));
  json["other"] = result.other ? encode(*result.other) : Json();
  json["differences"] = Json::array();
  for (const auto& [kind, name, first, second] : result.differences) {
    json["differences"].push_back(
        {{"kind", kind}, {"name", name}, {"first", or_null(first)}, {"second", or_null(second)}});
  }
  return dump(json);
}

}  // namespace onnxsmith::api
