#include "codegen/gpu/HostInterface.h"

#include "codegen/emit/Prologue.h"
#include "ir/dialect/Constant.h"
#include "runtime/rnnc_runtime.h"

#include "llvm/IR/IRBuilder.h"

namespace rnnc {

constexpr StringLiteral kMeasureFunction = "measure";

namespace {
/// For a function that touches no buffer.
struct NoEnvironment : Emitter::Environment {
  Value getSymbol(StringRef) override {
    llvm_unreachable("the prologue defines every symbol of the model");
  }
  std::pair<Value, Extent> getBuffer(Buffer *, const Extent &) override {
    llvm_unreachable("sizes need no buffer");
  }
  Value getStatus() override { llvm_unreachable("sizes cannot fail"); }
};

class InterfaceBuilder {
public:
  explicit InterfaceBuilder(llvm::Module &module)
      : module(module), b(module.getContext()) {}

  llvm::Constant *getWord(uint64_t value) { return b.getInt64(value); }
  llvm::Constant *getNull() {
    return llvm::Constant::getNullValue(b.getPtrTy());
  }
  llvm::GlobalVariable *addGlobal(llvm::Constant *contents, const Twine &name);
  llvm::Constant *addText(StringRef text, const Twine &name) {
    return addGlobal(llvm::ConstantDataArray::getString(b.getContext(), text),
                     name);
  }
  llvm::Constant *addWords(ArrayRef<llvm::Constant *> words,
                           const Twine &name) {
    return addGlobal(llvm::ConstantStruct::getAnon(b.getContext(), words),
                     name);
  }
  /// Defines `name` over `parameters` pointers, which follow `leading` in a
  /// call of the launcher's `callee`.
  void addForwarder(const Twine &name, unsigned parameters, StringRef callee,
                    ArrayRef<llvm::Value *> leading, bool givesStatus = true);

private:
  llvm::Module &module;
  llvm::IRBuilder<> b;
};
} // namespace

void emitMeasure(LaunchEmitter &host) {
  Plan &plan = host.plan;
  const SmallVector<unsigned> hostInputs = plan.getBoundInputs();
  NoEnvironment nothing;
  Emitter e(host.getModule().getContext(), host.target, nothing);
  func::FuncOp function = host.addFunction(
      kMeasureFunction, {e.getPointerType(), e.getPointerType()},
      e.getI32Type());
  e.setInsertionPointToStart(&function.front());
  const Prologue prologue(e, plan, function.getArgument(0));
  int64_t field = 0;
  auto write = [&](Value bytes) {
    e.storeTo(getField(e, function.getArgument(1), field++),
              e.resize(bytes, e.getI64Type()));
  };
  for (const Buffer *input : plan.inputs)
    write(e.emit(
        llvm::is_contained(hostInputs, input->index) ? -1 : input->getBytes()));
  for (const Buffer *output : plan.outputs)
    write(e.emit(output->getBytes()));
  write(prologue.workspaceBytes);
  Value good = e.integer(RNNC_OK, e.getI32Type());
  Value bad = e.integer(RNNC_ERROR_EXTENT, e.getI32Type());
  func::ReturnOp::create(
      e, Value(arith::SelectOp::create(e, prologue.isValid, good, bad)));
}

llvm::GlobalVariable *InterfaceBuilder::addGlobal(llvm::Constant *contents,
                                                  const Twine &name) {
  return new llvm::GlobalVariable(
      module, contents->getType(),
      /*isConstant=*/true, llvm::GlobalValue::InternalLinkage, contents, name);
}

void InterfaceBuilder::addForwarder(const Twine &name, unsigned parameters,
                                    StringRef callee,
                                    ArrayRef<llvm::Value *> leading,
                                    bool givesStatus) {
  auto getType = [&](size_t pointers) {
    return llvm::FunctionType::get(
        givesStatus ? b.getInt32Ty() : b.getVoidTy(),
        SmallVector<llvm::Type *>(pointers, b.getPtrTy()), false);
  };
  auto *function = llvm::Function::Create(
      getType(parameters), llvm::GlobalValue::ExternalLinkage, name, module);
  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "", function));
  SmallVector<llvm::Value *> arguments(leading);
  llvm::append_range(arguments, llvm::make_pointer_range(function->args()));
  llvm::Value *result = b.CreateCall(
      module.getOrInsertFunction(("rnnc_gpu_" + callee + "_v1").str(),
                                 getType(arguments.size())),
      arguments);
  givesStatus ? b.CreateRet(result) : b.CreateRetVoid();
}

