# What the core and every binding are compiled with.
if(DEFINED ENV{HIPCXX})
  set(gpu HIP)
else()
  set(gpu CUDA)
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_${gpu}_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_${gpu}_VISIBILITY_PRESET hidden)
# Replacing a build RPATH at install time leaves an empty entry, which means the current folder.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
