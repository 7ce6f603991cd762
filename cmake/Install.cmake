# In a wheel the libraries live inside the Python package; otherwise in the prefix's `lib`.

if(SKBUILD)
  set(library_folder onnxsmith/lib)
  set(command_folder "${SKBUILD_SCRIPTS_DIR}")
  # Where pip puts packages, seen from its scripts: venv, conda and --user; Fedora; Debian; --target.
  set(python "python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}")
  set(command_rpath lib/${python}/site-packages lib64/${python}/site-packages lib/${python}/dist-packages .)
  list(TRANSFORM command_rpath REPLACE "^(.+)$" "$ORIGIN/../\\1/${library_folder}")
  set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
  install(TARGETS _native LIBRARY DESTINATION onnxsmith)
else()
  set(library_folder lib/onnxsmith)
  set(command_folder bin)
  set(command_rpath "$ORIGIN/../${library_folder}")
endif()

set_target_properties(onnxsmith PROPERTIES INSTALL_RPATH "$ORIGIN")
set_target_properties(onnxsmith_command PROPERTIES INSTALL_RPATH "${command_rpath}")
install(TARGETS onnxsmith EXPORT onnxsmith LIBRARY DESTINATION "${library_folder}"
        INCLUDES DESTINATION include include/onnxsmith)
install(TARGETS onnxsmith_command RUNTIME DESTINATION "${command_folder}")

if(NOT SKBUILD)
  install(DIRECTORY src/ DESTINATION include/onnxsmith FILES_MATCHING PATTERN "*.h"
          REGEX "/src/(cli|bindings|api/onnxsmith.h|api/report/page)$" EXCLUDE)
  install(FILES src/api/onnxsmith.h DESTINATION include/onnxsmith)
  # Our error functions take fmt's types, so programs must see the version that we were built with.
  get_target_property(fmt_folders deps::fmt INTERFACE_INCLUDE_DIRECTORIES)
  find_file(fmt_header fmt/base.h HINTS ${fmt_folders} NO_CACHE REQUIRED)
  install(FILES "${fmt_header}" DESTINATION include/onnxsmith/fmt)

  target_compile_features(onnxsmith INTERFACE cxx_std_20)
  install(EXPORT onnxsmith NAMESPACE onnxsmith:: FILE onnxsmithConfig.cmake DESTINATION lib/cmake/onnxsmith)
  include(CMakePackageConfigHelpers)
  write_basic_package_version_file(onnxsmithConfigVersion.cmake COMPATIBILITY SameMajorVersion)
  install(FILES "${CMAKE_BINARY_DIR}/onnxsmithConfigVersion.cmake" DESTINATION lib/cmake/onnxsmith)
endif()

# A wheel cannot hold links, so each library is installed under the name that the loader asks for.
foreach(library IN LISTS ONNXSMITH_BUNDLED_LIBRARIES)
  file(REAL_PATH "${library}" file)
  execute_process(COMMAND "${CMAKE_OBJDUMP}" -p "${file}" OUTPUT_VARIABLE headers COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "SONAME +([^\n]+)" soname "${headers}")
  install(FILES "${file}" DESTINATION "${library_folder}" RENAME "${CMAKE_MATCH_1}")
endforeach()