static std::string getInitialStateBytes(const Interface &interface) {
  const SmallVector<int64_t> offsets = interface.getStateOffsets();
  std::string bytes(offsets.back(), '\0');
  for (auto [state, offset] : llvm::zip(interface.states, offsets)) {
    if (!state.initial)
      continue;
    // A splat stores one element.
    const ArrayRef<char> data = getRawData(state.initial);
    for (int64_t at = 0; at < state.input.getBytes().getStatic(); ++at)
      bytes[offset + at] = data[at % data.size()];
  }
  return bytes;
}

void addGpuInterface(llvm::Module &module, StringRef name,
                     const LaunchEmitter &launches, StringRef ptx) {
  const Interface &interface = launches.plan.interface;
  const Gpu &gpu = *launches.target.gpu;
  InterfaceBuilder b(module);
  const bool stateful = !interface.states.empty();
  const std::string call = (name + (stateful ? "_step" : "_run")).str();
  llvm::Function *queue = module.getFunction(call);
  llvm::Function *measure = module.getFunction(kMeasureFunction);
  queue->setName("queue");
  for (llvm::Function *function : {queue, measure})
    function->setLinkage(llvm::GlobalValue::InternalLinkage);

  // These follow the structs of runtime/rnnc_gpu.h.
  SmallVector<llvm::Constant *, 0> kernels, constants;
  for (const GpuKernel &kernel : launches.kernels) {
    const Footprint &footprint = kernel.footprint;
    llvm::append_values(
        kernels, b.addText(kernel.name, "name"), b.getWord(kernel.parameters),
        b.getWord(footprint.threads), b.getWord(footprint.sharedBytes),
        b.getWord(footprint.cluster), b.getWord(footprint.cooperating),
        gpu.emulated ? module.getFunction(kernel.name) : b.getNull());
  }
  size_t constantCount = 0;
  for (const auto &[buffer, constant] : launches.constants) {
    if (constant.bytes == 0)
      continue;
    ++constantCount;
    llvm::append_values(constants, module.getNamedGlobal(constant.global),
                        b.getWord(constant.bytes), b.getWord(constant.offset));
  }
  llvm::Constant *openEmulator = b.getNull();
  if (gpu.emulated) {
    llvm::Type *pointer = openEmulator->getType();
    openEmulator = cast<llvm::Constant>(
        module.getOrInsertFunction("rnnc_emulator_open_v1", pointer, pointer)
            .getCallee());
  }
  llvm::Constant *kernelTable = b.addWords(kernels, "kernels");
  llvm::Value *model = b.addWords(
      {gpu.emulated ? kernelTable : b.addText(ptx, "ptx"), openEmulator,
       b.getWord(gpu.capability), b.getWord(launches.kernels.size()),
       kernelTable, b.getWord(constantCount), b.getWord(launches.constantBytes),
       b.addWords(constants, "constants"), b.getWord(interface.inputs.size()),
       b.getWord(interface.dims.size()), b.getWord(interface.outputs.size()),
       stateful ? b.addText(getInitialStateBytes(interface), "initial_state")
                : b.getNull(),
       b.getWord(stateful ? interface.getStateOffsets().back() : 0), measure,
       queue},
      "model");

  b.addForwarder(name + "_load", 1, "load", model);
  b.addForwarder(name + "_unload", 1, "unload", {}, /*givesStatus=*/false);
  b.addForwarder(name + "_wait", 1, "wait", model);
  SmallVector<llvm::Value *> leading{model};
  if (stateful) {
    module.getFunction((name + "_reset").str())->eraseFromParent();
    b.addForwarder(name + "_reset", 1, "reset", model);
  } else {
    leading.push_back(b.getNull());
  }
  b.addForwarder(call, 3 + stateful, "call", leading);
  b.addForwarder(call + "_host", 3 + stateful, "call_host", leading);
}

} // namespace rnnc
