// Runs a model for a GPU, through the calls that take host pointers.

#include "runtime/rnnc_cuda.h"
#include "runtime/rnnc_runtime.h"
#include "tools/rnnc/run/InProcess.h"

#include "llvm/Support/DynamicLibrary.h"

namespace rnnc {

namespace {
class GpuRunner : public InProcessRunner {
public:
  using InProcessRunner::InProcessRunner;
  ~GpuRunner() override {
    if (weights)
      reinterpret_cast<void (*)(Address)>(unload)(weights);
  }

  Error start(double timeoutSeconds) override;
  Expected<uint64_t> call(Entry entry, ArrayRef<Address> arguments,
                          uint64_t times) override;
  Context getContext() const override { return {0, weights}; }
  std::string getEmulator() const override {
    return model.target.gpu->emulated ? "rnnc's GPU emulator" : "";
  }

private:
  Error checkDriver(int status) const;

  Address weights = 0, unload = 0, getDetail = 0;
};
} // namespace

Error GpuRunner::checkDriver(int status) const {
  if (status < RNNC_ERROR_NO_GPU || status > RNNC_ERROR_GPU_DRIVER)
    return Error::success();
  return makeError("{0}: {1}", rnnc_status_text(status),
                   reinterpret_cast<const char *(*)()>(getDetail)());
}

Error GpuRunner::start(double timeoutSeconds) {
  if (Error error = InProcessRunner::start(timeoutSeconds))
    return error;
  for (const Entry entry : {Entry::Run, Entry::Flush})
    if (const auto index = llvm::to_underlying(entry);
        Error error =
            lookUp({{getSymbols()[index] + "_host", &entries[index]}}))
      return error;
  Address load = 0;
  if (Error error = lookUp({{model.name + "_load", &load},
                            {model.name + "_unload", &unload},
                            {"rnnc_gpu_detail_v1", &getDetail}}))
    return error;
  return checkDriver(reinterpret_cast<int (*)(Address *)>(load)(&weights));
}

Expected<uint64_t> GpuRunner::call(Entry entry, ArrayRef<Address> arguments,
                                   uint64_t times) {
  Expected<uint64_t> result = InProcessRunner::call(entry, arguments, times);
  if (result && (entry == Entry::Run || entry == Entry::Flush))
    if (Error error = checkDriver(static_cast<int>(*result)))
      return error;
  return result;
}

static bool launchesFromHere(const Target &target) {
  return target.gpu && target.runsOnHost();
}

static bool runsOnRealGpu(const Target &target) {
  if (!launchesFromHere(target) || target.gpu->emulated)
    return false;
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
         static_cast<unsigned>(major) * 10 >= target.gpu->capability;
}

const RunnerKind kGpuRunner{"yes", runsOnRealGpu, nullptr,
                            makeRunner<GpuRunner>};
const RunnerKind kGpuEmulatorRunner{"emulated", launchesFromHere, nullptr,
                                    makeRunner<GpuRunner>};

} // namespace rnnc
