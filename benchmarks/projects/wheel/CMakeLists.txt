cmake_minimum_required(VERSION 3.26)
project(filters LANGUAGES CXX CUDA)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
python_add_library(filters MODULE WITH_SOABI
  module.cpp elu.cu gelu.cu mish.cu sigmoid.cu silu.cu softplus.cu)
install(TARGETS filters DESTINATION .)
