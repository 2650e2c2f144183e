// The function `@model` while it is being built, whatever the source format.

#ifndef RNNC_FRONTEND_MODELDRAFT_H
#define RNNC_FRONTEND_MODELDRAFT_H

#include "ir/dialect/ArrayBuilder.h"
#include "ir/dialect/Interface.h"

#include "llvm/ADT/MapVector.h"

namespace rnnc {

struct ModelDraft {
  explicit ModelDraft(MLIRContext &context)
      : builder(UnknownLoc::get(&context), &context) {}

  /// Keeps a warning, once, for when the import has succeeded.
  void warn(Location loc, const Twine &message);

  /// The flags that would make arrays and extents constant. May be empty.
  std::string getFixingFlags(ValueRange arrays, Shape extents = {}) const;

  ArrayBuilder builder;
  func::FuncOp model;
  Interface interface;
  /// For the symbol of each `rnn.bind`, the name of the input that it reads.
  llvm::StringMap<std::string> boundSymbols;
  llvm::MapVector<StringAttr, Location> warnings;
};

} // namespace rnnc

#endif // RNNC_FRONTEND_MODELDRAFT_H
