# Builds libonnx (schemas, checker, text syntax) from the sources in the `onnx` Python package.

execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "import importlib.util as u; print(u.find_spec('onnx').submodule_search_locations[0])"
  OUTPUT_VARIABLE onnx_package OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE status ERROR_QUIET)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "${Python_EXECUTABLE} has no `onnx` package. Install the build requirements "
                      "that pyproject.toml lists.")
endif()

# A copy keeps the rest of site-packages off the include path, and paths stable for ccache.
set(onnx_root "${CMAKE_BINARY_DIR}/deps/onnx")
file(COPY "${onnx_package}" DESTINATION "${onnx_root}" FILES_MATCHING
     PATTERN "*.cc" PATTERN "*.h" PATTERN "*.proto"
     PATTERN "backend" EXCLUDE PATTERN "test" EXCLUDE PATTERN "fuzz" EXCLUDE PATTERN "__pycache__" EXCLUDE)
file(GLOB_RECURSE onnx_sources "${onnx_root}/onnx/*.cc")
list(FILTER onnx_sources EXCLUDE REGEX "cpp2py_export|\\.pb\\.cc$")

foreach(proto onnx-ml onnx-operators-ml onnx-data)
  set(generated "${onnx_root}/onnx/${proto}.pb")
  if("${onnx_root}/onnx/${proto}.proto" IS_NEWER_THAN "${generated}.cc")
    execute_process(COMMAND "${ONNXSMITH_PROTOC}" --cpp_out=. "onnx/${proto}.proto"
                    WORKING_DIRECTORY "${onnx_root}" COMMAND_ERROR_IS_FATAL ANY)
  endif()
  list(APPEND onnx_sources "${generated}.cc")
endforeach()

# A list of the default domain's schemas lets `ops` build only those that a model uses.
file(READ "${onnx_root}/onnx/defs/operator_sets.h" operator_sets)
string(REGEX MATCHALL "class [A-Z_]+\\(Onnx, [0-9]+, [A-Za-z0-9]+\\)" schemas "${operator_sets}")
list(TRANSFORM schemas REPLACE "^.*Onnx, " "ONNXSMITH_SCHEMA(")
list(JOIN schemas "\n" schemas)
file(CONFIGURE OUTPUT "${onnx_root}/onnx/schema_list.inc" CONTENT "${schemas}\n")

add_library(onnx STATIC ${onnx_sources})
target_include_directories(onnx SYSTEM PUBLIC "${onnx_root}")
target_compile_definitions(onnx PUBLIC ONNX_ML=1 ONNX_NAMESPACE=onnx ONNX_USE_LITE_PROTO=1
                                       __ONNX_NO_DOC_STRINGS)
# Schemas are registered once and never hot, and higher levels double the time to compile them.
target_compile_options(onnx PRIVATE -O1 -g0 -w -DNDEBUG)
if(ONNXSMITH_SANITIZE)
  target_compile_options(onnx PRIVATE -fno-sanitize=all)
endif()
target_link_libraries(onnx PUBLIC deps::protobuf)
set_target_properties(onnx PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
                                      EXPORT_COMPILE_COMMANDS OFF)
