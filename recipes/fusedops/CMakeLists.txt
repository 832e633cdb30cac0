cmake_minimum_required(VERSION 3.26...4.1)

set(framework "$ENV{FUSEDOPS_FRAMEWORK}")
if(NOT framework MATCHES "^(torch|jax|tensorflow)$")
  message(FATAL_ERROR
    "Set the environment variable FUSEDOPS_FRAMEWORK to torch, jax or tensorflow "
    "(it is '${framework}').")
endif()

project(fusedops LANGUAGES CXX)
if(NOT DEFINED ENV{HIPCXX})
  set(gpu CUDA)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
elseif(framework STREQUAL "jax")
  set(gpu HIP)
  enable_language(HIP)
else()
  message(FATAL_ERROR "Only the JAX binding builds for ROCm.")
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_${gpu}_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_${gpu}_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Removing a build RPATH at install time leaves an empty entry, which means the current folder.
set(CMAKE_SKIP_BUILD_RPATH ON)
# Each binding names its CUDA runtime, because the kind and the link order both matter.
set(CMAKE_CUDA_RUNTIME_LIBRARY None)

# No framework's flags reach this target, so a compile cache shares its object among them.
add_library(kernels OBJECT csrc/kernels.cu)
set_source_files_properties(csrc/kernels.cu PROPERTIES LANGUAGE ${gpu})

function(ask_python result module expression)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "import ${module}; print(${expression}, sep=';')"
    OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE
    ERROR_VARIABLE errors RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "Is ${framework} installed for ${Python_EXECUTABLE}?\n${errors}")
  endif()
  set(${result} "${output}" PARENT_SCOPE)
endfunction()

# Importing torch would take seconds, and only its folder is needed.
function(find_python_package result name)
  ask_python(folder "importlib.metadata as m" "m.distribution('${name}').locate_file('${name}')")
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()

if(framework STREQUAL "torch")
  find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)
  find_python_package(torch_dir torch)
  if(NOT EXISTS "${torch_dir}/lib/libtorch_cuda.so")
    message(FATAL_ERROR "fusedops needs a CUDA build of torch, and ${torch_dir} is not one.")
  endif()
  Python_add_library(binding MODULE USE_SABI 3.10 WITH_SOABI csrc/torch.cpp)
  set_target_properties(binding PROPERTIES OUTPUT_NAME _ops)
  # The stable ABI of torch 2.10. Keep it equal to wheel.stable-abi in recipe.toml.
  target_compile_definitions(binding PRIVATE TORCH_TARGET_VERSION=0x020A000000000000 USE_CUDA)
  target_include_directories(binding SYSTEM PRIVATE "${torch_dir}/include")
  target_link_directories(binding PRIVATE "${torch_dir}/lib")
  target_link_libraries(binding PRIVATE kernels CUDA::cudart torch_cpu torch_cuda)
elseif(framework STREQUAL "jax")
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  find_python_package(jaxlib_dir jaxlib)
  pybind11_add_module(binding NO_EXTRAS csrc/jax.cpp)
  set_target_properties(binding PROPERTIES OUTPUT_NAME _ops)
  target_include_directories(binding SYSTEM PRIVATE "${jaxlib_dir}/include")
  target_link_libraries(binding PRIVATE kernels)
  if(gpu STREQUAL "HIP")
    target_compile_definitions(binding PRIVATE XLA_PLATFORM="ROCM")
  else()
    target_compile_definitions(binding PRIVATE XLA_PLATFORM="CUDA")
    target_link_libraries(binding PRIVATE CUDA::cudart_static)
  endif()
else()
  find_package(Python REQUIRED COMPONENTS Interpreter)
  ask_python(flags "tensorflow as tf"
    "*tf.sysconfig.get_compile_flags(), *tf.sysconfig.get_link_flags()")
  set(link_flags ${flags})
  list(FILTER link_flags INCLUDE REGEX "^-[Ll]")
  list(REMOVE_ITEM flags ${link_flags})
  list(TRANSFORM flags REPLACE "^-I" "-isystem")
  add_library(binding MODULE csrc/tensorflow.cpp)
  set_target_properties(binding PROPERTIES OUTPUT_NAME fusedops)
  target_compile_options(binding PRIVATE ${flags})
  # TensorFlow exports the CUDA runtime's symbols. Linked first, it would capture our calls.
  target_link_libraries(binding PRIVATE kernels CUDA::cudart_static ${link_flags})
endif()

install(TARGETS binding DESTINATION fusedops/${framework})
install(FILES src/fusedops/${framework}/__init__.py DESTINATION fusedops/${framework})
