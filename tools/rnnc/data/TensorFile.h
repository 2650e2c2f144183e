// A file of tensors, in any of the formats that rnnc reads.

#ifndef RNNC_TOOLS_RNNC_DATA_TENSORFILE_H
#define RNNC_TOOLS_RNNC_DATA_TENSORFILE_H

#include "tools/rnnc/Errors.h"
#include "tools/rnnc/data/Series.h"
#include "tools/rnnc/data/Wav.h"

#include "llvm/Support/MemoryBuffer.h"

#include <variant>

namespace rnnc {

/// Every error names the file.
class TensorFile {
public:
  /// The extension tells the format. With any but .npy, .npz, .pb, .csv and
  /// .wav, the first bytes do.
  static Expected<TensorFile> open(StringRef path);

  /// Whether it is an .npz, which may hold any number of tensors.
  bool isArchive() const { return std::holds_alternative<Archive>(contents); }
  bool isTable() const { return std::holds_alternative<CsvTable>(contents); }
  /// Null unless it is a WAV file.
  const Wav *getWav() const { return std::get_if<Wav>(&contents); }

  /// The name of each tensor. Only .npz and .pb files give any.
  ArrayRef<std::string> getNames() const { return names; }

  /// The tensor at `index`, in its own type. A table is fitted to `port`, as by
  /// `readSeries`, and standard error is told how. A WAV file gives
  /// `Wav::samples`.
  Expected<HostTensor> read(size_t index, const Port &port,
                            ArrayRef<std::string> columns,
                            bool allowsCalls) const;

  std::string path;

private:
  struct Archive {};

  Error parse(StringRef extension, StringRef bytes);

  std::unique_ptr<llvm::MemoryBuffer> buffer;
  std::variant<HostTensor, Archive, CsvTable, Wav> contents;
  std::vector<std::string> names{""};
};

/// NumPy makes float64 and int64 unless told otherwise, so floats are rounded
/// to the port's type. An integer must keep its value, and a float stay finite.
Expected<HostTensor> convertForInput(HostTensor tensor, const Port &port);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_DATA_TENSORFILE_H
