# Defines deps::<name> for each third-party library. An installed one of a known version is used
# first; the rest come from conda-forge, into the build folder.

set(ONNXSMITH_BUNDLED_LIBRARIES "") # fetched shared libraries, which are installed with ours

function(onnxsmith_fetch name out_prefix)
  set(prefix "${CMAKE_BINARY_DIR}/deps/${name}")
  set(stamp "${prefix}/specs.txt")
  set(fetched "")
  if(EXISTS "${stamp}")
    file(READ "${stamp}" fetched)
  endif()
  if(NOT fetched STREQUAL "${ARGN}")
    message(STATUS "Fetching ${ARGN} from conda-forge")
    file(REMOVE_RECURSE "${prefix}")
    execute_process(
      COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/cmake/fetch_packages.py" "${prefix}" ${ARGN}
      RESULT_VARIABLE status)
    if(NOT status EQUAL 0)
      message(FATAL_ERROR "Could not fetch ${ARGN}. Install ${name} with your package manager, or "
                          "`pip install py-rattler` and make conda-forge reachable.")
    endif()
    file(WRITE "${stamp}" "${ARGN}")
  endif()
  set(${out_prefix} "${prefix}" PARENT_SCOPE)
endfunction()

# onnxsmith_dependency(<name> PACKAGE <cmake package> <range> TARGET <its target> SPECS <conda specs>
#                      [LIBRARY <shared library>] [INCLUDE <folder in the conda package>])
function(onnxsmith_dependency name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TARGET;LIBRARY;INCLUDE" "PACKAGE;SPECS")
  add_library(deps::${name} INTERFACE IMPORTED GLOBAL)
  if(arg_PACKAGE)
    find_package(${arg_PACKAGE} CONFIG QUIET)
  endif()
  if(arg_TARGET AND TARGET ${arg_TARGET})
    if(arg_LIBRARY)
      target_link_libraries(deps::${name} INTERFACE ${arg_TARGET})
    else()
      get_target_property(folders ${arg_TARGET} INTERFACE_INCLUDE_DIRECTORIES)
      target_include_directories(deps::${name} INTERFACE ${folders})
    endif()
    return()
  endif()

  onnxsmith_fetch(${name} prefix ${arg_SPECS})
  set(${name}_PREFIX "${prefix}" PARENT_SCOPE)
  target_include_directories(deps::${name} INTERFACE "${prefix}/include/${arg_INCLUDE}")
  if(arg_LIBRARY)
    set(library "${prefix}/lib/lib${arg_LIBRARY}${CMAKE_SHARED_LIBRARY_SUFFIX}")
    add_library(fetched::${name} SHARED IMPORTED GLOBAL)
    set_target_properties(fetched::${name} PROPERTIES IMPORTED_LOCATION "${library}")
    target_link_libraries(deps::${name} INTERFACE fetched::${name})
    set(ONNXSMITH_BUNDLED_LIBRARIES ${ONNXSMITH_BUNDLED_LIBRARIES} "${library}" PARENT_SCOPE)
  endif()
endfunction()

onnxsmith_dependency(fmt PACKAGE fmt 11...<13 TARGET fmt::fmt-header-only SPECS "fmt ==12.1.0")
onnxsmith_dependency(json PACKAGE nlohmann_json 3.11...<4 TARGET nlohmann_json::nlohmann_json
                     SPECS "nlohmann_json ==3.12.0")
onnxsmith_dependency(cli11 PACKAGE CLI11 2.4...<3 TARGET CLI11::CLI11 SPECS "cli11 ==2.5.0")
onnxsmith_dependency(indicators PACKAGE indicators 2.3...<3 TARGET indicators::indicators
                     SPECS "indicators ==2.3")
# Only the headers: the conda-forge binary needs a newer libgcc than g++ 12 has.
onnxsmith_dependency(highway PACKAGE hwy 1.2...<2 TARGET hwy::hwy SPECS "libhwy ==1.3.0")
onnxsmith_dependency(miniz PACKAGE miniz 3...<4 TARGET miniz::miniz LIBRARY miniz INCLUDE miniz
                     SPECS "miniz ==3.1.1")
# Only the headers: the user's own ONNX Runtime is loaded at run time.
onnxsmith_dependency(onnxruntime PACKAGE onnxruntime 1.24...<2 TARGET onnxruntime::onnxruntime
                     INCLUDE onnxruntime/core/session SPECS "onnxruntime-cpp ==1.24.2 *cpu")
if(ONNXSMITH_TESTS)
  onnxsmith_dependency(doctest PACKAGE doctest 2.4...<3 TARGET doctest::doctest SPECS "doctest ==2.4.12")
endif()

# Later protobuf releases need Abseil, and their binaries a newer libstdc++ than g++ 12 has.
find_package(Protobuf QUIET)
if(Protobuf_VERSION MATCHES "^3\\.21\\." AND TARGET protobuf::libprotobuf-lite AND TARGET protobuf::protoc)
  add_library(deps::protobuf ALIAS protobuf::libprotobuf-lite)
  set(ONNXSMITH_PROTOC "${Protobuf_PROTOC_EXECUTABLE}")
else()
  onnxsmith_dependency(protobuf LIBRARY protobuf-lite SPECS "libprotobuf ==3.21.12" "libzlib ==1.3.1")
  set(ONNXSMITH_PROTOC "${protobuf_PREFIX}/bin/protoc")
endif()
