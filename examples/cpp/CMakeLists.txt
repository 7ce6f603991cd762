cmake_minimum_required(VERSION 3.26)
project(export_pt2 LANGUAGES CXX)

find_package(onnxsmith 0.1 REQUIRED)
add_executable(export_pt2 export_pt2.cpp)
target_link_libraries(export_pt2 PRIVATE onnxsmith::onnxsmith)
