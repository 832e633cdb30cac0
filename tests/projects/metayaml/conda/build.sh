#!/bin/bash
set -euo pipefail

cmake -S . -B build -G Ninja ${CMAKE_ARGS}
cmake --build build --parallel "${CPU_COUNT}"
cmake --install build
