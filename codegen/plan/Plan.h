// A model with its memory decided: kernels over buffers, in loops and branches.
//
// Positions are extents throughout. A loop's counter is one more symbol, so a
// slice of a scan, a row of a gather and the two halves of a carry are all just
// offsets. Symbols that steps define begin with '%'. They may be 0, so nothing
// may be proved about their order.

#ifndef RNNC_CODEGEN_PLAN_PLAN_H
#define RNNC_CODEGEN_PLAN_PLAN_H

#include "codegen/target/Target.h"
#include "ir/dialect/Interface.h"

#include <deque>
#include <variant>

namespace rnnc {

/// The alignment of the workspace's buffers and of constants: a cache line.
constexpr int64_t kBufferAlignment = 64;

/// Whether a step defines the symbol, as opposed to the call.
inline bool isStepSymbol(StringRef name) { return name.starts_with("%"); }
/// Whether the extent mentions no such symbol.
bool isKnownOnEntry(const Extent &extent);

struct Buffer {
  enum class Kind : uint8_t {
    Input,
    Output,
    State,
    Workspace,
    Constant,
    /// Has no memory: each element is its own offset.
    Iota,
    Seed,
    /// The field of the context that points to the thread pool.
    Pool,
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
  /// Whether a constant holds trained weights, and whether another training may
  /// replace it.
  bool isTrained = false, isExternal = false;
  /// Whether it is a constant that a blob may lack, and then is all zeros.
  bool isOptional = false;

  unsigned getElementBytes() const {
    return element.getIntOrFloatBitWidth() / 8;
  }
  Extent getBytes() const { return product(shape) * getElementBytes(); }
};

/// An array in a buffer. Its shape is that of the step that uses it.
struct Ref {
  Buffer *buffer = nullptr;
  Layout layout;

  explicit operator bool() const { return buffer; }
  Ref view(const Access &access) const { return {buffer, layout.view(access)}; }
  /// The rest of the axes, at one position along the first.
  Ref at(const Extent &position) const;
  /// The same array, starting further along an axis.
  Ref advance(unsigned axis, const Extent &count) const;
  /// The same array under a new first axis with the given stride.
  Ref withLeadingAxis(const Extent &stride) const;

  friend bool operator==(const Ref &a, const Ref &b) {
    return a.buffer == b.buffer && a.layout == b.layout;
  }
};

/// A stage, or a plain copy. For each position in `shape` it computes the sums,
/// then the maps in order, and stores the outputs.
struct Kernel {
  /// `lhs * rhs`, or `lhs` alone, for each position in `depth`. The factors
  /// have the kernel's axes and then those.
  struct Term {
    Shape depth;
    Ref lhs, rhs;
    bool hoisted = false;
    /// These three have the kernel's axes alone. With scales, each element of a
    /// factor is a few small integers, and their sum is multiplied by both.
    Ref lhsScale = {}, rhsScale = {};
    /// Where the step before has left half of this term; see `Lookahead.h`.
    Ref early = {};
  };
  struct Sum {
    unsigned value;
    Combiner combiner;
    Ref init;
    SmallVector<Term, 2> terms;
  };
  struct Map {
    unsigned value;
    MapOp op;
    SmallVector<unsigned> operands;
  };
  struct Transfer {
    unsigned value;
    Ref ref;
  };

  Shape shape;
  /// Inputs, sums and maps each define one of this many values.
  unsigned numValues = 0;
  std::vector<Transfer> inputs = {};
  std::vector<Sum> sums = {};
  std::vector<Map> maps = {};
  std::vector<Transfer> outputs = {};
  /// In a scan, 0 and 1 on alternate steps, and how many steps came before.
  Extent parity = 0, stepsDone = 0;
  /// Whether subnormal numbers must not be flushed; see
  /// `ir/dialect/Subnormals.h`.
  bool keepsSubnormals = false;
  /// Whether floats are held as integers, which can fail; see `FixedPoint.h`.
  bool inFixedPoint = false;

