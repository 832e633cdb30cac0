cmake_minimum_required(VERSION 3.26...4.1)
project(fusedops_tensorflow LANGUAGES CXX)

find_package(Python REQUIRED COMPONENTS Interpreter)
include(../cmake/binding.cmake)
if(gpu STREQUAL "HIP")
  message(FATAL_ERROR "Only the JAX binding builds for ROCm.")
endif()

ask_python(flags "tensorflow as tf"
  "*tf.sysconfig.get_compile_flags(), *tf.sysconfig.get_link_flags()")
set(link_flags ${flags})
list(FILTER link_flags INCLUDE REGEX "^-[Ll]")
list(REMOVE_ITEM flags ${link_flags})
list(TRANSFORM flags REPLACE "^-I" "-isystem")

add_library(fusedops MODULE ops.cpp)
target_compile_options(fusedops PRIVATE ${flags})
target_link_libraries(fusedops PRIVATE ${link_flags})
install_binding(fusedops tensorflow)
