cmake_minimum_required(VERSION 3.26...4.1)
project(fusedops_torch LANGUAGES CXX)

find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)
include(../cmake/binding.cmake)

find_python_folder(torch_dir torch torch)
if(NOT EXISTS "${torch_dir}/lib/libtorch_cuda.so")
  message(FATAL_ERROR "fusedops needs a CUDA build of torch, and ${torch_dir} is not one.")
endif()

Python_add_library(_ops MODULE USE_SABI 3.10 WITH_SOABI ops.cpp)
# The stable ABI of torch 2.10. Keep it equal to wheel.stable-abi in recipe.toml.
target_compile_definitions(_ops PRIVATE TORCH_TARGET_VERSION=0x020A000000000000 USE_CUDA)
target_include_directories(_ops SYSTEM PRIVATE "${torch_dir}/include")
target_link_directories(_ops PRIVATE "${torch_dir}/lib")
target_link_libraries(_ops PRIVATE torch_cpu torch_cuda)
install_binding(_ops torch)
