#include "aten/pt2.h"

#include "aten/pt2/reader.h"
#include "aten/target.h"

namespace onnxsmith::aten {

Program read_pt2(const std::string& path) {
  return pt2::read_program(path, [](const Instruction& instruction) {
    return resolve(instruction).lowering == nullptr;
  });
}

}  // namespace onnxsmith::aten
