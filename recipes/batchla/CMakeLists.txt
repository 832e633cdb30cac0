cmake_minimum_required(VERSION 3.26...4.1)
project(batchla VERSION 1.0.0 LANGUAGES CXX CUDA
  DESCRIPTION "Batched LU, Cholesky and solves for small matrices, on CUDA and on the CPU")

find_package(CUDAToolkit REQUIRED)
include(CMakePackageConfigHelpers)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# A shared library that links batchla should not export it.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)

# The linker takes whole objects from an archive, so each dependency has a file of its own.
add_library(batchla STATIC src/cpu.cpp src/runtime.cpp src/kernels.cu src/cublas.cpp)
target_include_directories(batchla
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
# CUDA:: targets need nvcc to be found, so they stay out of the export. The config replaces them.
target_link_libraries(batchla PRIVATE
  $<BUILD_LOCAL_INTERFACE:CUDA::cudart_static> $<BUILD_LOCAL_INTERFACE:CUDA::cublas>)

# Where conda-forge keeps CUDA's libraries.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  set(conda_cuda_libdir targets/sbsa-linux/lib)
else()
  set(conda_cuda_libdir targets/${CMAKE_SYSTEM_PROCESSOR}-linux/lib)
endif()
configure_file(cmake/batchlaConfig.cmake.in batchlaConfig.cmake @ONLY)
configure_file(cmake/batchla.pc.in batchla.pc @ONLY)
write_basic_package_version_file(batchlaConfigVersion.cmake COMPATIBILITY SameMajorVersion)

# Not GNUInstallDirs: it picks lib or lib64 by the build machine's distribution.
install(TARGETS batchla EXPORT batchlaTargets ARCHIVE DESTINATION lib)
install(FILES include/batchla.h DESTINATION include)
install(EXPORT batchlaTargets NAMESPACE batchla:: DESTINATION lib/cmake/batchla)
install(FILES
  ${PROJECT_BINARY_DIR}/batchlaConfig.cmake ${PROJECT_BINARY_DIR}/batchlaConfigVersion.cmake
  DESTINATION lib/cmake/batchla)
install(FILES ${PROJECT_BINARY_DIR}/batchla.pc DESTINATION lib/pkgconfig)
