cmake_minimum_required(VERSION 3.26...4.1)
# The kernels come compiled in batchla's archive, so nvcc is not needed.
project(batchla_py LANGUAGES CXX)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(batchla 1.0 CONFIG REQUIRED)

set(CMAKE_CXX_STANDARD 17)
# Removing a build RPATH at install time leaves an empty entry, which means the current folder.
set(CMAKE_SKIP_BUILD_RPATH ON)

pybind11_add_module(_core NO_EXTRAS csrc/core.cpp)
target_link_libraries(_core PRIVATE batchla::batchla)
install(TARGETS _core DESTINATION batchla)
