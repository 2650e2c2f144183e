// Runs a model for a GPU, through the calls that take host pointers.

#include "codegen/emit/WeightsBlob.h"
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
  std::optional<double> getSeconds() const override { return seconds; }
  std::string getEmulator() const override {
    return model.target.gpu->emulated ? "rnnc's GPU emulator" : "";
  }

private:
  Error checkDriver(int status) const;
  Error loadBlob();

  Address weights = 0, unload = 0, getDetail = 0, timeCalls = 0;
  double seconds = 0;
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
  for (const Entry entry : {Entry::Flush, Entry::StepBatch})
    if (const auto at = llvm::to_underlying(entry);
        Error error = lookUp({{getSymbols()[at] + "_host", &entries[at]}}))
      return error;
  Address load = 0;
  if (Error error = lookUp({{model.name + "_load", &load},
                            {model.name + "_unload", &unload},
                            {"rnnc_gpu_detail_v1", &getDetail},
                            {"rnnc_gpu_time_v1", &timeCalls}}))
    return error;
  if (Error error =
          checkDriver(reinterpret_cast<int (*)(Address *)>(load)(&weights)))
    return error;
  if (const StringRef cause = reinterpret_cast<const char *(*)()>(getDetail)();
      !cause.empty())
    llvm::errs() << "A scan takes a slower layout, because " << cause << "\n";
  return model.blob ? loadBlob() : Error::success();
}

Error GpuRunner::loadBlob() {
  Address load = 0;
  if (Error error = lookUp({{model.name + "_load_weights", &load}}))
    return error;
  rnnc_context context{};
  context.weights = reinterpret_cast<const void *>(weights);
  const std::vector<char> &blob = model.blob->bytes;
  const int status =
      reinterpret_cast<int (*)(const void *, size_t, rnnc_context *)>(load)(
          blob.data(), blob.size(), &context);
  if (Error error = checkDriver(status))
    return error;
  return status ? makeError("{0}", rnnc_status_text(status)) : Error::success();
}

Expected<uint64_t> GpuRunner::call(Entry entry, ArrayRef<Address> arguments,
                                   uint64_t times) {
  using Timed = int (*)(Address, Address, Address, Address, uint64_t, double *);
  const ArrayRef<Address> last = arguments.take_back(3);
  Expected<uint64_t> result =
      entry == Entry::Run
          ? reinterpret_cast<Timed>(timeCalls)(
                arguments.size() > last.size() ? arguments[0] : 0, last[0],
                last[1], last[2], times, &seconds)
          : InProcessRunner::call(entry, arguments, times);
  if (result && (entry == Entry::Run || entry == Entry::Flush ||
                 entry == Entry::StepBatch))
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
  int device = 0, major = 0, minor = 0;
  return find(driver.init, "cuInit") &&
         find(driver.get_device, "cuDeviceGet") &&
         find(driver.get_device_attribute, "cuDeviceGetAttribute") &&
         driver.init(0) == CUDA_OK &&
         driver.get_device(&device, 0) == CUDA_OK &&
         driver.get_device_attribute(&major, CUDA_MAJOR, device) == CUDA_OK &&
         driver.get_device_attribute(&minor, CUDA_MINOR, device) == CUDA_OK &&
         static_cast<unsigned>(major * 10 + minor) >= target.gpu->capability;
}

const RunnerKind kGpuRunner{"yes", runsOnRealGpu, nullptr,
                            makeRunner<GpuRunner>};
const RunnerKind kGpuEmulatorRunner{"emulated", launchesFromHere, nullptr,
                                    makeRunner<GpuRunner>};

} // namespace rnnc
