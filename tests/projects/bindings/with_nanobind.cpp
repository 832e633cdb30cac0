#include <nanobind/nanobind.h>

#include "answer.h"

NB_MODULE(_core, m) { m.def("answer", &answer); }
