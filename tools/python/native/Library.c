/* The type `Library`: a model's shared object, loaded from its bytes. */

#include "tools/python/native/Native.h"

#include <dlfcn.h>
#include <linux/memfd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SPELL(name) SPELL_EXPANDED(name)
#define SPELL_EXPANDED(name) #name

/* `dlopen` knows a library by its path, and the number of a closed file is used
 * again. So each file gets a path of its own: the bits of its inode's number
 * are spelled as "./" and "/", which change nothing else. */
static void *openByDescriptor(int file, ino_t inode) {
  char path[192] = "/proc/self/";
  char *end = path + strlen(path);
  for (; inode; inode >>= 1)
    end = stpcpy(end, inode & 1 ? "./" : "/");
  snprintf(end, path + sizeof path - end, "fd/%d", file);
  return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

/* Loads a copy in memory. The original may then be overwritten at any time, and
 * no folder has to be writable or to allow programs. */
static void *openCopy(const char *code, Py_ssize_t size) {
  const int file = (int)syscall(SYS_memfd_create, "rnnc-model", MFD_CLOEXEC);
  ssize_t written = file < 0 ? -1 : 0;
  while (written >= 0 && size && (written = write(file, code, size)) > 0) {
    code += written;
    size -= written;
  }
  void *handle = NULL;
  struct stat status;
  if (written < 0 || fstat(file, &status))
    PyErr_SetFromErrno(PyExc_OSError);
  else if (!(handle = openByDescriptor(file, status.st_ino)))
    PyErr_SetString(PyExc_OSError, dlerror());
  if (file >= 0)
    close(file);
  return handle;
}

/* Only the build that the manifest describes has names with its fingerprint. */
static void *findFunction(Library *self, const char *name, const char *function,
                          const char *fingerprint) {
  PyObject *symbol =
      PyBytes_FromFormat("%s_%s_%s", name, function, fingerprint);
  void *address = symbol ? dlsym(self->handle, PyBytes_AsString(symbol)) : NULL;
  Py_XDECREF(symbol);
  return address;
}

static bool findFunctions(Library *self, const char *name,
                          const char *fingerprint) {
#define FIND(function) findFunction(self, name, function, fingerprint)
  self->workspaceSize = FIND("workspace_size");
  self->batchWorkspaceSize = FIND("batch_workspace_size");
  self->outputShapes = FIND("output_shapes");
  self->run = FIND("run");
  self->step = FIND("step");
  self->flush = FIND("flush");
  self->stepBatch = FIND("step_batch");
  self->reset = FIND("reset");
  self->loadWeights = FIND("load_weights");
#undef FIND
  if (self->threadCount > 1) {
    self->createThreads = dlsym(self->handle, SPELL(rnnc_threads_create));
    self->destroyThreads = dlsym(self->handle, SPELL(rnnc_threads_destroy));
  }
  if (!PyErr_Occurred() && !(self->run || self->step))
    PyErr_SetString(PyExc_LookupError, fingerprint);
  return !PyErr_Occurred();
}

static bool describeInputs(Library *self, PyObject *descriptions) {
  self->inputs = PyMem_Calloc(self->inputCount, sizeof(Input));
  if (!self->inputs)
    return PyErr_NoMemory();
  for (Py_ssize_t i = 0; i < self->inputCount; ++i) {
    Input *input = &self->inputs[i];
    PyObject *axes;
    if (!PyArg_ParseTuple(PyTuple_GetItem(descriptions, i), "UCnO!",
                          &input->name, &input->kind, &input->itemSize,
                          &PyTuple_Type, &axes))
      return false;
    input->rank = PyTuple_Size(axes);
    if (input->rank > RNNC_MAX_RANK)
      return PyErr_Format(PyExc_ValueError, "an input has too many axes");
    for (Py_ssize_t axis = 0; axis < input->rank; ++axis) {
      input->axes[axis] = PyLong_AsSsize_t(PyTuple_GetItem(axes, axis));
      if (PyErr_Occurred())
        return false;
      if (~input->axes[axis] >= self->dimCount)
        return PyErr_Format(PyExc_ValueError, "an extent is negative");
    }
  }
  return true;
}

static bool describe(Library *self) {
  PyObject *inputs;
  if (!PyArg_ParseTuple(self->description, "O!O!O!niO", &PyTuple_Type, &inputs,
                        &PyTuple_Type, &self->outputTypes, &PyTuple_Type,
                        &self->leastDims, &self->stateSize, &self->threadCount,
                        &self->allocate))
    return false;
  self->inputCount = PyTuple_Size(inputs);
  self->outputCount = PyTuple_Size(self->outputTypes);
  self->dimCount = PyTuple_Size(self->leastDims);
  return describeInputs(self, inputs);
}

static PyObject *create(PyTypeObject *type, PyObject *arguments,
                        PyObject *keywords) {
  const char *name, *fingerprint;
  PyObject *code, *description;
  if (!PyArg_ParseTuple(arguments, "SssO!", &code, &name, &fingerprint,
                        &PyTuple_Type, &description))
    return NULL;
  Library *self = (Library *)PyType_GenericAlloc(type, 0);
  if (!self)
    return NULL;
  self->description = Py_NewRef(description);
  if (describe(self) &&
      (self->handle = openCopy(PyBytes_AsString(code), PyBytes_Size(code))) &&
      findFunctions(self, name, fingerprint))
    return (PyObject *)self;
  Py_DECREF(self);
  return NULL;
}

static void destroy(Library *self) {
  if (self->threads && self->threadOwner == getpid())
    self->destroyThreads(self->threads);
  if (self->handle)
    dlclose(self->handle);
  free(self->spare.memory);
  free(self->blob);
  PyMem_Free(self->inputs);
  Py_XDECREF(self->description);
  PyTypeObject *type = Py_TYPE((PyObject *)self);
  PyObject_Free(self);
  Py_DECREF(type);
}

/* A model asks what the processor has before it looks at its arguments. */
static PyObject *suitsProcessor(Library *self, PyObject *unused) {
  const int status = self->step ? self->step(NULL, NULL, NULL, NULL)
                                : self->run(NULL, NULL, NULL);
  return PyBool_FromLong(status != RNNC_ERROR_CPU);
}

/* Gives a status. It is called once, before any other thread has the model. */
static PyObject *loadWeights(Library *self, PyObject *bytes) {
  enum { kCacheLine = 64 };
  char *blob;
  Py_ssize_t size;
  if (PyBytes_AsStringAndSize(bytes, &blob, &size))
    return NULL;
  if (!self->loadWeights || self->blob)
    return PyErr_Format(PyExc_TypeError, "the model already has its weights");
  if (posix_memalign(&self->blob, kCacheLine, size + 1))
    return PyErr_NoMemory();
  rnnc_context context = {0};
  const int status =
      self->loadWeights(memcpy(self->blob, blob, size), size, &context);
  self->weights = context.weights;
  return PyLong_FromLong(status);
}

static PyObject *reset(Library *self, PyObject *state) {
  if (!self->reset || !PyByteArray_Check(state))
    return PyErr_Format(PyExc_TypeError, "expected the model's state");
  self->reset(PyByteArray_AsString(state));
  Py_RETURN_NONE;
}

static PyMethodDef kMethods[] = {
    {"call", (PyCFunction)(void (*)(void))callModel, METH_FASTCALL, NULL},
    {"flush", (PyCFunction)(void (*)(void))callFlush, METH_FASTCALL, NULL},
    {"call_batch", (PyCFunction)(void (*)(void))callBatch, METH_FASTCALL, NULL},
    {"list_addresses", (PyCFunction)listAddresses, METH_O, NULL},
    {"reset", (PyCFunction)reset, METH_O, NULL},
    {"suits_processor", (PyCFunction)suitsProcessor, METH_NOARGS, NULL},
    {"load_weights", (PyCFunction)loadWeights, METH_O, NULL},
    {0}};
static PyType_Slot kSlots[] = {{Py_tp_new, create},
                               {Py_tp_dealloc, destroy},
                               {Py_tp_methods, kMethods},
                               {0}};
PyType_Spec kLibrarySpec = {"rnnc._native.Library", sizeof(Library), 0,
                            Py_TPFLAGS_DEFAULT, kSlots};
