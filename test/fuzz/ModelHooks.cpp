// Hands ModelMutator to libFuzzer.

#include "test/fuzz/ModelMutator.h"

// NOLINTBEGIN: libFuzzer chooses these names.

extern "C" size_t LLVMFuzzerMutate(char *data, size_t size, size_t maxSize);

/// Returns the size, or 0 if the model does not fit.
static size_t storeMutant(const onnx::ModelProto &model, char *data,
                          size_t maxSize) {
  const size_t size = model.ByteSizeLong();
  return size <= maxSize && model.SerializeToArray(data, static_cast<int>(size))
             ? size
             : 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t size,
                                          size_t maxSize, unsigned seed) {
  // Changes to bytes reach damaged files, and the fields that the mutator
  // leaves alone.
  onnx::ModelProto model;
  if (seed % 8 != 0 && model.ParseFromArray(data, static_cast<int>(size))) {
    rnnc::mutateModel(model, seed);
    if (const size_t stored = storeMutant(model, data, maxSize))
      return stored;
  }
  return LLVMFuzzerMutate(data, size, maxSize);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const char *data, size_t size,
                                            const char *other, size_t otherSize,
                                            char *out, size_t maxSize,
                                            unsigned seed) {
  onnx::ModelProto model, donor;
  if (!model.ParseFromArray(data, static_cast<int>(size)) ||
      !donor.ParseFromArray(other, static_cast<int>(otherSize)))
    return 0;
  rnnc::crossModels(model, donor, seed);
  return storeMutant(model, out, maxSize);
}

// NOLINTEND
