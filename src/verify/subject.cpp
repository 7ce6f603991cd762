#include "verify/subject.h"

#include <unordered_map>

#include "verify/given.h"
#include "verify/noise.h"
#include "verify/runnable.h"

namespace onnxsmith::verify {
namespace {

void forget_shapes(ir::Model& model) {
  for (const ir::Node* node : ir::all_nodes(model.graph())) {
    if (node->is(ir::Op::Other)) continue;
    for (ir::Value* output : node->outputs()) {
      if (output == nullptr) continue;
      output->type = output->type.kind == ir::Type::Kind::Tensor ? ir::Type::tensor(output->dtype())
                                                                 : ir::Type();
      output->declaration = {};
    }
  }
}

}  // namespace

Subject::Subject(const ir::Model& model, const SubjectOptions& options)
    : model_(runnable_copy(model, options.provider)),
      options_(plain_session(options.provider)),
      is_random_(is_random(model)) {
  options_.optimize = options.deployed;
  options_.custom_libraries = options.custom_libraries;
  if (!options.with_shapes) forget_shapes(*model_);
  seed_random_nodes(*model_, options.seed, options.seeds_by_name);
  session_.emplace(*model_, options_);
}

std::vector<NamedTensor> Subject::run(const Sample& sample) {
  std::unordered_map<std::string_view, DType> types;
  for (const ir::Value* input : model_->graph().inputs()) types[input->name] = input->dtype();
  std::vector<NamedTensor> inputs = sample.inputs;
  for (auto& [name, tensor] : inputs) tensor = convert(tensor, types[name], "input " + quote(name));

  if (!session_) session_.emplace(*model_, options_);
  if (!is_random_) return session_->run(inputs, sample.most_seconds);
  // A session's generators go on from where its last run left them.
  const PiecewiseSession fresh = std::move(*session_);
  session_.reset();
  return fresh.run(inputs, sample.most_seconds);
}

}  // namespace onnxsmith::verify
