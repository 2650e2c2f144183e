// The values that the evaluator and the folder pass between operations.

#ifndef RNNC_IR_EVAL_HOSTARRAY_H
#define RNNC_IR_EVAL_HOSTARRAY_H

#include "ir/eval/Element.h"
#include "ir/eval/HostTensor.h"

namespace rnnc {

/// A strided view of elements. Operands of contractions are broadcasts many
/// times larger than their storage, and weights are read where they lie.
struct HostArray {
  DType dtype = DType::Float64;
  const char *data = nullptr;
  SmallVector<int64_t> shape, strides;
  int64_t offset = 0;
  /// Null where the elements belong to a constant or to the caller.
  std::shared_ptr<const HostTensor> owner;

  static HostArray own(HostTensor tensor);
  static HostArray borrow(DType dtype, const char *data,
                          ArrayRef<int64_t> shape);
  static HostArray borrow(const HostTensor &tensor);
  static HostArray borrow(ElementsAttr constant);
  static HostArray iota(int64_t count, int64_t first = 0);
  /// Reads a constant or a short iota, through views. A symbolic axis, along
  /// which the elements can only repeat, is given extent 1.
  static std::optional<HostArray> matchConstant(Value value);

  int64_t getNumElements() const { return llvm::product_of(shape); }
  Element load(int64_t at) const { return loadElement(dtype, data, at); }
  /// The elements of an array of floats, in row-major order.
  SmallVector<double> getReals() const;
  /// The offset of each element from the first, in row-major order.
  std::vector<int64_t> getOffsets() const;

  /// Fails if the access is symbolic or reads outside this array.
  std::optional<HostArray> view(const Access &access,
                                ArrayRef<int64_t> viewShape) const;
  /// One position along the first axis.
  HostArray operator[](int64_t position) const;
  /// These keep or drop the first `rank` axes. Axes that go are read at 0.
  HostArray takeAxes(size_t rank) const;
  HostArray dropAxes(size_t rank) const;

  /// Writes the elements in row-major order, from the target's element `first`.
  void copyTo(HostTensor &target, int64_t first) const;
  HostTensor copy(DType as) const;
};

/// Walks the elements of an array in row-major order.
class Cursor {
public:
  explicit Cursor(HostArray array)
      : array(std::move(array)), index(this->array.shape.size()) {}

  int64_t nextOffset() {
    const int64_t current = array.offset;
    for (size_t axis = index.size(); axis-- > 0;) {
      array.offset += array.strides[axis];
      if (++index[axis] < array.shape[axis])
        break;
      array.offset -= array.strides[axis] * index[axis];
      index[axis] = 0;
    }
    return current;
  }
  Element next() { return array.load(nextOffset()); }

private:
  HostArray array;
  SmallVector<int64_t> index;
};

} // namespace rnnc

#endif // RNNC_IR_EVAL_HOSTARRAY_H
