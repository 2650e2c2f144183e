#include "codegen/package/Package.h"

#include "codegen/emit/WeightsBlob.h"
#include "codegen/package/Embedded.h"
#include "codegen/package/link/Linker.h"
#include "ir/Spelling.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Object/ArchiveWriter.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/TargetParser/Triple.h"

namespace rnnc {

/// The files of runtime/ that a model's archive holds beside its own object.
static SmallVector<StringRef> listRuntimeMembers(const CompiledModel &model) {
  SmallVector<StringRef> names;
  if (model.hasPool)
    names.push_back("rnnc_threads");
  if (model.target.gpu)
    names.push_back("rnnc_launcher");
  if (model.target.gpu && model.target.gpu->emulated)
    names.push_back("rnnc_emulator");
  return names;
}

/// The system's libraries that those members call. Android's loader looks in no
/// others, and glibc kept threads and `dlopen` apart until 2.34.
static SmallVector<StringRef> listSystemLibraries(const CompiledModel &model) {
  const llvm::Triple triple(model.target.triple);
  if (listRuntimeMembers(model).empty())
    return {};
  if (triple.isAndroid() || triple.isMusl())
    return {"libc.so"};
  return {model.hasPool ? "libpthread.so.0" : "libdl.so.2", "libc.so.6"};
}

llvm::Expected<SmallVector<llvm::MemoryBufferRef>>
getObjects(const CompiledModel &model) {
  SmallVector<llvm::MemoryBufferRef> objects{*model.object};
  for (StringRef part : listRuntimeMembers(model)) {
    const std::optional<llvm::MemoryBufferRef> object =
        findRuntimeMember(part, model.target.triple);
    if (!object)
      return makeError("rnnc has no {0} for {1}", part, model.target.triple);
    objects.push_back(*object);
  }
  return objects;
}

static llvm::Error writeArchive(const CompiledModel &model, raw_ostream &os) {
  auto objects = getObjects(model);
  if (!objects)
    return objects.takeError();
  // The members refer to the objects, which may hold hundreds of megabytes.
  std::vector<llvm::NewArchiveMember> members(objects->begin(), objects->end());
  const std::string name = model.name + ".o";
  members[0].MemberName = name;
  return llvm::writeArchiveToStream(os, members,
                                    llvm::SymtabWritingMode::NormalSymtab,
                                    members[0].detectKindFromObject(),
                                    /*Deterministic=*/true, /*Thin=*/false);
}

/// A C compiler links its own routines into each shared object. rnnc does not
/// have them, and the process that loads the object need not export them.
static llvm::Error refuseCompilerRoutines(const CompiledModel &model) {
  auto object = llvm::object::ObjectFile::createObjectFile(*model.object);
  if (!object)
    return object.takeError();
  for (const llvm::object::SymbolRef &symbol : (*object)->symbols()) {
    const StringRef name = llvm::cantFail(symbol.getName());
    if ((llvm::cantFail(symbol.getFlags()) &
         llvm::object::SymbolRef::SF_Undefined) &&
        name.starts_with("__"))
      return makeError(
          "the code for {0} calls {1}, which only a C compiler can link; leave "
          "out --shared, and link lib{2}.a with that target's compiler",
          model.target.name, name, model.name);
  }
  return llvm::Error::success();
}

static llvm::Error writeSharedObject(const CompiledModel &model,
                                     raw_ostream &os) {
  if (llvm::Error error = refuseCompilerRoutines(model))
    return error;
  std::string archive;
  llvm::raw_string_ostream bytes(archive);
  if (llvm::Error error = writeArchive(model, bytes))
    return error;
  auto object = linkSharedObject(
      {archive, "model.a"}, "lib" + model.name + ".so",
      llvm::Triple(model.target.triple), listSystemLibraries(model));
  if (object)
    os << (*object)->getBuffer();
  return object.takeError();
}

std::vector<OutputFile> listPackageFiles(const CompiledModel &model,
                                         bool shared) {
  std::vector<OutputFile> files{
      {"lib" + model.name + ".a",
       [&](raw_ostream &os) { return writeArchive(model, os); }},
      {model.name + ".h",
       [&](raw_ostream &os) { return writeHeader(model, os); }},
      {model.name + ".json",
       [&](raw_ostream &os) {
         writeManifest(model, os);
         return llvm::Error::success();
       }},
      OutputFile::of("rnnc_runtime.h", kRuntimeHeader)};
  if (shared)
    files.push_back({"lib" + model.name + ".so", [&](raw_ostream &os) {
                       return writeSharedObject(model, os);
                     }});
  if (model.blob)
    files.push_back(
        OutputFile::of(model.name + ".weights",
                       llvm::toStringRef(ArrayRef(model.blob->bytes))));
  if (llvm::Triple(model.target.triple).isWasm())
    llvm::append_range(files, listWebFiles(model));
  return files;
}

} // namespace rnnc
