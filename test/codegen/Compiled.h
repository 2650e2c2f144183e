// Compiles a model written as IR, for tests that run it or look at its plan.

#ifndef RNNC_TEST_CODEGEN_COMPILED_H
#define RNNC_TEST_CODEGEN_COMPILED_H

#include "tools/rnnc/Executable.h"

#include "mlir/Parser/Parser.h"

namespace rnnc {

inline OwningOpRef<ModuleOp> parseModel(MLIRContext &context, StringRef text) {
  context.loadDialect<RnnDialect>();
  return parseSourceString<ModuleOp>(text, &context);
}

inline Target getTarget(StringRef name) {
  return llvm::cantFail(Target::parse(name));
}

/// Runs a model on the arguments, and gives its results.
inline Tensors compileAndRun(ModuleOp module, StringRef target,
                             const Tensors &arguments) {
  FailureOr<CompiledModel> model =
      compile(module, {"net", getTarget(target), std::nullopt});
  if (failed(model))
    llvm::report_fatal_error("the model does not compile");
  const Executable executable =
      llvm::cantFail(Executable::load(std::move(*model)));
  return llvm::cantFail(Call(executable, arguments, 0).invoke());
}

} // namespace rnnc

#endif // RNNC_TEST_CODEGEN_COMPILED_H
