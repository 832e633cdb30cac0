cmake_minimum_required(VERSION 3.20...4.1)
# C alone is the hardest case: the package has to bring the C++ and CUDA runtimes.
project(consumer LANGUAGES C)

find_package(batchla 1.0 CONFIG REQUIRED)

add_executable(cpu_only main.c)
target_link_libraries(cpu_only PRIVATE batchla::batchla)

add_executable(cpu_and_gpu main.c)
target_compile_definitions(cpu_and_gpu PRIVATE WITH_GPU)
target_link_libraries(cpu_and_gpu PRIVATE batchla::batchla)
