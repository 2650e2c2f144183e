/* The extensions that compiled code may use, and that this processor lacks.
 * Code from rnnc 0.1.0 may use any that LLVM's back end chooses by itself. */

#include "tools/python/native/Native.h"

#if defined(__x86_64__)
#include <cpuid.h>

enum { kEax, kEbx, kEcx, kEdx };
/* The bits of XCR0 which say that the system saves these registers. */
enum { kYmm = 0x06, kZmm = 0xe6 };

typedef struct {
  const char *name;
  unsigned leaf, subleaf, word, bit, registers;
} Extension;

static const Extension kExtensions[] = {
    {"sse3", 1, 0, kEcx, 0, 0},
    {"ssse3", 1, 0, kEcx, 9, 0},
    {"cx16", 1, 0, kEcx, 13, 0},
    {"sse4.1", 1, 0, kEcx, 19, 0},
    {"sse4.2", 1, 0, kEcx, 20, 0},
    {"popcnt", 1, 0, kEcx, 23, 0},
    {"avx", 1, 0, kEcx, 28, kYmm},
    {"avx2", 7, 0, kEbx, 5, kYmm},
    {"fma", 1, 0, kEcx, 12, kYmm},
    {"f16c", 1, 0, kEcx, 29, kYmm},
    {"movbe", 1, 0, kEcx, 22, 0},
    {"bmi", 7, 0, kEbx, 3, 0},
    {"bmi2", 7, 0, kEbx, 8, 0},
    {"lzcnt", 0x80000001, 0, kEcx, 5, 0},
    {"avx512f", 7, 0, kEbx, 16, kZmm},
    {"avx512dq", 7, 0, kEbx, 17, kZmm},
    {"avx512cd", 7, 0, kEbx, 28, kZmm},
    {"avx512bw", 7, 0, kEbx, 30, kZmm},
    {"avx512vl", 7, 0, kEbx, 31, kZmm},
    {"avx512vnni", 7, 0, kEcx, 11, kZmm},
    {"avxvnni", 7, 1, kEax, 4, kYmm},
    {"avx512ifma", 7, 0, kEbx, 21, kZmm},
    {"avx512vbmi", 7, 0, kEcx, 1, kZmm},
    {"avx512vbmi2", 7, 0, kEcx, 6, kZmm},
    {"avx512bitalg", 7, 0, kEcx, 12, kZmm},
    {"avx512vpopcntdq", 7, 0, kEcx, 14, kZmm},
    {"avx512bf16", 7, 1, kEax, 5, kZmm},
    {"avx512fp16", 7, 0, kEdx, 23, kZmm},
    {"avxifma", 7, 1, kEax, 23, kYmm},
    {"avxvnniint8", 7, 1, kEdx, 4, kYmm},
    {"avxneconvert", 7, 1, kEdx, 5, kYmm},
    {"gfni", 7, 0, kEcx, 8, 0},
    {"sse4a", 0x80000001, 0, kEcx, 6, 0},
    {"xop", 0x80000001, 0, kEcx, 11, kYmm},
    {"fma4", 0x80000001, 0, kEcx, 16, kYmm},
    {"tbm", 0x80000001, 0, kEcx, 21, 0},
    {0}};

static bool isReported(unsigned leaf, unsigned subleaf, unsigned word,
                       unsigned bit) {
  unsigned words[4];
  return __get_cpuid_count(leaf, subleaf, &words[kEax], &words[kEbx],
                           &words[kEcx], &words[kEdx]) &&
         words[word] >> bit & 1;
}

static bool isPresent(const Extension *extension) {
  enum { kOsxsaveBit = 27 };
  unsigned saved = 0;
  if (extension->registers && isReported(1, 0, kEcx, kOsxsaveBit))
    __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  return (saved & extension->registers) == extension->registers &&
         isReported(extension->leaf, extension->subleaf, extension->word,
                    extension->bit);
}

#else
#include <sys/auxv.h>

typedef struct {
  const char *name;
  unsigned entry, bit;
} Extension;

static const Extension kExtensions[] = {
#if defined(__aarch64__)
    {"lse", AT_HWCAP, 8},
    {"fullfp16", AT_HWCAP, 10},
    {"rdm", AT_HWCAP, 12},
    {"rcpc", AT_HWCAP, 15},
    {"sha3", AT_HWCAP, 17},
    {"dotprod", AT_HWCAP, 20},
    {"sve", AT_HWCAP, 22},
    {"fp16fml", AT_HWCAP, 23},
    {"sve2", AT_HWCAP2, 1},
    {"i8mm", AT_HWCAP2, 13},
#endif
    {0}};

static bool isPresent(const Extension *extension) {
  return getauxval(extension->entry) >> extension->bit & 1;
}
#endif

PyObject *listAbsentExtensions(PyObject *module, PyObject *unused) {
  PyObject *names = PyList_New(0);
  for (const Extension *each = kExtensions; names && each->name; ++each) {
    if (isPresent(each))
      continue;
    PyObject *name = PyUnicode_FromString(each->name);
    if (!name || PyList_Append(names, name))
      Py_CLEAR(names);
    Py_XDECREF(name);
  }
  return names;
}
