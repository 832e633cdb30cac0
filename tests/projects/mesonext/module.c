#include <Python.h>

static PyModuleDef module = {PyModuleDef_HEAD_INIT, "mesonext", NULL, -1, NULL};
PyMODINIT_FUNC PyInit_mesonext(void) { return PyModule_Create(&module); }
