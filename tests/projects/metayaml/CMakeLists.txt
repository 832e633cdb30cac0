cmake_minimum_required(VERSION 3.24)
project(twice LANGUAGES CXX CUDA)

add_library(twice SHARED twice.cu)
set_target_properties(twice PROPERTIES CUDA_RUNTIME_LIBRARY Shared)

add_executable(twice-check check.cpp)
target_link_libraries(twice-check PRIVATE twice)

install(TARGETS twice twice-check)
install(FILES twice.h TYPE INCLUDE)
