#include "codegen/gpu/LaunchEmitter.h"

#include "codegen/emit/Captures.h"
#include "codegen/emit/ContextFields.h"
#include "runtime/rnnc_gpu.h"

namespace rnnc {

/// The fields of the launcher's handle, in runtime/rnnc_launcher.h.
constexpr int64_t kHandleConstants = 0, kHandleFailure = 1;

/// Gives a kernel the device's addresses of what the host also has.
class LaunchEmitter::Parameters : public Captures {
public:
  Parameters(LaunchEmitter &launcher, Block &entry, Emitter &caller)
      : Captures(entry, caller), launcher(launcher) {}

  std::pair<Value, Extent> getBuffer(Buffer *buffer,
                                     const Extent &wanted) override {
    if (buffer->kind != Buffer::Kind::Constant &&
        buffer->kind != Buffer::Kind::Report)
      return Captures::getBuffer(buffer, wanted);
    Value &address = addresses[buffer];
    if (!address)
      address = capture(launcher.getDeviceAddress(caller, buffer));
    return {address, 0};
  }

  Value getStatus() override {
    return getBuffer(launcher.plan.status, 0).first;
  }

private:
  LaunchEmitter &launcher;
  DenseMap<Buffer *, Value> addresses;
};

LaunchEmitter::LaunchEmitter(Plan &plan, const Target &target)
    : ModuleEmitter(plan.location.getContext(), target), plan(plan),
      device(ModuleOp::create(getModule().getLoc())) {
  Device::prepare(*device);
}

/// Both `NAME_run` and `NAME_step` take it last.
static Value getCallContext(Emitter &e) {
  Region *region = e.getInsertionBlock()->getParent();
  return region->getParentOfType<func::FuncOp>().getArguments().back();
}

Value LaunchEmitter::getDeviceAddress(Emitter &e, Buffer *buffer) {
  Value handle = e.loadPointer(getCallContext(e), kWeightsField);
  if (buffer->kind == Buffer::Kind::Report)
    return e.loadPointer(handle, kHandleFailure);

  auto [entry, isNew] = constants.try_emplace(buffer);
  if (isNew) {
    auto global = getAddressOf(e, buffer).getDefiningOp<LLVM::AddressOfOp>();
    const int64_t bytes = buffer->data.size();
    entry->second = {global.getGlobalName().str(), bytes, constantBytes};
    constantBytes += llvm::alignTo(bytes, kBufferAlignment);
  }
  return e.advance(e.loadPointer(handle, kHandleConstants), e.getI8Type(),
                   e.integer(entry->second.offset, e.getI64Type()));
}

void LaunchEmitter::callRuntime(Emitter &e, StringRef name, ValueRange rest) {
  SmallVector<Value> operands{getCallContext(e), e.getStatus()};
  llvm::append_range(operands, rest);
  auto callee = getModule().lookupSymbol<LLVM::LLVMFuncOp>(name);
  if (!callee) {
    auto b = OpBuilder::atBlockBegin(getModule().getBody());
    callee = LLVM::LLVMFuncOp::create(
        b, e.getLoc(), name,
        LLVM::LLVMFunctionType::get(
            LLVM::LLVMVoidType::get(e.getContext()),
            llvm::to_vector(ValueRange(operands).getTypes())));
  }
  LLVM::CallOp::create(e, callee, operands);
}

void LaunchEmitter::emitUpload(Emitter &e, const Upload &upload) {
  Value to = e.getAddress(upload.target);
  Value from = upload.source ? e.getAddress({upload.source, {}})
                             : LLVM::ZeroOp::create(e, e.getPointerType());
  Value bytes = e.emit(upload.target.buffer->getBytes());
  callRuntime(e, "rnnc_gpu_put_v1",
              {to, from, e.resize(bytes, e.getI64Type())});
}

/// Gives the number of the kernel, which is an earlier one if they are equal.
size_t LaunchEmitter::addKernel(func::FuncOp function,
                                const Footprint &footprint) {
  for (auto [index, earlier] : llvm::enumerate(functions)) {
    Footprint &known = kernels[index].footprint;
    if (earlier.getFunctionType() == function.getFunctionType() &&
        known == footprint &&
        OperationEquivalence::isRegionEquivalentTo(
            &earlier.getBody(), &function.getBody(),
            OperationEquivalence::IgnoreLocations)) {
      function.erase();
      return index;
    }
  }
  functions.push_back(function);
  kernels.push_back(
      {function.getName().str(), footprint, function.getNumArguments()});
  return kernels.size() - 1;
}

/// The task of a step of a launch, which may lie under conditions.
static const Task &getTask(Step &step) {
  Step *inner = &step;
  while (!inner->schedule)
    inner->forEachBody(
        [&](Steps &body) { inner = body.empty() ? inner : body.data(); });
  return static_cast<const Task &>(*inner->schedule);
}

static void emitTask(Device &d, Step &step, const Extent &block) {
  if (step.schedule)
    return getTask(step).emit(d, std::get<Group>(step).body[0], block);
  emitControl(d, step, [&](Steps &body) {
    for (Step &inner : body)
      emitTask(d, inner, block);
  });
}

void LaunchEmitter::emitLaunch(Emitter &e, Launch &launch) {
  MutableArrayRef<Step> tasks = launch.body;
  while (tasks[0].getIf<Upload>())
    emitUpload(e, std::get<Upload>(tasks.consume_front()));

  auto b = OpBuilder::atBlockEnd(device->getBody());
  auto function = func::FuncOp::create(
      b, e.getLoc(), "kernel" + std::to_string(kernels.size()),
      b.getFunctionType({}, {}));
  Block &entry = *function.addEntryBlock();
  Parameters parameters(*this, entry, e);
  Device d(e.getContext(), target, &parameters);
  d.setInsertionPointToStart(&entry);

  // Each task has a range of the blocks, which it counts from 0.
  const Extent block = d.getBlock();
  Extent blocks = 0;
  Footprint footprint = getTask(tasks[0]).footprint;
  footprint.cooperating = 0;
  for (Step &step : tasks) {
    const Task &task = getTask(step);
    const Extent own = d.name(d.emit(block - blocks));
    if (tasks.size() == 1)
      emitTask(d, step, own);
    else
      d.branch(d.emit(own).is(Cmp::ult, d.emit(task.blocks)),
               [&] { emitTask(d, step, own); });
    blocks += task.blocks;
    footprint.cooperating += task.footprint.cooperating;
    footprint.sharedBytes =
        std::max(footprint.sharedBytes, task.footprint.sharedBytes);
  }
  func::ReturnOp::create(d);
  function.setType(b.getFunctionType(entry.getArgumentTypes(), {}));

  if (!arguments)
    arguments = e.allocate(e.getI64Type(), RNNC_GPU_MAX_PARAMETERS);
  for (auto [index, operand] : llvm::enumerate(parameters.operands))
    e.storeTo(e.getField(arguments, index), operand);
  Value kernel = e.integer(addKernel(function, footprint), e.getI64Type());
  callRuntime(e, "rnnc_gpu_launch_v1",
              {kernel, e.resize(e.emit(blocks), e.getI64Type()), arguments});
}

void LaunchEmitter::emitCalls(Emitter &e, Steps &steps) {
  for (Step &step : steps)
    if (auto *launch = step.getIf<Launch>())
      emitLaunch(e, *launch);
    else if (auto *upload = step.getIf<Upload>())
      emitUpload(e, *upload);
    else
      emitControl(e, step, [&](Steps &body) { emitCalls(e, body); });
}

LogicalResult LaunchEmitter::checkKernels() const {
  for (const GpuKernel &kernel : kernels)
    if (kernel.parameters > RNNC_GPU_MAX_PARAMETERS)
      return emitError(plan.location, "a loop of the model uses ")
             << kernel.parameters << " arrays and extents, but a kernel takes "
             << RNNC_GPU_MAX_PARAMETERS << " at most";
  return success();
}

} // namespace rnnc
