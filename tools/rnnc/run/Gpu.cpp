// Runs a model for a GPU, through the calls that take host pointers.

#include "runtime/rnnc_cuda.h"
#include "runtime/rnnc_runtime.h"
#include "tools/rnnc/run/InProcess.h"

#include "llvm/Support/DynamicLibrary.h"

namespace rnnc {

namespace {
class GpuRunner : public InProcessRunner {
public:
  ~GpuRunner() override {
    if (weights)
      unload(weights);
  }

  Error start(const CompiledModel &model);
  Expected<uint64_t> call(Entry entry, ArrayRef<Address> arguments,
                          uint64_t times) override;
  Context getContext() const override {
    return {0, reinterpret_cast<Address>(weights), 0};
  }
  std::string getEmulator() const override {
    return isEmulated ? "rnnc's GPU emulator" : "";
  }

private:
  template <typename Function>
  Error find(const std::string &symbol, Function *&function) {
    Expected<Address> address = lookup(symbol);
    if (address)
      function = reinterpret_cast<Function *>(*address);
    return address.takeError();
  }
  Error checkDriver(int status) const;

  bool isEmulated = false;
  const void *weights = nullptr;
  void (*unload)(const void *) = nullptr;
  const char *(*getDetail)() = nullptr;
};
} // namespace

Error GpuRunner::checkDriver(int status) const {
  if (status < RNNC_ERROR_NO_GPU || status > RNNC_ERROR_GPU_DRIVER)
    return Error::success();
  return llvm::createStringError(Twine(rnnc_status_text(status)) + ": " +
                                 getDetail());
}

Error GpuRunner::start(const CompiledModel &model) {
  isEmulated = model.target.gpu->emulated;
  int (*loadModel)(const void **) = nullptr;
  if (Error error = load(model))
    return error;
  if (Error error = bind(Entry::Run, getSymbol(model, Entry::Run) + "_host"))
    return error;
  if (Error error = find(model.name + "_load", loadModel))
    return error;
  if (Error error = find(model.name + "_unload", unload))
    return error;
  if (Error error = find("rnnc_gpu_detail_v1", getDetail))
    return error;
  return checkDriver(loadModel(&weights));
}

Expected<uint64_t> GpuRunner::call(Entry entry, ArrayRef<Address> arguments,
                                   uint64_t times) {
  Expected<uint64_t> result = InProcessRunner::call(entry, arguments, times);
  if (result && entry == Entry::Run)
    if (Error error = checkDriver(static_cast<int>(*result)))
      return error;
  return result;
}

static bool hasGpuFor(const Gpu &gpu) {
  auto library = llvm::sys::DynamicLibrary::getPermanentLibrary("libcuda.so.1");
  cuda_driver driver{};
  auto find = [&](auto &function, const char *symbol) {
    function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(
        library.getAddressOfSymbol(symbol));
    return function != nullptr;
  };
  int device = 0, major = 0;
  return find(driver.init, "cuInit") &&
         find(driver.get_device, "cuDeviceGet") &&
         find(driver.get_device_attribute, "cuDeviceGetAttribute") &&
         driver.init(0) == CUDA_OK &&
         driver.get_device(&device, 0) == CUDA_OK &&
         driver.get_device_attribute(&major, CUDA_MAJOR, device) == CUDA_OK &&
         static_cast<unsigned>(major) * 10 >= gpu.capability;
}

static Expected<std::unique_ptr<Runner>> startOnGpu(const CompiledModel &model,
                                                    const RunOptions &) {
  auto runner = std::make_unique<GpuRunner>();
  if (Error error = runner->start(model))
    return error;
  return runner;
}

static bool launchesFromHere(const Target &target) {
  return target.gpu && target.runsOnHost();
}

const RunnerKind &getGpuRunner() {
  static const RunnerKind kind{"yes",
                               [](const Target &target) {
                                 return launchesFromHere(target) &&
                                        !target.gpu->emulated &&
                                        hasGpuFor(*target.gpu);
                               },
                               nullptr, startOnGpu};
  return kind;
}

const RunnerKind &getGpuEmulatorRunner() {
  static const RunnerKind kind{"emulated", launchesFromHere, nullptr,
                               startOnGpu};
  return kind;
}

} // namespace rnnc
