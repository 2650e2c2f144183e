/* Calls a model on NumPy's arrays, for one stream or for a batch of them.
 *
 * Only a call whose arrays already fit is handled here. Converting others, and
 * explaining what is wrong with them, is left to rnnc/_feeds.py. */

#include "tools/python/native/Native.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
  Step step; /* Null for a model without state. */
  void *state;
  uint64_t seed;
  /* In a batch, each array has one more axis in front, of `count` streams. */
  bool isBatch;
  void *const *states;
  Py_ssize_t count;

  Py_buffer *views;
  /* `NAME_inputs`, `NAME_outputs` and `NAME_shapes`. */
  uintptr_t *in, *out;
  rnnc_shape *shapes;
  /* For each array of a batch, the bytes that one stream has. */
  size_t *inStrides, *outStrides;
  size_t workspaceSize;
} Call;

static int getKind(const char *format) {
  format += strspn(format, "@=<");
  if (!format[0] || format[1])
    return 0;
  if (strchr("efd", *format))
    return 'f';
  if (strchr("bhilq", *format))
    return 'i';
  if (strchr("BHILQ", *format))
    return 'u';
  return *format == '?' ? 'b' : 0;
}

/* Also sets the dims that the array's shape decides. */
static bool fits(const Call *call, const Input *input, const Py_buffer *view,
                 uintptr_t *dims) {
  if (view->ndim != input->rank + call->isBatch ||
      (call->isBatch && view->shape[0] != call->count) ||
      view->itemsize != input->itemSize ||
      getKind(view->format) != input->kind ||
      (uintptr_t)view->buf % view->itemsize ||
      !PyBuffer_IsContiguous(view, 'C'))
    return false;
  for (int axis = 0; axis < input->rank; ++axis) {
    const Py_ssize_t given = view->shape[axis + call->isBatch];
    Py_ssize_t wanted = input->axes[axis];
    if (wanted < 0) {
      if (dims[~wanted] == UINTPTR_MAX)
        dims[~wanted] = given;
      wanted = (Py_ssize_t)dims[~wanted];
    }
    if (given != wanted)
      return false;
  }
  return true;
}

static size_t getStride(const Py_buffer *view) {
  size_t stride = view->itemsize;
  for (int axis = 1; axis < view->ndim; ++axis)
    stride *= view->shape[axis];
  return stride;
}

static bool bindInputs(Library *self, Call *call, PyObject *feeds) {
  if (!PyDict_CheckExact(feeds) || PyDict_Size(feeds) != self->inputCount)
    return false;
  uintptr_t *dims = call->in + self->inputCount;
  memset(dims, 0xff, self->dimCount * sizeof *dims);
  for (Py_ssize_t i = 0; i < self->inputCount; ++i) {
    Py_buffer *view = &call->views[i];
    /* A reference of our own, since another thread may change the dict. */
    PyObject *array = PyObject_GetItem(feeds, self->inputs[i].name);
    const bool hasView =
        array && !PyObject_GetBuffer(array, view, PyBUF_RECORDS_RO);
    Py_XDECREF(array);
    if (!hasView) {
      PyErr_Clear();
      return false;
    }
    if (!fits(call, &self->inputs[i], view, dims))
      return false;
    call->in[i] = (uintptr_t)view->buf;
    call->inStrides[i] = getStride(view);
  }
  for (Py_ssize_t i = 0; i < self->dimCount; ++i)
    if (dims[i] == UINTPTR_MAX)
      dims[i] = PyLong_AsSize_t(PyTuple_GetItem(self->leastDims, i));
  return true;
}

/* Moves each of the pointers on by a number of streams. Most models have one or
 * two, for which a vector loop would only cost time. */
static void advance(uintptr_t *pointers, const size_t *strides,
                    Py_ssize_t count, Py_ssize_t streams) {
#pragma GCC unroll 1
  for (Py_ssize_t i = 0; i < count; ++i)
    pointers[i] += strides[i] * streams;
}

