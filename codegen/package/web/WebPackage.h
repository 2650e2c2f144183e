// The files that make a model for wasm32 usable from JavaScript.

#ifndef RNNC_CODEGEN_PACKAGE_WEB_WEBPACKAGE_H
#define RNNC_CODEGEN_PACKAGE_WEB_WEBPACKAGE_H

#include "codegen/Compile.h"
#include "codegen/package/files/OutputFolder.h"

namespace rnnc {

/// `NAME.wasm`, the ES module `NAME.mjs` and its declarations `NAME.d.mts`. The
/// model must outlive them.
std::vector<OutputFile> listWebFiles(const CompiledModel &model);

} // namespace rnnc

#endif // RNNC_CODEGEN_PACKAGE_WEB_WEBPACKAGE_H
