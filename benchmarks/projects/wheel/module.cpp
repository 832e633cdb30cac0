#include <Python.h>

using Filter = int(int width, const float* in, const float* weights, float* out, int count);
Filter elu, gelu, mish, sigmoid, silu, softplus;

template <Filter filter>
static PyObject* call(PyObject*, PyObject* arguments) {
  int width, count;
  unsigned long long in, weights, out;  // device addresses
  if (!PyArg_ParseTuple(arguments, "iKKKi", &width, &in, &weights, &out, &count)) return nullptr;
  return PyLong_FromLong(filter(width, (float*)in, (float*)weights, (float*)out, count));
}

static PyMethodDef methods[] = {
    {"elu", call<elu>, METH_VARARGS},
    {"gelu", call<gelu>, METH_VARARGS},
    {"mish", call<mish>, METH_VARARGS},
    {"sigmoid", call<sigmoid>, METH_VARARGS},
    {"silu", call<silu>, METH_VARARGS},
    {"softplus", call<softplus>, METH_VARARGS},
    {},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "filters", nullptr, 0, methods};

PyMODINIT_FUNC PyInit_filters() { return PyModuleDef_Init(&definition); }
