#include "api/optimize.h"
#include "api/sizes_text.h"
#include "base/error.h"
#include "cli/commands.h"
#include "io/npy.h"

namespace onnxsmith::cli {

api::CheckOptions CheckFlags::options() const {
  api::CheckOptions result;
  if (inputs) result.inputs = io::read_arrays(*inputs);
  if (inputs && result.inputs.empty()) fail("{} holds no array", quote(*inputs));
  result.symbolic_dims = api::parse_symbolic_dims(symbolic_dims);
  result.seed = seed;
  result.provider = provider;
  result.tolerance = {.rtol = rtol, .atol = atol};
  result.require_verified = require_verified;
  return result;
}

void WriteFlags::validate() const {
  api::check_target(target);
  if (fp16)
    unsupported("--fp16 is not supported: a model keeps its types. Export it in float16 instead");
}

}  // namespace onnxsmith::cli
