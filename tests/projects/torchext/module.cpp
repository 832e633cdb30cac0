#include <Python.h>
// This one includes cuBLAS's, cuSPARSE's and cuSOLVER's headers.
#include <ATen/cuda/CUDAContextLight.h>
#include <c10/util/Exception.h>

#include <filesystem>
#include <sstream>

static PyObject* caught(PyObject*, PyObject*) {
  std::ostringstream text;
  try {
    TORCH_CHECK(std::filesystem::exists("/no/such/file"), "from c10");
  } catch (const c10::Error& error) {
    text << error.msg() << ' ' << 1.5;
  }
  return PyUnicode_FromString(text.str().c_str());
}

static PyMethodDef methods[] = {{"caught", caught, METH_NOARGS, nullptr}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "torchext", nullptr, -1, methods};
PyMODINIT_FUNC PyInit_torchext() { return PyModule_Create(&module); }