/* Finds the shapes of the outputs, and the size of the workspace. */
static int measure(Library *self, Call *call) {
  call->workspaceSize = self->workspaceSize(call->in);
  return self->outputShapes(call->in, call->shapes);
}

/* The size functions may read an input, and these arrays have no elements. */
static int measureEmptyBatch(Library *self, Call *call) {
  size_t size = 1;
  for (Py_ssize_t i = 0; i < self->inputCount; ++i)
    size = Py_MAX(size, call->inStrides[i]);
  void *zeros = calloc(1, size);
  if (!zeros) {
    PyErr_NoMemory();
    return kRaised;
  }
  for (Py_ssize_t i = 0; i < self->inputCount; ++i)
    call->in[i] = (uintptr_t)zeros;
  const int status = self->outputShapes(call->in, call->shapes);
  free(zeros);
  return status;
}

static bool areEqual(const rnnc_shape *a, const rnnc_shape *b,
                     Py_ssize_t count) {
  for (Py_ssize_t i = 0; i < count; ++i)
    for (size_t axis = 0; axis < a[i].rank; ++axis)
      if (a[i].extents[axis] != b[i].extents[axis])
        return false;
  return true;
}

static int measureBatch(Library *self, Call *call) {
  if (!call->count)
    return measureEmptyBatch(self, call);
  if (self->stepBatch) {
    call->workspaceSize = self->batchWorkspaceSize(call->in, call->count);
    return self->outputShapes(call->in, call->shapes);
  }
  int status = measure(self, call);
  bool hasIntegers = false;
  for (Py_ssize_t i = 0; i < self->inputCount; ++i)
    hasIntegers |= self->inputs[i].kind != 'f';
  if (!hasIntegers)
    return status;

  /* The value of an integer may decide an extent, so each stream is asked. */
  rnnc_shape *own = call->shapes + self->outputCount;
  Py_ssize_t stream = 1;
  for (; status == RNNC_OK && stream < call->count; ++stream) {
    advance(call->in, call->inStrides, self->inputCount, 1);
    status = self->outputShapes(call->in, own);
    if (status == RNNC_OK && !areEqual(call->shapes, own, self->outputCount))
      status = kUneven;
    const size_t size = self->workspaceSize(call->in);
    call->workspaceSize = Py_MAX(call->workspaceSize, size);
  }
  advance(call->in, call->inStrides, self->inputCount, 1 - stream);
  return status;
}

/* Makes the arrays of `results`. */
static bool bindOutputs(Library *self, Call *call, PyObject *results) {
  for (Py_ssize_t i = 0; i < self->outputCount; ++i) {
    const Py_ssize_t rank = (Py_ssize_t)call->shapes[i].rank;
    PyObject *shape = PyTuple_New(call->isBatch + rank);
    if (!shape)
      return false;
    if (call->isBatch)
      PyTuple_SetItem(shape, 0, PyLong_FromSsize_t(call->count));
    for (Py_ssize_t axis = 0; axis < rank; ++axis)
      PyTuple_SetItem(shape, call->isBatch + axis,
                      PyLong_FromSize_t(call->shapes[i].extents[axis]));
    PyObject *array = NULL;
    if (!PyErr_Occurred())
      array = PyObject_CallFunctionObjArgs(
          self->allocate, shape, PyTuple_GetItem(self->outputTypes, i), NULL);
    Py_DECREF(shape);
    Py_buffer view;
    if (!array || PyList_SetItem(results, i, array) ||
        PyObject_GetBuffer(array, &view, PyBUF_WRITABLE))
      return false;
    /* Nothing else refers to the array yet, so its memory stays in place. */
    call->out[i] = (uintptr_t)view.buf;
    call->outStrides[i] = call->count ? view.len / call->count : 0;
    PyBuffer_Release(&view);
  }
  return true;
}

