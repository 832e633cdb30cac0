cmake_minimum_required(VERSION 3.26...4.1)
project(batchla VERSION 1.0.0 LANGUAGES CXX
  DESCRIPTION "Batched LU, Cholesky and solves for small matrices, on a GPU and on the CPU")

if(DEFINED ENV{HIPCXX})
  set(gpu HIP)
else()
  set(gpu CUDA)
endif()
enable_language(${gpu})
include(CMakePackageConfigHelpers)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_${gpu}_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# A shared library that links batchla should not export it.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_${gpu}_VISIBILITY_PRESET hidden)

# The linker takes whole objects from an archive, so each dependency has a file of its own.
add_library(batchla STATIC src/cpu.cpp src/runtime.cpp src/kernels.cu)
set_source_files_properties(src/kernels.cu PROPERTIES LANGUAGE ${gpu})
target_include_directories(batchla
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)

# The toolkit's targets need its compiler, so they stay out of the export. The config replaces them.
if(gpu STREQUAL "HIP")
  find_package(hip CONFIG REQUIRED)
  target_sources(batchla PRIVATE src/no_blas.cpp)
  target_link_libraries(batchla PRIVATE $<BUILD_LOCAL_INTERFACE:hip::host>)
  set(gpu_libdir lib)
  set(gpu_libraries -lamdhip64)
  configure_file(cmake/batchlaConfig-rocm.cmake.in batchlaConfig.cmake @ONLY)
else()
  find_package(CUDAToolkit REQUIRED)
  target_sources(batchla PRIVATE src/cublas.cpp)
  target_link_libraries(batchla PRIVATE
    $<BUILD_LOCAL_INTERFACE:CUDA::cudart_static> $<BUILD_LOCAL_INTERFACE:CUDA::cublas>)
  # Where conda-forge keeps CUDA's libraries.
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    set(gpu_libdir targets/sbsa-linux/lib)
  else()
    set(gpu_libdir targets/${CMAKE_SYSTEM_PROCESSOR}-linux/lib)
  endif()
  set(gpu_libraries "-Wl,--push-state,--as-needed,-lcublas,--pop-state -lcudart_static")
  configure_file(cmake/batchlaConfig.cmake.in batchlaConfig.cmake @ONLY)
endif()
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
