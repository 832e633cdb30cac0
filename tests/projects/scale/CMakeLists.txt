cmake_minimum_required(VERSION 3.20)
project(scale VERSION 2.1.0 LANGUAGES CXX)

add_library(scale SHARED scale.cpp)
add_executable(scale-cli main.cpp)
target_link_libraries(scale-cli PRIVATE scale)
target_include_directories(scale INTERFACE ${CMAKE_INSTALL_PREFIX}/include)
include(extra.cmake OPTIONAL)

file(WRITE ${CMAKE_BINARY_DIR}/scale.pc "prefix=${CMAKE_INSTALL_PREFIX}
Name: scale
Description: Triples numbers
Version: ${PROJECT_VERSION}
Libs: -L\${prefix}/lib -lscale
")
install(TARGETS scale scale-cli EXPORT scale)
install(EXPORT scale FILE scale-config.cmake DESTINATION lib/cmake/scale)
install(FILES scale.h TYPE INCLUDE)
install(FILES ${CMAKE_BINARY_DIR}/scale.pc DESTINATION lib/pkgconfig)
