#include "ir/dialect/External.h"

#include "ir/dialect/Constant.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/Support/xxhash.h"

namespace rnnc {

/// The origin is part of the resource's name, so that it survives as text. MLIR
/// keeps names apart with a further suffix.
constexpr StringLiteral kExternalPrefix = "external_";

ElementsAttr getExternalConstant(ShapedType type, uint64_t origin,
                                 AsmResourceBlob bytes) {
  return DenseResourceElementsAttr::get(
      type, kExternalPrefix.str() + llvm::utohexstr(origin), std::move(bytes));
}

uint64_t getExternalOrigin(ElementsAttr constant) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(constant);
  StringRef name = resource ? resource.getRawHandle().getKey() : "";
  uint64_t origin = 0;
  if (!name.consume_front(kExternalPrefix) || name.consumeInteger(16, origin))
    return 0;
  return origin;
}

bool isExternal(Value array) {
  const std::optional<ConstantView> view = ConstantView::match(array);
  return view && getExternalOrigin(view->storage);
}

uint64_t deriveExternalOrigin(Operation *op) {
  std::string recipe;
  llvm::raw_string_ostream os(recipe);
  for (OpOperand &operand : op->getOpOperands())
    if (const auto view = ConstantView::match(operand.get()))
      if (const uint64_t origin = getExternalOrigin(view->storage))
        os << operand.getOperandNumber() << ':' << origin << '+'
           << view->layout.offset.str() << formatShape(view->layout.strides);
  if (recipe.empty())
    return 0;
  op->walk([&](Operation *inner) { os << inner->getName(); });
  return llvm::xxh3_64bits(recipe) | 1;
}

} // namespace rnnc
