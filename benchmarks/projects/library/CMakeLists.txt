cmake_minimum_required(VERSION 3.26)
project(tinyblas VERSION 1.0.0 LANGUAGES CXX CUDA)

add_library(tinyblas STATIC axpy.cu blocks.cpp)
install(TARGETS tinyblas)
install(FILES blas.h DESTINATION include/tinyblas)
