// The memory of a plan, and the arrays that lie in it.

#ifndef RNNC_CODEGEN_PLAN_BUFFER_H
#define RNNC_CODEGEN_PLAN_BUFFER_H

#include "ir/dialect/Interface.h"

namespace rnnc {

/// The alignment of the workspace's buffers and of constants: a cache line.
constexpr int64_t kBufferAlignment = 64;

/// Whether a step defines the symbol, as opposed to the call. Such a symbol may
/// be 0, so nothing may be proved about its order.
inline bool isStepSymbol(StringRef name) { return name.starts_with("%"); }
/// Whether the extent mentions no such symbol.
bool isKnownOnEntry(const Extent &extent);

/// The user's name for a node, as in `LSTM 'encoder'`; empty if it has none.
std::string getNodeName(LocationAttr origin);

struct Derivation;

struct Buffer {
  enum class Kind : uint8_t {
    Input,
    Output,
    State,
    Workspace,
    Constant,
    /// Has no memory: each element is its own offset.
    Iota,
    /// Fields of the context: its seed, its pointer to the thread pool, and the
    /// totals of a profile.
    Seed,
    Pool,
    Clocks,
    /// The word in the host's memory through which a GPU reports a failure.
    Report,
    /// Belongs to the one function that uses it. It is in registers if all its
    /// offsets there are fixed, and otherwise on the stack.
    Local,
  };
  Kind kind;
  Type element;
  /// The factors of the number of elements.
  Shape shape = {};
  /// Which input, output or state it is.
  unsigned index = 0;
  /// The contents of a constant.
  ArrayRef<char> data = {};

  /// Its position in the plan, which orders buffers that nothing else does.
  size_t number = 0;
  /// The first and last step that touch it, or -1.
  int64_t first = -1, last = -1;
  /// Where it lies in the workspace: a slot, and a byte offset within that.
  unsigned slot = 0;
  int64_t offset = 0;
  /// The node that a constant or a workspace buffer belongs to.
  LocationAttr origin = {};
  /// Whether a constant holds trained weights.
  bool isTrained = false;
  /// An external constant is one of the model's, which has an origin as in
  /// `ir/dialect/External.h`, or else was made of others.
  uint64_t externalOrigin = 0;
  std::vector<Derivation> madeOf = {};
  /// Whether it is a constant that a blob may lack, and then is all zeros.
  bool isOptional = false;

  /// For a scan's carry, the symbol that says which half the step reads.
  Extent parity = 0;

  bool isLocal() const { return kind == Kind::Local; }
  /// Whether another training may replace it.
  bool isExternal() const { return externalOrigin || !madeOf.empty(); }
  /// As `--emit plan` calls it.
  std::string getName() const;
  unsigned getElementBytes() const {
    return element.getIntOrFloatBitWidth() / 8;
  }
  Extent getBytes() const { return product(shape) * getElementBytes(); }
};

/// An array in a buffer. Its shape is that of the step that uses it. A loop's
/// counter is a symbol like any other, so a slice of a scan, a row of a gather
/// and one half of a carry are all just offsets.
struct Ref {
  Buffer *buffer = nullptr;
  Layout layout;

  explicit operator bool() const { return buffer; }
  Ref view(const Access &access) const { return {buffer, layout.view(access)}; }
  /// The rest of the axes, at one position along the first.
  Ref at(const Extent &position) const;
  /// The same, for a position along each of its first axes.
  Ref locate(ArrayRef<Extent> position) const;
  /// The same array, starting further along an axis.
  Ref advance(unsigned axis, const Extent &count) const;
  /// The same array under a new first axis with the given stride.
  Ref withLeadingAxis(const Extent &stride) const;
  /// The same part of a carry in its other half, which the next step reads.
  Ref inOtherHalf() const;

  friend bool operator==(const Ref &a, const Ref &b) {
    return a.buffer == b.buffer && a.layout == b.layout;
  }
};

/// How packing or rounding made a part of one constant from another: at each
/// position in `shape`, the weight in `source` went to `stored`.
struct Derivation {
  /// Bytes are as `DotShape` asks for them. A summary, such as a row's scale,
  /// depends on the weights but does not hold them.
  enum class Form : uint8_t {
    Copy,
    Half,
    Byte,
    SwappedByte,
    PairedByte,
    Summary
  };
  Form form;
  SmallVector<int64_t> shape;
  Ref source;
  Layout stored;
  /// For bytes: the weight is about `byte * scale / 2^shift`.
  Ref scales = {}, shifts = {};
};

/// Visits each position in `shape` with its offset in each of the fixed
/// layouts.
void forEachPosition(ArrayRef<int64_t> shape, ArrayRef<Layout> layouts,
                     function_ref<void(ArrayRef<int64_t>)> visit);

} // namespace rnnc

#endif // RNNC_CODEGEN_PLAN_BUFFER_H
