# What the bindings share. Include it once Python has been found.
include("${CMAKE_CURRENT_LIST_DIR}/common.cmake")

function(ask_python result module expression)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "import ${module}; print(${expression}, sep=';')"
    OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE
    ERROR_VARIABLE errors RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "A package is missing from ${Python_EXECUTABLE}, or broken:\n${errors}")
  endif()
  set(${result} "${output}" PARENT_SCOPE)
endfunction()

# Importing a framework would take seconds, and only its folder is needed.
function(find_python_folder result distribution path)
  ask_python(folder "importlib.metadata as m"
    "m.distribution('${distribution}').locate_file('${path}')")
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()

# Links `target` to the installed core wheel, and installs it as a part of `fusedops.<framework>`.
function(install_binding target framework)
  find_python_folder(core fusedops-core fusedops/core)
  target_include_directories(${target} PRIVATE "${core}/include")
  target_link_libraries(${target} PRIVATE "${core}/lib/libfusedops_core.so")
  # The first entry finds the core on the user's machine. The second tells cubake that another
  # wheel has the library, so that it is not bundled, and is removed.
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/../core/lib;${core}/lib")
  install(TARGETS ${target} DESTINATION fusedops/${framework})
endfunction()
