# Everything that is known to make two CUDA builds differ.
cmake_minimum_required(VERSION 3.26)
project(awkward VERSION 1.0 LANGUAGES CUDA)
set(CMAKE_CUDA_SEPARABLE_COMPILATION ON)
add_compile_options(-lineinfo -g)
add_library(awkward STATIC anonymous.cu elsewhere.cu internal.cu)
add_library(awkward-shared SHARED anonymous.cu elsewhere.cu internal.cu)
install(TARGETS awkward awkward-shared)