/* What `NAME_step_batch` does, for a model that has only `NAME_step`. If one
 * stream is refused, those before it get their states back from `backup`. */
static int stepInTurn(const Library *self, Call *call, rnnc_context *context,
                      char *backup) {
  const size_t size = self->stateSize;
  for (Py_ssize_t stream = 0; stream < call->count; ++stream) {
    void *state = call->states[stream];
    memcpy(backup + stream * size, state, size);
    const int status = call->step(state, call->in, call->out, context);
    if (status != RNNC_OK) {
      while (stream--)
        memcpy(call->states[stream], backup + stream * size, size);
      return status;
    }
    advance(call->in, call->inStrides, self->inputCount, 1);
    advance(call->out, call->outStrides, self->outputCount, 1);
    /* Each stream draws numbers of its own. This is a step of Knuth's linear
     * congruential generator, so that nearby seeds give unrelated streams. */
    context->seed = context->seed * 6364136223846793005U + 1442695040888963407U;
  }
  return RNNC_OK;
}

static int runModel(const Library *self, Call *call, rnnc_context *context,
                    char *backup) {
  if (!call->step)
    return self->run(call->in, call->out, context);
  if (!call->isBatch)
    return call->step(call->state, call->in, call->out, context);
  if (self->stepBatch && call->count)
    return self->stepBatch(call->states, call->count, call->in, call->out,
                           context);
  return stepInTurn(self, call, context, backup);
}

static int invoke(Library *self, Call *call) {
  /* The child of a fork has none of its parent's threads. */
  if (self->createThreads && self->threadOwner != getpid()) {
    self->threads = self->createThreads(self->threadCount);
    if (!self->threads) {
      PyErr_SetString(PyExc_OSError, "cannot start the model's threads");
      return kRaised;
    }
    self->threadOwner = getpid();
  }

  /* The scratch memory holds any backup of the states, and then the workspace.
   * One block is kept between calls. Concurrent calls get their own. */
  const size_t backupSize = self->stepBatch ? 0 : call->count * self->stateSize;
  const size_t size =
      backupSize + Py_MIN(call->workspaceSize, (size_t)PY_SSIZE_T_MAX);
  Scratch scratch = self->spare;
  self->spare = (Scratch){0};
  if (!scratch.memory || scratch.size < size) {
    free(scratch.memory);
    scratch = (Scratch){malloc(size + 1), size};
    if (!scratch.memory) {
      PyErr_NoMemory();
      return kRaised;
    }
  }

  rnnc_context context = {.workspace = scratch.memory + backupSize,
                          .workspace_size = scratch.size - backupSize,
                          .threads = self->threads,
                          .weights = self->weights,
                          .seed = call->seed,
                          .cpu_level = self->cpuLevel,
                          .cpu_features = self->cpuFeatures};
  PyThreadState *interpreter = PyEval_SaveThread();
  const int status = runModel(self, call, &context, scratch.memory);
  PyEval_RestoreThread(interpreter);

  self->cpuLevel = context.cpu_level;
  self->cpuFeatures = context.cpu_features;
  free(self->spare.memory);
  self->spare = scratch;
  return status;
}

/* Without a GIL, a critical section guards the library's fields. Like the GIL,
 * it is released while the model runs. */
static int invokeInTurn(Library *self, Call *call) {
  int status;
#ifdef Py_GIL_DISABLED
  Py_BEGIN_CRITICAL_SECTION(self);
#endif
  status = invoke(self, call);
#ifdef Py_GIL_DISABLED
  Py_END_CRITICAL_SECTION();
#endif
  return status;
}

/* One block holds all the arrays of `call`, and starts with its views. No
 * struct is empty, and there are two sets of shapes. */
