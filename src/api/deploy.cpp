#include "api/deploy.h"

#include "ops/infer.h"
#include "verify/runnable.h"

namespace onnxsmith::api {
namespace {

Deployed deploy_copy(const ir::Model& model, const run::SessionOptions& options,
                     const Error& refusal) {
  return {run::Session(*verify::runnable_copy(model, options.provider), options),
          {formatted("the model does not load as it is, so an equivalent copy runs, which may be "
                     "slower. {}",
                     refusal.what())}};
}

/// A session that fails to load would leave a trace behind.
template <typename Model>
run::Session load_as_it_is(Model& model, const run::SessionOptions& options) {
  if (options.profile_prefix) {
    run::SessionOptions untraced = options;
    untraced.profile_prefix.reset();
    const run::Session trial(model, untraced);
  }
  return {model, options};
}

}  // namespace

run::SessionOptions session_options(const RunOptions& options) {
  return {.provider = options.provider, .custom_libraries = options.custom_libraries};
}

Deployed deploy(const Source& source, const run::SessionOptions& options) {
  run::check_provider(options.provider);
  // Names the cause for what is no file, where ONNX Runtime might wait for ever.
  if (!source.bytes) Buffer::map(source.path);
  try {
    return {source.bytes ? load_as_it_is(source.bytes->bytes, options)
                         : load_as_it_is(source.path, options)};
  } catch (const Error& refusal) {
    const std::unique_ptr<ir::Model> model = load(source).model;
    ops::infer(*model);
    return deploy_copy(*model, options, refusal);
  }
}

Deployed deploy(ir::Model& model, const run::SessionOptions& options) {
  try {
    return {load_as_it_is(model, options)};
  } catch (const Error& refusal) {
    return deploy_copy(model, options, refusal);
  }
}

}  // namespace onnxsmith::api
