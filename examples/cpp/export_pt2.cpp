// Converts a file of `torch.export.save` to ONNX, through the installed library.
#include <onnxsmith/onnxsmith.h>

#include <iostream>

int main(int count, char** arguments) {
  if (count != 3) {
    std::cerr << "usage: export_pt2 MODEL.pt2 OUT.onnx\n";
    return 2;
  }
  try {
    onnxsmith::api::ExportOptions options;
    options.opset = 17;
    const auto result = onnxsmith::api::export_file(arguments[1], arguments[2], options);
    for (const std::string& warning : result.warnings) std::cerr << "warning: " << warning << '\n';
    std::cout << result.nodes << " nodes, " << (result.verified == true ? "verified" : "unchecked")
              << '\n';
    return 0;
  } catch (const onnxsmith::Error& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 2;
  }
}
