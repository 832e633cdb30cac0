project('bound', 'c', 'cpp', default_options: ['cpp_std=c++17'])
python = import('python').find_installation(pure: false)
binding = import('fs').read('binding.txt')
sources = ['answer.cpp']
dependencies = []
includes = []
if add_languages('cuda', required: false, native: false)
  sources = ['answer.cu']
  dependencies += dependency('cuda')
endif

if binding == 'pybind11'
  sources += 'with_pybind11.cpp'
  dependencies += dependency('pybind11')
elif binding == 'nanobind'
  folder = run_command(python, '-c', 'import nanobind; print(nanobind.source_dir())', check: true).stdout().strip()
  sources += ['with_nanobind.cpp', folder / 'nb_combined.cpp']
  includes += include_directories(folder / '../include', folder / '../ext/robin_map/include')
elif binding == 'cython'
  add_languages('cython', native: false)
  sources += '_core.pyx'
elif binding == 'swig'
  sources += custom_target(input: 'core.i', output: 'module.c', command: ['swig', '-python', '-o', '@OUTPUT@', '@INPUT@'])
elif binding == 'cffi'
  sources += custom_target(input: 'with_cffi.py', output: 'module.c', command: [python, '@INPUT@', '@OUTPUT@'])
endif

if binding == 'ctypes'
  shared_library('answer', sources, dependencies: dependencies, install: true, install_dir: python.get_install_dir() / 'bound')
else
  python.extension_module('_core', sources, dependencies: dependencies, include_directories: includes, install: true, subdir: 'bound')
endif
python.install_sources('bound/__init__.py', subdir: 'bound')
