#include "codegen/llvm/Backend.h"

#include "codegen/target/Platform.h"

#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/ObjCopy/ConfigManager.h"
#include "llvm/ObjCopy/ObjCopy.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Object/SymbolSize.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Passes/StandardInstrumentations.h"
#include "llvm/Support/SmallVectorMemoryBuffer.h"

namespace rnnc {

constexpr StringLiteral kPipeline =
    "function(lower-expect,sroa,early-cse,simplifycfg,"
    "instcombine<no-verify-fixpoint>,"
    "loop-mssa(loop-rotate,licm,indvars,loop-deletion),early-cse,simplifycfg,"
    "instcombine<no-verify-fixpoint>),globaldce";

/// Those of ELF, Mach-O and COFF.
constexpr StringLiteral kUnwindSections[] = {
    ".eh_frame", "__eh_frame", "__compact_unwind", ".pdata", ".xdata"};

Backend::Backend(const Target &target) : target(target) {
  const Architecture &architecture = Architecture::of(target);
  architecture.registerBackend();
  const llvm::Triple triple(target.triple);
  std::string problem;
  const llvm::Target *backend =
      llvm::TargetRegistry::lookupTarget(triple, problem);
  llvm::TargetOptions options;
  options.FunctionSections = options.DataSections = true;
  if (!target.fusesMultiplyAdd)
    options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  architecture.configure(target, options);
  machine.reset(backend->createTargetMachine(
      triple, target.cpu, target.features, options,
      isBareMetal(target) || triple.isWasm() ? llvm::Reloc::Static
                                             : llvm::Reloc::PIC_));
}

void Backend::optimize(llvm::Module &module) const {
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  expandMissingMath(module, *machine);
  for (llvm::Function &function : module.getFunctionDefs()) {
    function.setDoesNotThrow();
    // Keeps loops from turning into calls of memcpy and memset.
    function.addFnAttr("no-builtins");
  }
  annotateForSystem(target, module);
  Architecture::of(target).annotate(target, module);

  runPipeline(*machine, module, kPipeline);
  Architecture::of(target).avoidFaults(target, module);
}

void runPipeline(llvm::TargetMachine &machine, llvm::Module &module,
                 StringRef pipeline) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassInstrumentationCallbacks callbacks;
  llvm::OptNoneInstrumentation respectOptNone(/*DebugLogging=*/false);
  respectOptNone.registerCallbacks(callbacks);
  llvm::PassBuilder builder(&machine, llvm::PipelineTuningOptions(),
                            std::nullopt, &callbacks);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);
}

SmallVector<char, 0> emitFile(llvm::TargetMachine &machine,
                              llvm::Module &module,
                              llvm::CodeGenFileType type) {
  SmallVector<char, 0> bytes;
  llvm::raw_svector_ostream os(bytes);
  llvm::legacy::PassManager passes;
  machine.addPassesToEmitFile(passes, os, nullptr, type);
  passes.run(module);
  return bytes;
}

void Backend::printAssembly(llvm::Module &module, raw_ostream &os) const {
  const auto text =
      emitFile(*machine, module, llvm::CodeGenFileType::AssemblyFile);
  os.write(text.data(), text.size());
}

static std::unique_ptr<llvm::MemoryBuffer>
toBuffer(SmallVector<char, 0> bytes) {
  return std::make_unique<llvm::SmallVectorMemoryBuffer>(
      std::move(bytes), /*RequiresNullTerminator=*/false);
}

/// Newlib's objects have no note about an executable stack, and GNU ld warns of
/// each of them as soon as any other object has one.
static llvm::Error removeStackNote(std::unique_ptr<llvm::MemoryBuffer> &file) {
  namespace objcopy = llvm::objcopy;
  auto object = llvm::object::ObjectFile::createObjectFile(*file);
  if (!object)
    return object.takeError();
  objcopy::ConfigManager config;
  llvm::cantFail(
      config.Common.ToRemove.addMatcher(objcopy::NameOrPattern::create(
          ".note.GNU-stack", objcopy::MatchStyle::Literal, nullptr)));
  SmallVector<char, 0> bytes;
  llvm::raw_svector_ostream os(bytes);
  if (llvm::Error error = objcopy::executeObjcopyOnBinary(config, **object, os))
    return error;
  file = toBuffer(std::move(bytes));
  return llvm::Error::success();
}

/// Whether the object needs a symbol that its module never named.
static bool usesHelpers(const llvm::object::ObjectFile &object,
                        const llvm::Module &module) {
  return llvm::any_of(object.symbols(), [&](llvm::object::SymbolRef symbol) {
    const StringRef name = llvm::cantFail(symbol.getName());
    return (llvm::cantFail(symbol.getFlags()) &
            llvm::object::SymbolRef::SF_Undefined) &&
           name.starts_with("__") && !module.getNamedValue(name);
  });
}

llvm::Expected<MachineCode> Backend::emitObject(llvm::Module &module) const {
  const FrameSizes &frames = watchFrames(module, target);
  MachineCode code;
  code.file =
      toBuffer(emitFile(*machine, module, llvm::CodeGenFileType::ObjectFile));
  if (isBareMetal(target))
    if (llvm::Error error = removeStackNote(code.file))
      return error;

  auto object = llvm::object::ObjectFile::createObjectFile(*code.file);
  if (!object)
    return object.takeError();
  code.stackBytes =
      boundStack(module, target, frames, usesHelpers(**object, module));
  for (const llvm::object::SectionRef &section : (*object)->sections()) {
    // With the gap that the linker may leave before it.
    const uint64_t bytes =
        llvm::alignTo(section.getSize(), section.getAlignment());
    if (section.isText())
      code.codeBytes += bytes;
    else if (section.isData() &&
             !llvm::is_contained(kUnwindSections,
                                 llvm::cantFail(section.getName())))
      code.constantBytes += bytes;
  }
  const bool hasPrefix = module.getDataLayout().getGlobalPrefix() != '\0';
  for (auto [symbol, bytes] : llvm::object::computeSymbolSizes(**object))
    code.symbolBytes[llvm::cantFail(symbol.getName()).substr(hasPrefix)] =
        static_cast<int64_t>(bytes);
  return code;
}

} // namespace rnnc
