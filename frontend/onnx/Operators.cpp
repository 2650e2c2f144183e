#include "frontend/onnx/Operators.h"

#include "frontend/Import.h"

namespace rnnc {

/// In the order in which the documentation lists them.
static SmallVector<OperatorFamily> getFamilies() {
  return {
      getRecurrentOperators(),    getProductOperators(),
      getArithmeticOperators(),   getMathOperators(),
      getActivationOperators(),   getLogicOperators(),
      getValueOperators(),        getShapeOperators(),
      getSliceOperators(),        getConvolutionOperators(),
      getPoolingOperators(),      getNormalizationOperators(),
      getReductionOperators(),    getPaddingOperators(),
      getIndexingOperators(),     getResizeOperators(),
      getEinsumOperators(),       getSignalOperators(),
      getQuantizationOperators(), getControlOperators(),
      getSequenceOperators(),     getRandomOperators(),
  };
}

const Operator *findOperator(StringRef name) {
  static const llvm::StringMap<const Operator *> kByName = [] {
    llvm::StringMap<const Operator *> byName;
    for (const OperatorFamily &family : getFamilies())
      for (const Operator &row : family.operators)
        byName[row.name] = &row;
    return byName;
  }();
  return kByName.lookup(name);
}

std::vector<SupportedOperator> getSupportedOperators() {
  std::vector<SupportedOperator> list;
  for (const OperatorFamily &family : getFamilies())
    for (const Operator &row : family.operators)
      list.push_back({row.name.str(), family.name.str()});
  return list;
}

} // namespace rnnc
