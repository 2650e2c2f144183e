// The loader's part in --external-weights.
//
// A model is compiled twice. Probe values in place of its weights give the
// library and the digest of its layout, and the trained values give the blob.
// If both give the same code, then the blob is right for the library.

#include "codegen/emit/WeightsBlob.h"
#include "codegen/package/Text.h"
#include "tools/rnnc/Loader.h"

namespace rnnc {

/// What Weights.cpp reads back from the manifest.
static llvm::json::Object describeBlobSource(const ModelStructure &structure,
                                             const CommandLine &line) {
  llvm::json::Array flags, tensors;
  for (const auto &[flag, value] : line.getModelFlags())
    flags.push_back(llvm::json::Array{flag, toJsonText(value)});
  for (const ModelStructure::Weight &weight : structure.weights)
    tensors.push_back(llvm::json::Array{toJsonText(weight.name), weight.type});
  return llvm::json::Object{{"graph", formatDigest(structure.graphDigest)},
                            {"flags", std::move(flags)},
                            {"tensors", std::move(tensors)},
                            {"takes_shifts", true}};
}

Expected<Loader::Blob>
Loader::packBesideProbe(function_ref<FailureOr<Blob>()> compileProbe) {
  const FailureOr<Blob> trained = rnnc::packWeights(*module, compileOptions);
  if (failed(trained))
    return alreadyReported();

  // The second time, only an error would be news.
  const ScopedDiagnosticHandler quiet = silenceWarnings();
  if (Error error = import(WeightValues::Probe))
    return error;
  const FailureOr<Blob> probe = compileProbe();
  if (failed(probe))
    return alreadyReported();

  const Blob &blob = *trained;
  if (blob->code != (*probe)->code ||
      blob->bytes.size() != (*probe)->bytes.size())
    return refusal(path,
                   "the weights cannot be external: the code depends on their "
                   "values, as when one of them decides a shape or a count",
                   "compile without --external-weights");
  blob->seal(structure.digest, (*probe)->getHeader().layout);
  blob->contents = (*probe)->contents;
  blob->source = describeBlobSource(structure, line);
  return blob;
}

Expected<Loader::Blob> Loader::packWeights() {
  return packBesideProbe(
      [&] { return rnnc::packWeights(*module, compileOptions); });
}

Expected<Loader::Blob> Loader::packProbe(const StoredWeights *stored,
                                         UnevenColumns columns) {
  const ScopedDiagnosticHandler quiet = silenceWarnings();
  if (Error error = import(WeightValues::Probe))
    return error;
  CompileOptions options = compileOptions;
  options.storedWeights = stored;
  options.unevenColumns = columns;
  FailureOr<Blob> blob = rnnc::packWeights(*module, options);
  if (failed(blob))
    return alreadyReported();
  return *blob;
}

Expected<CompiledModel> Loader::compileWithoutWeights() {
  FailureOr<CompiledModel> model;
  Expected<Blob> blob = packBesideProbe([&]() -> FailureOr<Blob> {
    if (failed(model = rnnc::compile(*module, compileOptions)))
      return failure();
    return model->blob;
  });
  if (!blob)
    return blob.takeError();
  model->blob = *blob;
  return std::move(*model);
}

} // namespace rnnc
