#include "test/fuzz/Targets.h"

#include "runtime/rnnc_runtime.h"
#include "test/fuzz/Sample.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CRC.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/MemoryBuffer.h"

// The sample's LLVM IR, compiled like the rest of the fuzzer. Its structs are
// lists of pointers.
// NOLINTBEGIN: these are C names.
extern "C" int sample_load_weights(const void *blob, size_t size,
                                   rnnc_context *context);
extern "C" size_t sample_workspace_size(float *const *in);
extern "C" int sample_run(float *const *in, float *const *out,
                          rnnc_context *context);
// NOLINTEND

namespace rnnc {

// The header as docs/weights.md gives it.
constexpr size_t kBlobChecksumAt = 8, kBlobVersionAt = 12, kBlobSizeAt = 16,
                 kBlobDigestsEnd = 40, kBlobHeaderEnd = 64;

static uint32_t computeBlobChecksum(llvm::StringRef blob) {
  const uint64_t size =
      llvm::support::endian::read64le(blob.data() + kBlobSizeAt);
  return llvm::crc32(
      llvm::arrayRefFromStringRef(blob.slice(kBlobVersionAt, size)));
}

static bool isSampleBlob(llvm::StringRef blob) {
  static const std::string kGood =
      llvm::cantFail(
          llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(kSampleBlob)))
          ->getBuffer()
          .str();
  auto agrees = [&](size_t start, size_t end) {
    return blob.slice(start, end) == llvm::StringRef(kGood).slice(start, end);
  };
  return blob.size() >= kGood.size() && agrees(0, kBlobChecksumAt) &&
         agrees(kBlobVersionAt, kBlobDigestsEnd) &&
         llvm::support::endian::read32le(blob.data() + kBlobChecksumAt) ==
             computeBlobChecksum(blob);
}

static void runSample(rnnc_context context) {
  constexpr size_t kUnits = 32;
  float noisy = 0, clean = 0, h[kUnits] = {}, c[kUnits] = {};
  float *const in[] = {&noisy, h, c}, *const out[] = {&clean, h, c};
  std::vector<char> workspace(sample_workspace_size(in));
  context.workspace = workspace.data();
  context.workspace_size = workspace.size();
  expectPromise(sample_run(in, out, &context) == RNNC_OK,
                "a blob that loads can be used");
}

static int loadSampleBlob(llvm::ArrayRef<char> blob) {
  rnnc_context context{};
  const int status = sample_load_weights(blob.data(), blob.size(), &context);
  expectPromise((status == RNNC_OK) == isSampleBlob({blob.data(), blob.size()}),
                "a blob loads exactly if it is whole and the sample's");
  expectPromise(context.weights == (status == RNNC_OK ? blob.data() : nullptr),
                "only a blob that loads changes the context");
  if (status == RNNC_OK)
    runSample(context);
  return status;
}

llvm::Error fuzzBlob(llvm::StringRef bytes) {
  std::vector<char> blob(bytes.begin(), bytes.end());
  const int status = loadSampleBlob(blob);
  // Next to no mutation would get past the checksum by itself.
  if (blob.size() >= kBlobHeaderEnd) {
    llvm::support::endian::write32le(&blob[kBlobChecksumAt],
                                     computeBlobChecksum(bytes));
    loadSampleBlob(blob);
  }
  return status == RNNC_OK ? llvm::Error::success()
                           : llvm::createStringError(rnnc_status_text(status));
}

} // namespace rnnc