  static Kernel copy(ArrayRef<Extent> shape, const Ref &from, const Ref &to);
  void forEachRef(function_ref<void(Ref &)> visit);
};

struct Step;
using Steps = std::vector<Step>;

/// Steps that share symbols, and so one function.
struct Group {
  Steps body;
};

/// Runs the body for `counter` = 0, `stride`, 2 * `stride`... below `count`.
struct Loop {
  Extent counter, count, stride = 1;
  Steps body = {};
  /// Whether the steps inside, over all iterations, may run in any order.
  bool isIndependent = false;
};

/// Runs the body for `counter` = 0, 1... below `count`, while the boolean at
/// `guard` holds. Afterwards `counter` is the number of times that it ran.
struct While {
  Extent counter, count;
  Ref guard;
  Steps body = {};
};

/// Defines `symbol` as `value`, or as `limit` if that is smaller.
struct Let {
  Extent symbol, value;
  std::optional<Extent> limit = {};
};

/// Defines `symbol` as the integer at `source`, for the body. Unless it lies in
/// `low..high`, the call fails with `status` instead. Where it is negative,
/// `wrap` is added.
struct Read {
  Extent symbol;
  Ref source;
  Extent low, high, wrap;
  int status;
  Steps body = {};
};

/// Stores an extent as data.
struct Write {
  Extent value;
  Ref target;
};

/// Branches on the boolean at `condition`.
struct Branch {
  Ref condition;
  Steps then = {}, otherwise = {};
};

/// Runs the body if `lhs <= rhs`. Otherwise the call fails with `status`,
/// unless that is 0.
struct Compare {
  Extent lhs, rhs;
  int status = 0;
  Steps body = {};
};

/// Writes the positions that sort one row of keys.
struct Sort {
  Extent count;
  Ref keys, order;
  bool descending, keepsSubnormals;
};

/// Rounds one row of floats to integers of at most `limit`, pads it with zeros
/// to whole elements of `target`, and stores what one unit is worth.
struct Quantize {
  int64_t count, limit;
  Ref source, target, scale;
  /// If given, a byte for each float: how often it is halved first.
  Ref shifts = {};
};

/// Runs the body on up to `width` threads, each of which walks through all of
/// it. It holds only loops, `Let`s and phases, so that every thread takes the
/// same way however late it comes. Unless `size` reaches `leastSize`, the work
/// is too little to share, and the caller does it all.
struct Team {
  Ref pool;
  unsigned width;
  Extent size;
  int64_t leastSize;
  Steps body = {};
};

/// In a team, runs each step of the body once, on any thread and in any order,
/// and waits for them all. Each is a group.
struct Phase {
  Steps body;
};

struct Step : std::variant<Kernel, Group, Loop, While, Let, Read, Write, Branch,
                           Compare, Sort, Quantize, Team, Phase> {
  using variant::variant;

  /// The node that the step computes, where it is one of a block's own.
  LocationAttr origin = {};

  template <typename Kind> Kind *getIf() { return std::get_if<Kind>(this); }
  template <typename Visitor> void visit(Visitor &&visitor) {
    std::visit(std::forward<Visitor>(visitor), static_cast<variant &>(*this));
  }
  /// Visits the lists of steps directly inside this one.
  void forEachBody(function_ref<void(Steps &)> visit);
  /// Visits the arrays of this step, but not of those inside it.
  void forEachRef(function_ref<void(Ref &)> visit);
  /// Visits this step and all that it contains, in order.
  void walk(function_ref<void(Step &)> visit);
  /// The kernel that it is, or in a phase, the parts that are one kernel each.
  SmallVector<Kernel *> getSlices();
  /// Whether its bodies run at most once and define no symbols, so that their
  /// steps stand on their own, as at the top level.
  bool isTransparent() { return getIf<Branch>() || getIf<Compare>(); }
};

struct Plan {
  /// What happens if the caller lets an input overlap an output.
  struct Hazard {
    Buffer *input;
    /// How many of `outputsByFirstWrite` begin while the input is still needed.
    size_t outputs;
    /// Where the input is copied to first. Without it the call is refused.
    Buffer *staging;
  };

  Interface interface;
  std::deque<Buffer> buffers;
  /// The contents of constants that are not the model's own.
  std::deque<std::vector<char>> storage;
  SmallVector<Buffer *> inputs, outputs;
  /// Each field of the state, and the buffer that receives its next value.
  SmallVector<Buffer *> oldStates, newStates;
  Steps steps;
  /// Runs after the steps, unless one of them failed.
  Steps commit;
  /// Runs in place of both for a stream's chunk of no frames. It writes the
  /// outputs that have no time axis, and leaves the state alone.
  Steps emptyChunk;
  /// Stores the initial state.
  Steps reset;
  /// One for each input that is read.
  SmallVector<Hazard, 0> hazards;
  SmallVector<Buffer *> outputsByFirstWrite;

  /// The workspace is these slots in turn, each as large as its buffers need.
  /// The first holds all buffers of fixed size.
  SmallVector<SmallVector<Buffer *>, 0> slots;
  bool usesSeed = false;

  /// The model's `rnn.require` and `rnn.bind`, which the entry points handle.
  struct Binding {
    std::string symbol;
    Ref source;
  };
  SmallVector<RequireOp> requirements;
  SmallVector<Binding, 0> bindings;

  Buffer *addBuffer(Buffer buffer) {
    buffer.number = buffers.size();
    return &buffers.emplace_back(std::move(buffer));
  }
  /// A dense array in the workspace.
  Ref allocate(Type element, ArrayRef<Extent> shape);
  Extent newSymbol() { return Extent::symbol("%" + std::to_string(symbols++)); }
  Extent getWorkspaceBytes() const;

private:
  unsigned symbols = 0;
};

/// Plans a model whose layers have been expanded and whose arithmetic is all in
/// stages. Its steps may be rewritten until the buffers are allocated.
/// `emptyChunk` takes the same arguments, and gives some of the same outputs.
LogicalResult planModel(func::FuncOp model, const Target &target, Plan &plan,
                        func::FuncOp emptyChunk = {});

/// Finds how long each buffer lives, guards the interface against overlaps, and
/// lays out the workspace.
void allocateBuffers(Plan &plan);

} // namespace rnnc

#endif // RNNC_CODEGEN_PLAN_PLAN_H
