#include "ir/dialect/Subnormals.h"
#include "passes/Passes.h"
#include "passes/Rewriting.h"

#include "llvm/ADT/MapVector.h"

namespace rnnc {

#define GEN_PASS_DEF_FUSETRANSFORMS
#include "passes/Passes.h.inc"

/// The two arrays that a map multiplies, if it does no more.
static std::optional<std::array<Value, 2>> matchFactors(Operation *op) {
  auto map = dyn_cast_or_null<MapOp>(op);
  auto product =
      map ? map.getYielded().getDefiningOp<arith::MulFOp>() : nullptr;
  if (!product || keepsSubnormals(map) ||
      !llvm::all_of(product->getOperands(), llvm::IsaPred<BlockArgument>))
    return std::nullopt;
  auto getArray = [&](Value scalar) {
    return map.getOperand(cast<BlockArgument>(scalar).getArgNumber());
  };
  return std::array{getArray(product.getLhs()), getArray(product.getRhs())};
}

static Value matchSquare(Operation *op) {
  const auto factors = matchFactors(op);
  return factors && (*factors)[0] == (*factors)[1] ? (*factors)[0] : Value();
}

/// Goes to the array under any views, and composes their access with `access`.
static Value lookThroughViews(Value array, Access &access) {
  while (auto view = array.getDefiningOp<ViewOp>()) {
    access = view.getAccess().then(access);
    array = view.getSource();
  }
  return array;
}

///   dft(x * w)   =>   dft(x) window w
static LogicalResult fuseWindowBefore(DftOp op, PatternRewriter &rewriter) {
  Access access = Access::identity(rankOf(op));
  const Value product = lookThroughViews(op.getSource(), access);
  const auto factors = matchFactors(product.getDefiningOp());
  if (op.getInverse() || !op.isReal() || op.getWindow() || !factors ||
      !product.hasOneUse() || !op.getSource().hasOneUse())
    return rewriter.notifyMatchFailure(op, "no product feeds only this");
  ArrayBuilder b(op.getLoc(), rewriter);
  const ArrayRef<Extent> shape = shapeOf(op.getSource());
  const Value signal = b.view((*factors)[0], access, shape);
  const Value window = b.view((*factors)[1], access, shape);
  rewriter.replaceOp(op, b.dft(signal, false, true, window, op.getPower()));
  return success();
}

///   (dft inverse x) * w   =>   dft inverse x window w
static LogicalResult fuseWindowAfter(MapOp map, PatternRewriter &rewriter) {
  const auto factors = matchFactors(map);
  for (size_t side = 0; factors && side < 2; ++side) {
    Access access = Access::identity(rankOf(map));
    auto op = lookThroughViews((*factors)[side], access).getDefiningOp<DftOp>();
    if (!op || !op.getInverse() || !op.isReal() || op.getWindow() ||
        !op->hasOneUse() || !(*factors)[side].hasOneUse() ||
        op->getBlock() != map->getBlock())
      continue;
    const std::optional<Access> back = access.invert(shapeOf(map), shapeOf(op));
    if (!back)
      continue;
    ArrayBuilder b(op.getLoc(), rewriter);
    const Value window = b.view((*factors)[1 - side], *back, shapeOf(op));
    const Value signal = b.dft(op.getSource(), true, true, window);
    rewriter.replaceOp(map, b.view(signal, access, shapeOf(map)));
    return success();
  }
  return rewriter.notifyMatchFailure(map, "it weighs no real inverse");
}

/// If the array holds squares of the transform's result, how it reads that.
static std::optional<Access> matchSquaresOf(DftOp op, Value array) {
  Access access = Access::identity(rankOf(array));
  const Value root =
      matchSquare(lookThroughViews(array, access).getDefiningOp());
  if (root && lookThroughViews(root, access) == op.getResult())
    return access;
  return std::nullopt;
}

/// If `sum` adds the squares of the two parts of each bin, how it reads the
/// real parts.
static std::optional<Access> matchPowerOf(DftOp op, Operation *sum) {
  std::optional<Access> real, imaginary;
  if (auto map = dyn_cast<MapOp>(sum); map && isAddition(map)) {
    real = matchSquaresOf(op, map.getOperand(0));
    imaginary = matchSquaresOf(op, map.getOperand(1));
  } else if (auto reduce = dyn_cast<ReduceOp>(sum);
             reduce && reduce.getCombiner() == Combiner::Add &&
             reduce.getDepth().size() == 1 && reduce.getDepth()[0] == 2) {
    if (!(real = matchSquaresOf(op, reduce.getSource())))
      return std::nullopt;
    const Shape step = real->steps.pop_back_val();
    imaginary = real;
    for (auto [start, more] : llvm::zip(imaginary->start, step))
      start += more;
  }
  if (!real || !imaginary || keepsSubnormals(sum))
    return std::nullopt;
  if (imaginary->start.back() == 0)
    std::swap(real, imaginary);
  imaginary->start.back() -= 1;
  return real == imaginary && real->start.back() == 0 ? real : std::nullopt;
}

///   re(dft x)^2 + im(dft x)^2   =>   dft power x
static LogicalResult fusePower(DftOp op, PatternRewriter &rewriter) {
  if (op.getInverse() || op.getPower() || op->use_empty())
    return rewriter.notifyMatchFailure(op, "it gives no bins");
  llvm::MapVector<Operation *, Access> sums;
  llvm::SetVector<Operation *> readers(op->user_begin(), op->user_end());
  for (size_t next = 0; next < readers.size(); ++next) {
    Operation *reader = readers[next];
    if (isa<ViewOp>(reader) || matchSquare(reader))
      readers.insert_range(reader->getUsers());
    else if (std::optional<Access> access = matchPowerOf(op, reader))
      sums.insert({reader, *access});
    else
      return rewriter.notifyMatchFailure(op, "the phase is needed too");
  }
  if (sums.empty())
    return rewriter.notifyMatchFailure(op, "nothing reads the bins");
  ArrayBuilder b(op.getLoc(), rewriter);
  const Value power =
      b.dft(op.getSource(), false, op.isReal(), op.getWindow(), true);
  for (auto &[sum, access] : sums)
    rewriter.replaceOp(sum, b.view(power, access, shapeOf(sum->getResult(0))));
  return success();
}

namespace {
struct FuseTransforms : impl::FuseTransformsBase<FuseTransforms> {
protected:
  void runOnOperation() override {
    if (getOperation()
            .walk([](DftOp) { return WalkResult::interrupt(); })
            .wasInterrupted())
      rewrite(getOperation(), fuseWindowBefore, fuseWindowAfter, fusePower);
  }
};
} // namespace

} // namespace rnnc
