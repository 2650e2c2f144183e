#include "passes/Passes.h"
#include "passes/Rewriting.h"
#include "passes/Slicing.h"

#include "ir/dialect/Constant.h"
#include "ir/dialect/Quantized.h"

namespace rnnc {

#define GEN_PASS_DEF_SINKINPUTPRODUCT
#include "passes/Passes.h.inc"

static bool isConstant(Value array) {
  return ConstantView::match(array).has_value();
}

/// The matrix product with constant weights that `value` is, or is the sum of
/// with constants.
static ContractOp matchProduct(Value value) {
  if (auto map = value.getDefiningOp<MapOp>(); map && isAddition(map)) {
    const unsigned other = isConstant(map.getOperand(0));
    return isConstant(map.getOperand(1 - other)) &&
                   map.getOperand(other).hasOneUse()
               ? matchProduct(map.getOperand(other))
               : ContractOp();
  }
  auto product = value.getDefiningOp<ContractOp>();
  return product && product.getDepth().size() == 1 &&
                 (isConstant(product.getRhs()) ||
                  isQuantizedConstant(product.getRhs()))
             ? product
             : ContractOp();
}

/// Whether only the scan's slices read `value`, no element of it twice, and
/// with the same weights at every step.
static bool paysToSink(ScanOp scan, Value value) {
  ContractOp product = matchProduct(value);
  if (!product || product->getBlock() != scan->getBlock())
    return false;
  Extent read;
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(value.getUses()));
  while (!uses.empty()) {
    OpOperand *use = uses.pop_back_val();
    if (auto view = dyn_cast<ViewOp>(use->getOwner())) {
      llvm::append_range(uses, llvm::make_pointer_range(view->getUses()));
      continue;
    }
    const unsigned number = use->getOperandNumber();
    if (use->getOwner() != scan || number < scan.getNumCarries() ||
        number >= scan.getBody()->getNumArguments() ||
        !feedsEpilogues(scan.getBody()->getArgument(number)) ||
        !getAccess(product.getRhs())
             .then(getAccess(use->get()).withTrailingAxes(1))
             .isBroadcast(0))
      return false;
    read += typeOf(use->get()).getNumElements();
  }
  return provablyAtMost(read, typeOf(value).getNumElements());
}

/// Computes one step's slice of a view of a product, in the scan's body.
static Value computeSlice(ArrayBuilder &b, ScanOp scan, Value value,
                          const Access &access, ArrayRef<Extent> shape) {
  if (isConstant(value))
    return readSlice(b, scan, value, access, shape);
  Operation *op = value.getDefiningOp();
  auto read = [&](Value operand, const Access &own, ArrayRef<Extent> whole) {
    return (isa<MapOp>(op) ? computeSlice : readSlice)(b, scan, operand, own,
                                                       whole);
  };
  const SmallVector<Value> operands = viewOperands(op, access, shape, read);
  b.setLoc(op->getLoc());
  return rebuild(b, op, operands);
}

///   g = contract(x, W) + b; scan(g) { ... g_t ... }
///       =>   scan(x) { ... contract(x_t, W) + b ... }
static void sinkProducts(ScanOp scan) {
  // All are judged first, because sinking one gate changes the uses of others.
  SmallVector<unsigned> numbers;
  for (auto [number, array] : llvm::enumerate(scan.getSliced()))
    if (paysToSink(scan, getViewedValue(array)))
      numbers.push_back(number);

  replaceSlices(scan, numbers, computeSlice);
}

namespace {
struct SinkInputProduct : impl::SinkInputProductBase<SinkInputProduct> {
protected:
  void runOnOperation() override {
    // Views must be composed, and dead readers gone.
    cleanUp(getOperation());
    getOperation().walk([&](ScanOp scan) {
      // Products are not hoisted in a scan that stops by itself.
      if (!scan.getGuarded())
        sinkProducts(scan);
    });
    cleanUp(getOperation());
  }
};
} // namespace

} // namespace rnnc
