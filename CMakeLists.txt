cmake_minimum_required(VERSION 3.26)
project(onnxsmith VERSION 0.1.0 LANGUAGES CXX)

option(ONNXSMITH_PYTHON "Build the Python extension" ON)
option(ONNXSMITH_TESTS "Build the C++ tests" OFF)
option(ONNXSMITH_SANITIZE "Use AddressSanitizer and UBSan; with Clang, also define the target `fuzzers`" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

if(ONNXSMITH_SANITIZE)
  # Fuzzers must run fast, and the tests must compile fast.
  set(CMAKE_CXX_FLAGS_RELEASE "-Og -g1 -D_GLIBCXX_ASSERTIONS")
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    string(REPLACE -Og -O1 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
  endif()
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                      $<$<CXX_COMPILER_ID:Clang>:-fsanitize=fuzzer-no-link>)
  add_link_options(-fsanitize=address,undefined)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${CMAKE_COMMAND}" -E env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}"
                                  CCACHE_NOHASHDIR=1 CCACHE_SLOPPINESS=pch_defines,time_macros "${CCACHE}")
endif()

if(ONNXSMITH_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
else()
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
endif()
find_package(Threads REQUIRED)
include(cmake/Dependencies.cmake)
include(cmake/Onnx.cmake)

# Compiles the sources of one folder with the project's options.
function(onnxsmith_sources target folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.cpp")
  target_sources(${target} PRIVATE ${sources})
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/src")
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                                           -fno-semantic-interposition -fvisibility-inlines-hidden)
  target_link_libraries(${target} PRIVATE deps::fmt)
endfunction()

add_library(onnxsmith SHARED)
target_link_libraries(onnxsmith PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# A layer sees only the third-party libraries that are named here.
function(onnxsmith_layer name)
  add_library(onnxsmith_${name} OBJECT)
  onnxsmith_sources(onnxsmith_${name} src/${name})
  target_link_libraries(onnxsmith_${name} PRIVATE ${ARGN})
  target_link_libraries(onnxsmith PRIVATE onnxsmith_${name})
endfunction()

onnxsmith_layer(base deps::indicators)
onnxsmith_layer(sym)
onnxsmith_layer(tensor deps::highway)
onnxsmith_layer(ir)
onnxsmith_layer(io onnx deps::miniz)
onnxsmith_layer(ops onnx)
onnxsmith_layer(run deps::onnxruntime)
onnxsmith_layer(emit)
onnxsmith_layer(rewrite)
onnxsmith_layer(opt deps::json)
onnxsmith_layer(aten deps::json)
onnxsmith_layer(verify)
onnxsmith_layer(quant)
onnxsmith_layer(api deps::json)
include(cmake/ReportPage.cmake)
include(cmake/TargetTables.cmake)
# Parsing the standard library is half of the time that a file takes to compile.
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
  target_precompile_headers(onnxsmith_sym PRIVATE <algorithm> <array> <cmath> <functional> <map> <memory>
                            <numeric> <optional> <span> <stdexcept> <string> <unordered_map>
                            <unordered_set> <variant> <vector> <fmt/base.h>)
  foreach(layer ir io ops run emit rewrite opt aten verify quant api)
    target_precompile_headers(onnxsmith_${layer} REUSE_FROM onnxsmith_sym)
  endforeach()
endif()
set_property(SOURCE src/base/version.cpp PROPERTY COMPILE_DEFINITIONS
                                                  ONNXSMITH_VERSION="${PROJECT_VERSION}")
# Loops over weights are unusably slow without optimization, even in a debug build.
target_compile_options(onnxsmith_tensor PRIVATE -O2)

add_executable(onnxsmith_command)
onnxsmith_sources(onnxsmith_command src/cli)
target_link_libraries(onnxsmith_command PRIVATE onnxsmith deps::cli11 deps::json)
set_target_properties(onnxsmith_command PROPERTIES OUTPUT_NAME onnxsmith
                                                   RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/bin")

if(ONNXSMITH_PYTHON)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_package(nanobind CONFIG REQUIRED)
  nanobind_add_module(_native NB_SUPPRESS_WARNINGS)
  onnxsmith_sources(_native src/bindings)
  target_link_libraries(_native PRIVATE onnxsmith)
endif()

if(ONNXSMITH_TESTS)
  enable_testing()
  add_executable(onnxsmith_tests)
  onnxsmith_sources(onnxsmith_tests tests/cpp)
  target_include_directories(onnxsmith_tests PRIVATE tests/cpp)
  target_compile_options(onnxsmith_tests PRIVATE -O0)
  set_property(SOURCE tests/cpp/main.cpp PROPERTY COMPILE_DEFINITIONS
                                                  ONNXSMITH_TESTS_FOLDER="${PROJECT_SOURCE_DIR}/tests")
  target_link_libraries(onnxsmith_tests PRIVATE onnxsmith deps::doctest)
  add_test(NAME onnxsmith_tests COMMAND onnxsmith_tests)

  add_executable(onnxsmith_bench_loops EXCLUDE_FROM_ALL bench/loops.cpp)
  target_include_directories(onnxsmith_bench_loops PRIVATE src)
  target_link_libraries(onnxsmith_bench_loops PRIVATE onnxsmith deps::fmt)
endif()

if(ONNXSMITH_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  include(cmake/Fuzz.cmake)
endif()
include(cmake/Install.cmake)