static bool allocateArrays(const Library *self, Call *call) {
  const Py_ssize_t inWords = self->inputCount + self->dimCount + 1,
                   outWords = self->outputCount + 1,
                   shapeCount = 2 * self->outputCount + 1;
  call->views = PyMem_Calloc(1, self->inputCount * sizeof(Py_buffer) +
                                    shapeCount * sizeof(rnnc_shape) +
                                    2 * (inWords + outWords) * sizeof(void *));
  if (!call->views)
    return PyErr_NoMemory();
  call->shapes = (rnnc_shape *)(call->views + self->inputCount);
  call->in = (uintptr_t *)(call->shapes + shapeCount);
  call->out = call->in + inWords;
  call->inStrides = (size_t *)(call->out + outWords);
  call->outStrides = call->inStrides + inWords;
  return true;
}

static PyObject *enter(Library *self, Call *call, PyObject *feeds,
                       PyObject *seed) {
  call->seed = PyLong_AsUnsignedLongLongMask(seed);
  if (PyErr_Occurred() || !allocateArrays(self, call))
    return NULL;

  PyObject *results = NULL;
  int status = kUnfit;
  if (bindInputs(self, call, feeds))
    status = call->isBatch ? measureBatch(self, call) : measure(self, call);
  if (status == RNNC_OK) {
    results = PyList_New(self->outputCount);
    status = results && bindOutputs(self, call, results)
                 ? invokeInTurn(self, call)
                 : kRaised;
  }
  for (Py_ssize_t i = 0; i < self->inputCount; ++i)
    PyBuffer_Release(&call->views[i]);
  PyMem_Free(call->views);
  if (status == RNNC_OK)
    return results;
  Py_XDECREF(results);
  return status == kRaised ? NULL : PyLong_FromLong(status);
}

static PyObject *enterAlone(Library *self, Step step,
                            PyObject *const *arguments, Py_ssize_t count) {
  if (count != 3 ||
      !(step ? PyByteArray_Check(arguments[1]) : arguments[1] == Py_None))
    return PyErr_Format(PyExc_TypeError, "expected feeds, state and seed");
  Call call = {.step = step,
               .state = step ? PyByteArray_AsString(arguments[1]) : NULL};
  return enter(self, &call, arguments[0], arguments[2]);
}

PyObject *callModel(Library *self, PyObject *const *arguments,
                    Py_ssize_t count) {
  return enterAlone(self, self->step, arguments, count);
}

PyObject *callFlush(Library *self, PyObject *const *arguments,
                    Py_ssize_t count) {
  if (!self->flush)
    return PyErr_Format(PyExc_TypeError, "the model does not look ahead");
  return enterAlone(self, self->flush, arguments, count);
}

PyObject *callBatch(Library *self, PyObject *const *arguments,
                    Py_ssize_t count) {
  if (!self->step || count != 3 || !PyBytes_Check(arguments[1]))
    return PyErr_Format(PyExc_TypeError, "expected feeds, addresses and seed");
  Call call = {.step = self->step,
               .isBatch = true,
               .states = (void *const *)PyBytes_AsString(arguments[1]),
               .count =
                   PyBytes_Size(arguments[1]) / (Py_ssize_t)sizeof(void *)};
  return enter(self, &call, arguments[0], arguments[2]);
}

PyObject *listAddresses(Library *self, PyObject *states) {
  const Py_ssize_t count = PyTuple_Size(states);
  if (count < 0)
    return NULL;
  PyObject *bytes =
      PyBytes_FromStringAndSize(NULL, count * (Py_ssize_t)sizeof(void *));
  if (!bytes)
    return NULL;
  void **addresses = (void **)PyBytes_AsString(bytes);
  for (Py_ssize_t i = 0; i < count; ++i) {
    PyObject *state = PyTuple_GetItem(states, i);
    if (!PyByteArray_Check(state)) {
      Py_DECREF(bytes);
      return PyErr_Format(PyExc_TypeError, "expected the model's states");
    }
    addresses[i] = PyByteArray_AsString(state);
  }
  return bytes;
}
