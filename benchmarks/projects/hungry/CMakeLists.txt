cmake_minimum_required(VERSION 3.26)
project(hungry VERSION 1.0.0 LANGUAGES CXX)

add_library(hungry STATIC)
foreach(PART RANGE 1 8)
  configure_file(part.cpp.in part${PART}.cpp @ONLY)
  target_sources(hungry PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/part${PART}.cpp)
endforeach()
install(TARGETS hungry)
