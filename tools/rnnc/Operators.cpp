// rnnc operators

#include "frontend/Import.h"
#include "tools/rnnc/CommandLine.h"

namespace rnnc {

constexpr StringLiteral kOperatorsHelp = R"(
Usage: rnnc operators

Lists the ONNX operators that rnnc imports, each with its family.
'rnnc inspect MODEL' names those of one model that are missing.
)";

Error operatorsCommand(CommandLine &line) {
  if (Error error = line.parse(kOperatorsHelp))
    return error;
  for (const SupportedOperator &row : getSupportedOperators())
    llvm::outs() << llvm::formatv("{0,-34} {1}\n", row.name, row.family);
  return Error::success();
}

} // namespace rnnc
