// rnnc weights

#include "codegen/emit/WeightsBlob.h"
#include "tools/rnnc/Loader.h"
#include "tools/rnnc/ManifestWeights.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

namespace rnnc {

constexpr StringLiteral kWeightsHelp = R"(
Usage: rnnc weights MODEL --for NAME.json [-o FILE]
       rnnc weights MODEL --upgrade OLD.weights --from OLD.json --for NAME.json
       rnnc weights MODEL [-o FILE] [FLAG...]

Writes the weights of MODEL as a blob, for a library that was compiled with
--external-weights from a model of the same structure. --for takes the flags
from that library's manifest, and refuses a model that does not fit it.

--upgrade takes the weights from a blob instead, and only the structure from
MODEL. It serves a library that lays them out in another way.

Example:
  rnnc compile amp.onnx -o out --external-weights --target x86-64-v3
  rnnc weights retrained.onnx --for out/amp.json -o retrained.weights
)";

/// Imports the model with the library's flags, and gives the blob that `pack`
/// makes of it, which must have the library's layout.
static Expected<Loader::Blob>
packFor(const ManifestWeights &library, Loader &loader, CommandLine &line,
        function_ref<Expected<Loader::Blob>()> pack) {
  std::string difference;
  for (const bool asFirstRelease : {true, false}) {
    if (asFirstRelease && !library.contents.arrays.empty())
      continue;
    line.clearModelFlags();
    for (const std::vector<std::string> &flag : library.flags)
      if (!line.addModelFlag(flag[0], flag[1]))
        return refusal(library.path,
                       "this rnnc cannot take its flag --" + flag[0]);
    line.addModelFlag("external-weights", "true");
    if (Error error = loader.readFlags())
      return error;
    loader.importOptions.asFirstRelease = loader.compileOptions.asFirstRelease =
        asFirstRelease;
    *loader.compileOptions.wideProducts = {library.wide, /*areSettled=*/true};
    if (!library.takesShifts)
      loader.compileOptions.unevenColumns = UnevenColumns::Refuse;
    if (Error error = loader.import())
      return error;
    if (difference = library.explainDifference(loader.structure);
        !difference.empty())
      continue;
    Expected<Loader::Blob> blob = pack();
    if (!blob || formatDigest((*blob)->getHeader().layout) == library.layout)
      return blob;
  }
  if (!difference.empty())
    return refusal(
        loader.path, "the model does not fit the library: " + difference,
        "export it as the library's model was, or compile a library for it");
  return refusal(loader.path,
                 "the model has the library's structure, but its weights would "
                 "be laid out in another way",
                 "give it the same input shapes, and use rnnc " +
                     library.version +
                     "; a library for --target native also needs its CPU");
}

/// Reads the weights back out of a blob, and packs them for another library.
static Expected<Loader::Blob> upgradeBlob(StringRef path, ManifestWeights from,
                                          const ManifestWeights &to,
                                          Loader &loader, CommandLine &line) {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    return refusal(path, "cannot be read: " + file.getError().message());
  const ArrayRef<char> bytes((*file)->getBufferStart(),
                             (*file)->getBufferEnd());
  const BlobHeader *header = findBlobHeader(bytes);
  if (!header)
    return refusal(path, "is not a blob of weights, or is damaged");
  if (header->version != BlobHeader::kVersion ||
      formatDigest(header->layout) != from.layout)
    return refusal(path, "is not a blob for the library of " + from.path,
                   "--from takes the manifest of the library that loads it");

  auto packProbe = [&] { return loader.packProbe(); };
  Loader::Blob probe;
  if (from.contents.arrays.empty()) {
    if (Error error = packFor(from, loader, line, packProbe).moveInto(probe))
      return error;
    from.contents = probe->contents;
  } else if (from.structure != to.structure) {
    return refusal(to.path, "this library is for another model than that of " +
                                from.path);
  }
  if (Error error = packFor(to, loader, line, packProbe).moveInto(probe))
    return error;

  // Weights that have been rounded alike, with no shifts, lose nothing more.
  auto getWeightFlags = [](const ManifestWeights &library) {
    return llvm::filter_to_vector(
        library.flags, [](const auto &flag) { return flag[0] == "weights"; });
  };
  const WeightType type = loader.compileOptions.weights;
  const bool isAlike =
      type != WeightType::F32 && getWeightFlags(from) == getWeightFlags(to);
  const bool hasShifts =
      from.takesShifts &&
      static_cast<int64_t>(header->size) == from.contents.arrays[0].bytes &&
      type == WeightType::Int8;
  const UnevenColumns columns = isAlike && !hasShifts && from.wide.empty()
                                    ? UnevenColumns::Ignore
                                : to.takesShifts ? UnevenColumns::Balance
                                                 : UnevenColumns::Refuse;

  // If the filler makes a difference, the new blob needs what the old one
  // lacks.
  SmallVector<Loader::Blob> blobs;
  for (const char filler : {0x3c, 0x3d}) {
    const std::optional<StoredWeights> stored =
        from.contents.unpack(bytes.take_front(header->size), filler);
    if (!stored)
      return refusal(from.path, "its 'external_weights' are damaged");
    if (Error error =
            loader.packProbe(&*stored, columns).moveInto(blobs.emplace_back()))
      return error;
  }
  if (blobs[0]->bytes != blobs[1]->bytes || blobs[0]->code != probe->code)
    return refusal(
        path,
        "lacks weights that the library of " + to.path +
            " needs, or holds them in a form that cannot be converted",
        "compile the library with the flags in " + from.path +
            ", or make the blob from the trained model");
  blobs[0]->seal(probe->getHeader().structure, probe->getHeader().layout);
  return blobs[0];
}

