/* What the files of rnnc._native share. The module uses Python's stable ABI,
 * unless the Python is free-threaded. */

#ifndef RNNC_TOOLS_PYTHON_NATIVE_NATIVE_H
#define RNNC_TOOLS_PYTHON_NATIVE_NATIVE_H

#include <pyconfig.h>
#ifndef Py_GIL_DISABLED
#define Py_LIMITED_API 0x030B0000
#endif
#include <Python.h>

#include "runtime/rnnc_runtime.h"

#include <stdbool.h>

#pragma GCC visibility push(hidden)

/* The module's own statuses. Those of a model are above 0. */
enum {
  kUnfit = -1,  /* An array is not as the model takes it. */
  kRaised = -2, /* A Python exception is set. */
  kUneven = -3  /* The streams of a batch have outputs of different shapes. */
};

typedef struct {
  PyObject *name;
  int kind; /* As in numpy.dtype.kind. */
  Py_ssize_t itemSize, rank;
  /* A fixed extent, or the complement of the index of a dim. */
  Py_ssize_t axes[RNNC_MAX_RANK];
} Input;

typedef struct {
  char *memory;
  size_t size;
} Scratch;

/* `NAME_step` or `NAME_flush`. */
typedef int (*Step)(void *state, const void *in, const void *out,
                    rnnc_context *);

/* A compiled model that is loaded. A function that it lacks is null. */
typedef struct {
  PyObject base;
  void *handle;
  size_t (*workspaceSize)(const void *in);
  size_t (*batchWorkspaceSize)(const void *in, size_t count);
  int (*outputShapes)(const void *in, rnnc_shape *shapes);
  int (*run)(const void *in, const void *out, rnnc_context *);
  Step step, flush;
  int (*stepBatch)(void *const *states, size_t count, const void *in,
                   const void *out, rnnc_context *);
  void (*reset)(void *state);
  int (*loadWeights)(const void *blob, size_t size, rnnc_context *);
  rnnc_threads *(*createThreads)(int count);
  void (*destroyThreads)(rnnc_threads *);

  /* `description` owns the objects below it. */
  PyObject *description;
  PyObject *outputTypes, *leastDims, *allocate;
  Input *inputs;
  Py_ssize_t inputCount, outputCount, dimCount, stateSize;
  int threadCount;

  /* A copy of the external weights, and what the context takes for them. */
  void *blob;
  const void *weights;

  /* These change only in `invokeInTurn`. */
  Scratch spare;
  rnnc_threads *threads;
  pid_t threadOwner;
  size_t cpuLevel, cpuFeatures;
} Library;

/* Library.c */
extern PyType_Spec kLibrarySpec;

/* Call.c. Each takes feeds, state and seed, and gives the list of outputs, or
 * else a status. The state of a batch is what `listAddresses` gives. */
PyObject *callModel(Library *self, PyObject *const *arguments,
                    Py_ssize_t count);
PyObject *callFlush(Library *self, PyObject *const *arguments,
                    Py_ssize_t count);
PyObject *callBatch(Library *self, PyObject *const *arguments,
                    Py_ssize_t count);
/* Takes a tuple of states, and gives the bytes of a C array that points to
 * them. It holds no reference, so keep the tuple with it. */
PyObject *listAddresses(Library *self, PyObject *states);

/* Processor.c: LLVM's names for the extensions that this processor lacks. */
PyObject *listAbsentExtensions(PyObject *module, PyObject *unused);

#pragma GCC visibility pop

#endif /* RNNC_TOOLS_PYTHON_NATIVE_NATIVE_H */
