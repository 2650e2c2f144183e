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
  for (const auto &[flag, value] : line.givenModelFlags)
    flags.push_back(llvm::json::Array{flag, toJsonText(value)});
  for (const ModelStructure::Weight &weight : structure.weights)
    tensors.push_back(llvm::json::Array{toJsonText(weight.name), weight.type});
  return llvm::json::Object{{"graph", formatDigest(structure.graphDigest)},
                            {"flags", std::move(flags)},
                            {"tensors", std::move(tensors)},
                            {"takes_shifts", true}};
}

Error Loader::seal(WeightsBlob &blob, const WeightsBlob &probe) const {
  if (blob.code != probe.code || blob.bytes.size() != probe.bytes.size())
    return refusal(path,
                   "the weights cannot be external: the code depends on their "
                   "values, as when one of them decides a shape or a count",
                   "compile without --external-weights");
  blob.seal(structure.digest, probe.getHeader().layout);
  blob.contents = probe.contents;
  blob.source = describeBlobSource(structure, line);
  blob.source["wide"] = compileOptions.wideProducts->names;
  return Error::success();
}

Expected<Loader::Blob> Loader::packWeights() {
  Expected<Blob> blob = toExpected(rnnc::packWeights(*module, compileOptions));
  Expected<Blob> probe = blob ? packProbe() : blob.takeError();
  if (Error error = probe ? seal(**blob, **probe) : probe.takeError())
    return error;
  return blob;
}

Expected<Loader::Blob> Loader::packProbe(const StoredWeights *stored,
                                         UnevenColumns columns) {
  const ScopedDiagnosticHandler quiet = silenceWarnings();
  if (Error error = import(WeightValues::Probe))
    return error;
  CompileOptions options = compileOptions;
  options.storedWeights = stored;
  options.unevenColumns = columns;
  return toExpected(rnnc::packWeights(*module, options));
}

Expected<CompiledModel> Loader::compileWithoutWeights() {
  Expected<Blob> blob = toExpected(rnnc::packWeights(*module, compileOptions));
  // The second time, only an error would be news.
  const ScopedDiagnosticHandler quiet = silenceWarnings();
  if (Error error = blob ? import(WeightValues::Probe) : blob.takeError())
    return error;
  auto model = toExpected(rnnc::compile(*module, compileOptions));
  if (Error error = model ? seal(**blob, *model->blob) : model.takeError())
    return error;
  model->blob = *blob;
  return model;
}

} // namespace rnnc