static Expected<Loader::Blob> packWithGivenFlags(Loader &loader,
                                                 CommandLine &line) {
  line.addModelFlag("external-weights", "true");
  if (Error error = loader.readFlags())
    return error;
  if (Error error = loader.import())
    return error;
  return loader.packWeights();
}

Error weightsCommand(CommandLine &line) {
  Loader loader(line);
  cl::opt<std::string> manifest(line.flag(
      "for NAME.json", "The manifest of the library that is to load the blob"));
  cl::opt<std::string> oldBlob(
      line.flag("upgrade OLD.weights",
                "Convert this blob, and ignore the weights of MODEL"));
  cl::opt<std::string> oldManifest(line.flag(
      "from OLD.json", "The manifest of the library that loads the old blob"));
  cl::opt<std::string> output(line.flag(
      "o FILE", "The file to write; by default MODEL's stem and .weights"));
  if (Error error = loader.parse(kWeightsHelp))
    return error;
  if (!output.getNumOccurrences())
    output = llvm::sys::path::stem(loader.path).str() + ".weights";
  if (output.empty())
    return usageError("-o needs a file");
  const bool hasLibrary = manifest.getNumOccurrences(),
             upgrades = oldBlob.getNumOccurrences();
  if (upgrades ? !hasLibrary || !oldManifest.getNumOccurrences()
               : oldManifest.getNumOccurrences())
    return usageError("--upgrade, --from and --for must be given together");
  if (const auto &given = line.givenModelFlags; hasLibrary && !given.empty())
    return usageError("--for takes the flags from the manifest, so --" +
                      given[0].first + " cannot be given");

  ManifestWeights library, oldLibrary;
  for (auto [flag, into] :
       {std::pair(&manifest, &library), std::pair(&oldManifest, &oldLibrary)})
    if (flag->getNumOccurrences())
      if (Error error = ManifestWeights::read(*flag).moveInto(*into))
        return error;
  auto packTrained = [&] {
    const int64_t rate = Interface::read(loader.getFunction()).sampleRate;
    if (rate && library.sampleRate && rate != library.sampleRate)
      warn(loader.path,
           llvm::formatv("this model is for {0} Hz, but the library's header "
                         "says {1} Hz; run these weights at their own rate",
                         rate, library.sampleRate));
    return loader.packWeights();
  };
  Expected<Loader::Blob> blob =
      upgrades     ? upgradeBlob(oldBlob, oldLibrary, library, loader, line)
      : hasLibrary ? packFor(library, loader, line, packTrained)
                   : packWithGivenFlags(loader, line);
  if (!blob)
    return blob.takeError();
  const StringRef bytes =
      llvm::toStringRef(ArrayRef((*blob)->bytes))
          .drop_back(hasLibrary && !library.takesShifts ? (*blob)->shiftBytes
                                                        : 0);

  if (Error error = loader.writeOutput(
          output, bytes,
          {manifest.getValue(), oldManifest.getValue(), oldBlob.getValue()}))
    return error;
  llvm::errs() << llvm::formatv("Wrote {0}: {1} bytes\n", toPrintable(output),
                                bytes.size());
  return Error::success();
}

} // namespace rnnc
