#include "api/sizes_text.h"
#include "input.h"

void onnxsmith::fuzz::try_input(std::string_view input) {
  if (input.size() % 2 == 0) {
    const std::string text(input);
    api::parse_symbolic_dims({&text, 1});
    return;
  }
  const std::vector<std::string> names = {"x", "input:0", "a/b c"};
  for (const api::AskedShape& shape : api::split_shapes(input, names))
    api::parse_sizes(shape.sizes, shape.name.size());
}
