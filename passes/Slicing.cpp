#include "passes/Slicing.h"

#include "passes/Rewriting.h"

namespace rnnc {

static bool areSameView(Value lhs, Value rhs) {
  auto left = lhs.getDefiningOp<ViewOp>(), right = rhs.getDefiningOp<ViewOp>();
  return lhs == rhs || (left && right && left.getType() == right.getType() &&
                        left.getSource() == right.getSource() &&
                        left.getIndicesAttr() == right.getIndicesAttr());
}

Value readSlice(ArrayBuilder &b, ScanOp scan, Value source,
                const Access &access, ArrayRef<Extent> shape) {
  Access total = access;
  while (auto view = source.getDefiningOp<ViewOp>()) {
    total = view.getAccess().then(total);
    source = view.getSource();
  }
  const Shape perStep = total.steps.front();
  const bool isInvariant = total.isBroadcast(0);
  total.steps.erase(total.steps.begin());
  if (isInvariant)
    return b.view(source, total, shape);

  // Broadcasts stay in the body, where the products that they feed see them.
  ViewedPart part(total, shape);
  part.access.steps.insert(part.access.steps.begin(), perStep);
  part.shape.insert(part.shape.begin(), scan.getSteps());
  const Value array =
      ArrayBuilder(b.getLoc(), scan).view(source, part.access, part.shape);
  const size_t number =
      llvm::find_if(scan.getSliced(),
                    [&](Value other) { return areSameView(array, other); }) -
      scan.getSliced().begin();
  if (number == scan.getSliced().size()) {
    scan.getSlicedMutable().append(array);
    scan.getBody()->addArgument(getSliceType(array.getType()), b.getLoc());
  }
  return b.view(scan.getSlices()[number], part.broadcast, shape);
}

void replaceSlices(ScanOp scan, ArrayRef<unsigned> numbers,
                   function_ref<decltype(readSlice)> compute) {
  ArrayBuilder b(scan.getLoc(), &scan.getBody()->front());
  for (const unsigned number : numbers) {
    const Value array = scan.getSliced()[number];
    Value slice = scan.getSlices()[number];
    slice.replaceAllUsesWith(compute(b, scan, getViewedValue(array),
                                     getAccess(array), shapeOf(slice)));
  }
  for (const unsigned number : llvm::reverse(numbers)) {
    scan.getBody()->eraseArgument(scan.getNumCarries() + number);
    scan.getSlicedMutable().erase(number);
  }
}

Access getAccess(Value array) {
  auto view = array.getDefiningOp<ViewOp>();
  return view ? view.getAccess() : Access::identity(rankOf(array));
}

bool feedsEpilogues(Value value) {
  return llvm::all_of(value.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<ViewOp>(user))
      return feedsEpilogues(user->getResult(0));
    return isa<MapOp>(user) ||
           (isa<ContractOp>(user) && use.getOperandNumber() == 2);
  });
}

} // namespace rnnc
