// Calls a compiled model through its C interface, wherever it runs.

#ifndef RNNC_TOOLS_RNNC_EXECUTABLE_H
#define RNNC_TOOLS_RNNC_EXECUTABLE_H

#include "ir/eval/Evaluator.h"
#include "tools/rnnc/run/Runner.h"

namespace rnnc {

/// A tensor for each argument or each result of a model's function, state
/// included, by `Port::index`.
using Tensors = std::vector<HostTensor>;

/// The value of each of the interface's dims. An error says which argument does
/// not have the shape that the model takes.
Expected<SmallVector<int64_t>> findExtents(const Interface &interface,
                                           const Tensors &arguments);

/// A model, and the runner that it is loaded into.
class Executable {
public:
  /// Some runner must accept the model's target; see `findRunner`.
  static Expected<Executable>
  load(CompiledModel model, double timeoutSeconds = kDefaultTimeoutSeconds);

  const CompiledModel &getModel() const { return *model; }
  Runner &getRunner() const { return *runner; }

  /// What `NAME_reset` makes each state, in the order of the interface.
  const Tensors &getInitialState() const { return initialState; }

private:
  std::unique_ptr<CompiledModel> model;
  std::unique_ptr<Runner> runner;
  Tensors initialState;
};

/// The buffers of one call, in the runner's memory. The executable must outlive
/// it. After a failure, as when the arguments do not fit, it does nothing more,
/// and each method that can give an error gives that one.
class Call {
public:
  Call(const Executable &executable, const Tensors &arguments, uint64_t seed);
  /// A call of `NAME_step_batch`, for at least one stream. The arguments of all
  /// streams have the same shapes.
  Call(const Executable &executable, ArrayRef<Tensors> streams, uint64_t seed);
  Call(const Call &) = delete;
  ~Call();

  /// Calls the model, and fetches its results. The last chunk of a sequence
  /// goes to `NAME_flush`, if the model has that.
  Expected<Tensors> invoke(bool isLast = false);
  /// The same for a batch, with the results of each stream.
  Expected<std::vector<Tensors>> invokeBatch();
  /// Calls the model `times` times and no more. Fails if the last call does.
  Error repeat(uint64_t times);
  std::optional<double> getSeconds() const { return runner.getSeconds(); }
  /// Makes one call, if the runner can count its instructions.
  Expected<std::optional<CallCount>> countInstructions();
  /// The ticks of each of `CompiledModel::layers` since this was last asked.
  std::vector<uint64_t> takeClocks();

private:
  friend class Executable;

  explicit Call(const Executable &executable)
      : model(executable.getModel()), runner(executable.getRunner()) {}

  /// Takes the step unless one has failed, and gives whether all is well.
  bool attempt(function_ref<Error()> step);
  Error getFailure() const;
  Address allocate(uint64_t bytes, char fill = 0);
  void read(Address from, MutableArrayRef<char> bytes);
  Address place(ArrayRef<char> bytes);
  /// Places a struct whose fields are all as wide as the target's pointers.
  Address placeWords(ArrayRef<uint64_t> words);
  Address placeOutputs(Address inputs);
  Address placeContext(Address inputs, uint64_t seed);
  void placeOperands(ArrayRef<const Tensors *> streams, uint64_t seed);
  Tensors fetchResults(size_t stream);
  /// Reads each field of the `NAME_state` at `state`.
  Tensors fetchState(Address state);

  const CompiledModel &model;
  Runner &runner;
  std::string failure;
  SmallVector<Address> blocks;
  Address clocks = 0;
  Runner::Entry entry = Runner::Entry::Run;
  size_t streamCount = 1;
  /// What that entry takes.
  SmallVector<Address> operands;
  /// The `NAME_state` of each stream.
  SmallVector<Address> states;
  /// Where each output is, and its shape for one stream.
  SmallVector<std::pair<Address, SmallVector<int64_t>>, 0> outputs;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_EXECUTABLE_H
