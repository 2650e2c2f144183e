/* rnnc._native: loads a compiled model and calls it. */

#include "tools/python/native/Native.h"

static PyObject *getStatusText(PyObject *module, PyObject *status) {
  const int number = (int)PyLong_AsLong(status);
  return PyErr_Occurred() ? NULL
                          : PyUnicode_FromString(rnnc_status_text(number));
}

static PyMethodDef kFunctions[] = {
    {"status_text", getStatusText, METH_O, NULL},
    {"list_absent_extensions", listAbsentExtensions, METH_NOARGS, NULL},
    {0}};
static PyModuleDef kModule = {PyModuleDef_HEAD_INIT, .m_name = "rnnc._native",
                              .m_methods = kFunctions};

PyMODINIT_FUNC PyInit__native(void) {
  PyObject *module = PyModule_Create(&kModule);
  PyObject *type = module ? PyType_FromSpec(&kLibrarySpec) : NULL;
  if (!type || PyModule_AddObjectRef(module, "Library", type) ||
      PyModule_AddStringConstant(module, "VERSION", RNNC_VERSION) ||
      PyModule_AddIntConstant(module, "UNFIT", kUnfit) ||
      PyModule_AddIntConstant(module, "UNEVEN", kUneven))
    Py_CLEAR(module);
#ifdef Py_GIL_DISABLED
  if (module && PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED))
    Py_CLEAR(module);
#endif
  Py_XDECREF(type);
  return module;
}
