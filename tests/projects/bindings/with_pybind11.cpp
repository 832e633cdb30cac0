#include <pybind11/pybind11.h>

#include "answer.h"

PYBIND11_MODULE(_core, m) { m.def("answer", &answer); }
