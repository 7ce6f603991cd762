#include "input.h"
#include "io/npy.h"

void onnxsmith::fuzz::try_input(std::string_view input) {
  std::vector<NamedTensor> arrays;
  if (input.starts_with("PK")) {
    arrays = io::read_arrays(to_file(input));
  } else {
    arrays.push_back({.tensor = io::parse_npy(to_buffer(input), "the input")});
  }
  for (const NamedTensor& array : arrays) {
    if (array.tensor.dtype() != DType::String) array.tensor.bytes();
  }
}
