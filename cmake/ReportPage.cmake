# Joins the report's template, style and scripts, and the dagre layout library, into one string
# literal for src/api/report/page.cpp.

execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "from importlib.metadata import distribution as d; print(d('XStatic-Dagre').locate_file('xstatic/pkg/dagre/data'))"
  OUTPUT_VARIABLE dagre_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
# The file that is not minified, as it alone holds the licences.
find_file(ONNXSMITH_DAGRE dagre.js HINTS "${dagre_folder}" PATHS /usr/share/javascript/dagre NO_CACHE)
if(NOT ONNXSMITH_DAGRE)
  message(FATAL_ERROR "dagre.js was not found. Run `pip install XStatic-Dagre`, or set ONNXSMITH_DAGRE.")
endif()

set(page_folder "${PROJECT_SOURCE_DIR}/src/api/report/page")
set(page_scripts elements.js sections.js hierarchy.js layout.js camera.js details.js graph.js main.js)
list(TRANSFORM page_scripts PREPEND "${page_folder}/")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_scripts} "${page_folder}/page.html"
                                                               "${page_folder}/style.css")

set(page_script "")
foreach(script IN LISTS page_scripts)
  file(READ "${script}" text)
  string(APPEND page_script "${text}")
endforeach()
file(READ "${ONNXSMITH_DAGRE}" page_dagre)
string(REPLACE "</script" "<\\/script" page_dagre "${page_dagre}")
file(READ "${page_folder}/style.css" page_style)
file(READ "${page_folder}/page.html" page)
string(CONFIGURE "${page}" page @ONLY)

set(generated "${CMAKE_BINARY_DIR}/generated")
file(CONFIGURE OUTPUT "${generated}/report_page.inc" CONTENT "R\"onnxsmith(@page@)onnxsmith\"\n" @ONLY)
set_property(SOURCE src/api/report/page.cpp PROPERTY INCLUDE_DIRECTORIES "${generated}")
