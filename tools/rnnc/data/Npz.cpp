#include "tools/rnnc/data/Npz.h"

#include "ir/Spelling.h"
#include "tools/rnnc/data/Npy.h"

#include "llvm/ADT/ScopeExit.h"

#include <archive.h>
#include <archive_entry.h>
#include <clocale>

namespace rnnc {

/// Calls `visit` with each array's name, until it gives anything but
/// ARCHIVE_OK.
static llvm::Error visitArrays(StringRef contents,
                               function_ref<int(archive *, StringRef)> visit) {
  // libarchive converts names to the thread's locale.
  static auto *const kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  archive *zip = archive_read_new();
  const llvm::scope_exit release([&, before = uselocale(kUtf8)] {
    archive_read_free(zip);
    uselocale(before);
  });
  archive_read_support_format_zip_seekable(zip);
  int status = archive_read_open_memory(zip, contents.data(), contents.size());
  for (archive_entry *entry = nullptr; status == ARCHIVE_OK;)
    if ((status = archive_read_next_header(zip, &entry)) == ARCHIVE_OK)
      if (StringRef name = archive_entry_pathname(entry);
          name.consume_back(".npy"))
        status = visit(zip, name);
  if (status == ARCHIVE_EOF)
    return llvm::Error::success();
  return makeError(
      "the archive is cut off or damaged ({0}); copy or save it again",
      StringRef(archive_error_string(zip)).trim());
}

llvm::Expected<std::vector<std::string>> listNpzArrays(StringRef contents) {
  std::vector<std::string> names;
  if (llvm::Error error = visitArrays(contents, [&](archive *, StringRef name) {
        names.push_back(name.str());
        return ARCHIVE_OK;
      }))
    return error;
  if (names.empty())
    return makeError("the archive holds no arrays");
  return names;
}

llvm::Expected<HostTensor> readNpzArray(StringRef contents, StringRef wanted) {
  // The bytes grow with the data, since the archive may claim any size.
  std::string bytes;
  auto read = [&](archive *zip, StringRef name) {
    const void *block = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    int status = ARCHIVE_OK;
    while (name == wanted && (status = archive_read_data_block(
                                  zip, &block, &size, &offset)) == ARCHIVE_OK)
      bytes += StringRef(static_cast<const char *>(block), size);
    return status;
  };
  if (llvm::Error error = visitArrays(contents, read))
    return error;
  return parseNpy(bytes);
}

} // namespace rnnc
