#include "frontend/onnx/Tidy.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

namespace rnnc {

void removeLeftovers(func::FuncOp model) {
  eraseDeadOperations(model);
  DenseSet<std::tuple<Block *, Attribute, Attribute, unsigned>> seen;
  model.walk([&](RequireOp op) {
    if (!seen.insert({op->getBlock(), op.getLhsAttr(), op.getRhsAttr(),
                      op.getAtMost()})
             .second)
      op.erase();
  });
}

/// Arrays that hold a layer's output, each with its time axis.
using TimedArrays = llvm::SetVector<std::pair<Value, unsigned>>;

/// Follows the time axis of a layer's output through one step of data movement.
static void findLastFrameReads(Importer &importer, Value array, unsigned axis,
                               TimedArrays &arrays) {
  const Extent steps = shapeOf(array)[axis];
  for (Operation *user : array.getUsers()) {
    auto follow = [&](unsigned next) {
      arrays.insert({user->getResult(0), next});
    };
    if (auto view = dyn_cast<ViewOp>(user)) {
      const Access access = view.getAccess();
      const auto *along = llvm::find_if(
          access.steps, [&](const Shape &step) { return step[axis] != 0; });
      const unsigned next = along - access.steps.begin();
      if (along == access.steps.end() && access.start[axis] == steps - 1)
        importer.warn(
            view.getLoc(),
            "reads the last frame of a padded batch, which is zero for every "
            "sequence shorter than the batch's length; the layer's final state "
            "holds each sequence's own last frame");
      else if (along != access.steps.end() && shapeOf(view)[next] == steps)
        follow(next);
    } else if (auto concat = dyn_cast<ConcatOp>(user)) {
      if (concat.getAxis() != axis)
        follow(axis);
    } else if (auto gather = dyn_cast<GatherOp>(user)) {
      const unsigned indexed = gather.getIndices().size();
      if (gather.getTable() == array && axis >= indexed)
        follow(axis - indexed + rankOf(gather.getIndices()[0]));
    } else if (auto reshape = dyn_cast<ReshapeOp>(user)) {
      if (shapeOf(reshape).take_front(axis + 1) ==
          shapeOf(array).take_front(axis + 1))
        follow(axis);
    }
  }
}

void warnAboutPaddedFrames(Importer &importer) {
  importer.model.walk([&](Operation *op) {
    llvm::TypeSwitch<Operation *>(op).Case<LstmOp, GruOp, SimpleOp>(
        [&](auto layer) {
          TimedArrays arrays;
          if (layer.getLengths() && shapeOf(layer.getY())[0] != 1)
            arrays.insert({layer.getY(), 0});
          for (size_t next = 0; next < arrays.size(); ++next)
            findLastFrameReads(importer, arrays[next].first,
                               arrays[next].second, arrays);
        });
  });
}

} // namespace rnnc
