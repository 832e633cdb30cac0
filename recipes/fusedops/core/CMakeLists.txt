cmake_minimum_required(VERSION 3.26...4.1)
project(fusedops_core LANGUAGES CXX)

include(../cmake/common.cmake)
enable_language(${gpu})

include(FetchContent)
FetchContent_Declare(bfloat16
  GIT_REPOSITORY "${CMAKE_SOURCE_DIR}/../third_party/bfloat16.bundle"
  GIT_TAG 2d8bd30609e1117134b7743cbdb35b029f85550a)
FetchContent_MakeAvailable(bfloat16)

add_library(fusedops_core SHARED kernels.cu)
set_source_files_properties(kernels.cu PROPERTIES LANGUAGE ${gpu})
target_include_directories(fusedops_core PRIVATE "${bfloat16_SOURCE_DIR}")
# TensorFlow exports the CUDA runtime's symbols, and would capture calls to a shared runtime.
set_target_properties(fusedops_core PROPERTIES CUDA_RUNTIME_LIBRARY Static)

install(TARGETS fusedops_core DESTINATION fusedops/core/lib)
install(FILES kernels.h DESTINATION fusedops/core/include/fusedops)
