# libFuzzer targets. Each links only the layers that its parser needs, so it builds in minutes.

function(onnxsmith_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LAYERS;SOURCES")
  list(TRANSFORM arg_LAYERS PREPEND onnxsmith_)
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL tests/fuzz/${name}.cpp tests/fuzz/input.cpp ${arg_SOURCES})
  target_include_directories(fuzz_${name} PRIVATE src)
  target_link_libraries(fuzz_${name} PRIVATE onnxsmith_base ${arg_LAYERS} deps::fmt deps::json)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endfunction()

add_custom_target(fuzzers)
onnxsmith_fuzzer(onnx LAYERS sym tensor ir io ops)
onnxsmith_fuzzer(pt2 LAYERS sym tensor ir io
                 SOURCES src/aten/pt2/archive.cpp src/aten/pt2/graph.cpp src/aten/pt2/reader.cpp
                         src/aten/capture.cpp src/aten/sympy.cpp)
onnxsmith_fuzzer(arrays LAYERS sym tensor ir io)
onnxsmith_fuzzer(expressions LAYERS sym SOURCES src/aten/sympy.cpp)
onnxsmith_fuzzer(shapes SOURCES src/api/sizes_text.cpp)
