#include "api/compile.h"

#include <utility>

#include "api/deploy.h"
#include "api/export.h"
#include "aten/lower.h"
#include "io/onnx.h"
#include "opt/pipeline.h"

namespace onnxsmith::api {
namespace {

constexpr const char* kTarget = "onnxruntime";

void remove_unused_inputs(ir::Graph& graph) {
  for (size_t i = graph.inputs().size(); i-- > 0;) {
    if (graph.inputs()[i]->unused()) graph.remove_input(i);
  }
}

run::Session start(ir::Model& model, const run::SessionOptions& options) {
  try {
    return deploy(model, options).session;
  } catch (const Error& error) {
    throw Unsupported(error.what());
  }
}

aten::Lowered lower(const aten::Program& program, const run::SessionOptions& session) {
  ExportOptions options = {.target = kTarget};
  options.check.provider = session.provider;
  try {
    return aten::lower(program, export_opset(options));
  } catch (const Error& error) {
    throw Unsupported(error.what());
  }
}

}  // namespace

Compiled compile(const aten::Program& program, const run::SessionOptions& options,
                 const std::optional<std::string>& path) {
  run::check_provider(options.provider);
  aten::Lowered lowered = lower(program, options);
  ir::Model& model = *lowered.model;
  ir::Graph& graph = model.graph();
  for (size_t i = 0; i < graph.ports().size(); ++i) graph.port(i).name = formatted("o{}", i);
  ir::remove_dead_nodes(graph);
  rewrite::Journal journal;
  opt::optimize(model, opt::rules_for(opt::find_target(kTarget, options.provider)), journal);
  remove_unused_inputs(graph);

  Compiled compiled = {start(model, options), std::move(lowered.updated)};
  if (path) io::write_model(model, *path);
  return compiled;
}

}  // namespace onnxsmith::api
