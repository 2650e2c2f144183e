#include "codegen/gpu/LaunchEmitter.h"

#include "codegen/emit/Captures.h"
#include "codegen/emit/Prologue.h"
#include "runtime/rnnc_gpu.h"
#include "runtime/rnnc_runtime.h"

namespace rnnc {

/// The fields of the launcher's handle, in runtime/rnnc_launcher.h.
constexpr int64_t kHandleConstants = 0, kHandleFailure = 1;

/// Gives a kernel the device's addresses of what the host also has.
class LaunchEmitter::Parameters : public Captures {
public:
  Parameters(LaunchEmitter &launcher, Block &entry, Emitter &caller,
             Emitter::Environment &outer)
      : Captures(entry, caller, outer), launcher(launcher) {}

  std::pair<Value, Extent> getBuffer(Buffer *buffer,
                                     const Extent &wanted) override {
    if (buffer->kind != Buffer::Kind::Constant && buffer != launcher.failure)
      return Captures::getBuffer(buffer, wanted);
    Value &address = addresses[buffer];
    if (!address)
      address = capture(launcher.getDeviceAddress(caller, buffer));
    return {address, 0};
  }

  Value getStatus() override { return getBuffer(launcher.status, 0).first; }

private:
  LaunchEmitter &launcher;
  DenseMap<Buffer *, Value> addresses;
};

LaunchEmitter::LaunchEmitter(ModuleEmitter &host, Plan &plan,
                             const Target &target)
    : host(host), plan(plan), target(target),
      device(ModuleOp::create(host.getModule().getLoc())),
      status(plan.allocate(Builder(*device).getI8Type(), {4}).buffer),
      failure(plan.allocate(status->element, {4}).buffer),
      scheduler(plan, *target.gpu, status) {
  Device::prepare(*device);
}

//===----------------------------------------------------------------------===//
// Before the buffers are allocated
//===----------------------------------------------------------------------===//

void LaunchEmitter::redirectHostBuffers(Steps &steps) {
  for (Step &step : steps) {
    step.forEachRef([&](Ref &ref) {
      const Buffer &buffer = *ref.buffer;
      if (buffer.kind != Buffer::Kind::Seed &&
          (buffer.kind != Buffer::Kind::Input ||
           !llvm::is_contained(hostInputs, buffer.index)))
        return;
      Buffer *&copy = copies[ref.buffer];
      if (!copy) {
        copy = plan.allocate(buffer.element, buffer.shape).buffer;
        // The host fills it before the first launch.
        copy->first = 0;
      }
      ref.buffer = copy;
    });
    step.forEachBody([&](Steps &body) { redirectHostBuffers(body); });
  }
}

Step LaunchEmitter::guardByStatus(bool hasFailed, Steps steps) {
  Branch branch{{status, {}}};
  (hasFailed ? branch.then : branch.otherwise) = std::move(steps);
  return branch;
}

void LaunchEmitter::schedule() {
  for (const Plan::Binding &binding : plan.bindings)
    if (!llvm::is_contained(hostInputs, binding.source.buffer->index))
      hostInputs.push_back(binding.source.buffer->index);
  redirectHostBuffers(plan.steps);
  launches = scheduler.schedule(std::move(plan.steps));
  plan.steps = listLifetimes(launches);
  // Its scans are among the model's own, and are not listed twice.
  const size_t numScans = scheduler.scans.size();
  redirectHostBuffers(plan.emptyChunk);
  emptyChunkLaunches = scheduler.schedule(std::move(plan.emptyChunk));
  plan.emptyChunk = listLifetimes(emptyChunkLaunches);
  scheduler.scans.truncate(numScans);
  plan.reset.clear();
  // No step names the status, so the allocator leaves this life as it is.
  if (scheduler.usesStatus) {
    status->first = 0;
    status->last = INT64_MAX;
  }
}

//===----------------------------------------------------------------------===//
// The host's side
//===----------------------------------------------------------------------===//

/// Both `NAME_run` and `NAME_step` take it last.
static Value getCallContext(Emitter &e) {
  Region *region = e.getInsertionBlock()->getParent();
  return region->getParentOfType<func::FuncOp>().getArguments().back();
}

Value LaunchEmitter::getDeviceAddress(Emitter &e, Buffer *buffer) {
  Type pointer = e.getPointerType();
  Value handle = e.loadFrom(e.advance(getCallContext(e), e.getI8Type(),
                                      int64_t{offsetof(rnnc_context, weights)}),
                            pointer);
  if (buffer == failure)
    return e.loadFrom(getField(e, handle, kHandleFailure), pointer);

  auto [entry, isNew] = constants.try_emplace(buffer);
  if (isNew) {
    auto global =
        host.getAddressOf(e, buffer).getDefiningOp<LLVM::AddressOfOp>();
    const int64_t bytes = buffer->data.size();
    entry->second = {global.getGlobalName().str(), bytes, constantBytes};
    constantBytes += llvm::alignTo(bytes, kBufferAlignment);
  }
  return e.advance(e.loadFrom(getField(e, handle, kHandleConstants), pointer),
                   e.getI8Type(),
                   e.integer(entry->second.offset, e.getI64Type()));
}

void LaunchEmitter::callRuntime(Emitter &e, Emitter::Environment &outer,
                                StringRef name, ValueRange rest) {
  SmallVector<Value> operands{getCallContext(e), outer.getStatus()};
  llvm::append_range(operands, rest);
  auto callee = host.getModule().lookupSymbol<LLVM::LLVMFuncOp>(name);
  if (!callee) {
    auto b = OpBuilder::atBlockBegin(host.getModule().getBody());
    callee = LLVM::LLVMFuncOp::create(
        b, e.getLoc(), name,
        LLVM::LLVMFunctionType::get(
            LLVM::LLVMVoidType::get(e.getContext()),
            llvm::to_vector(ValueRange(operands).getTypes())));
  }
  LLVM::CallOp::create(e, callee, operands);
}

/// Fills a buffer of the device from one of the host's, or else with zeros.
void LaunchEmitter::put(Emitter &e, Emitter::Environment &outer, Buffer *to,
                        Buffer *from) {
  Value target = e.getAddress({to, {}});
  Value source = from ? e.getAddress({from, {}})
                      : LLVM::ZeroOp::create(e, e.getPointerType());
  callRuntime(
      e, outer, "rnnc_gpu_put_v1",
      {target, source, e.resize(e.emit(to->getBytes()), e.getI64Type())});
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

void LaunchEmitter::emitLaunch(Emitter &e, Emitter::Environment &outer,
                               HostStep &launch) {
  auto b = OpBuilder::atBlockEnd(device->getBody());
  auto function = func::FuncOp::create(
      b, e.getLoc(), "kernel" + std::to_string(kernels.size()),
      b.getFunctionType({}, {}));
  Block &entry = *function.addEntryBlock();
  Parameters parameters(*this, entry, e, outer);
  Device d(e.getContext(), target, parameters);
  d.setInsertionPointToStart(&entry);

  // The tasks take the blocks in turn.
  const Extent block = d.getBlock();
  Extent blocks = 0;
  for (const Task &task : launch.tasks) {
    if (task.mailbox)
      put(e, outer, task.mailbox, nullptr);
    const Extent own = d.name(d.emit(block - blocks));
    Value number = d.emit(own);
    if (launch.tasks.size() == 1)
      task.emit(d, own, task.blocks);
    else
      d.branch(
          d.compare(arith::CmpIPredicate::ult, number, d.emit(task.blocks)),
          [&] { task.emit(d, own, task.blocks); });
    blocks += task.blocks;
  }
  func::ReturnOp::create(d);
  function.setType(b.getFunctionType(entry.getArgumentTypes(), {}));

  if (!arguments)
    arguments = e.allocate(e.getI64Type(), RNNC_GPU_MAX_PARAMETERS);
  for (auto [index, operand] : llvm::enumerate(parameters.operands))
    e.storeTo(getField(e, arguments, index), operand);
  Value kernel =
      e.integer(addKernel(function, launch.footprint), e.getI64Type());
  callRuntime(e, outer, "rnnc_gpu_launch_v1",
              {kernel, e.resize(e.emit(blocks), e.getI64Type()), arguments});
}

void LaunchEmitter::emitSteps(Emitter &e, Emitter::Environment &outer,
                              MutableArrayRef<HostStep> steps) {
  for (HostStep &step : steps)
    if (step.control)
      emitControl(e, *step.control,
                  [&](Steps &) { emitSteps(e, outer, step.body); });
    else
      emitLaunch(e, outer, step);
}

/// Only the device knows whether to report a failure or to keep the new state.
void LaunchEmitter::emitEnd(Emitter &e, Emitter::Environment &outer,
                            Steps commit) {
  if (scheduler.usesStatus) {
    Steps report;
    report.emplace_back(Kernel::copy({}, {status, {}}, {failure, {}}));
    commit = {guardByStatus(true, std::move(report)),
              guardByStatus(false, commit)};
  }
  std::vector<HostStep> last = scheduler.schedule(std::move(commit));
  emitSteps(e, outer, last);
}

void LaunchEmitter::emitCalls(Emitter &e, Emitter::Environment &outer,
                              Steps &steps) {
  if (&steps == &plan.steps || &steps == &plan.emptyChunk) {
    if (scheduler.usesStatus)
      put(e, outer, status, nullptr);
    for (auto [original, copy] : copies)
      put(e, outer, copy, original);
    if (&steps == &plan.steps)
      return emitSteps(e, outer, launches);
    emitSteps(e, outer, emptyChunkLaunches);
    return emitEnd(e, outer, {});
  }
  if (&steps == &plan.commit)
    return emitEnd(e, outer, steps);
  std::vector<HostStep> more = scheduler.schedule(steps);
  emitSteps(e, outer, more);
}

} // namespace rnnc
