#include "tools/rnnc/VerifySets.h"

#include "tools/rnnc/Chunks.h"
#include "tools/rnnc/InputUnits.h"
#include "tools/rnnc/RandomInputs.h"
#include "tools/rnnc/data/GivenInputs.h"

namespace rnnc {

/// Sizes around vector widths and tiles, so that remainders are exercised.
static SmallVector<int64_t> getWantedExtents(size_t dims, unsigned trial) {
  constexpr int64_t kSizes[] = {5, 3, 1, 17, 2, 9, 4, 1, 7};
  SmallVector<int64_t> extents;
  for (size_t dim = 0; dim < dims; ++dim)
    extents.push_back(
        kSizes[(trial * 2 + trial / 2 + dim) % std::size(kSizes)]);
  return extents;
}

/// The extents of a trial. The sequence of a stream is a whole number of fixed
/// chunks, and in most trials outlasts the latency.
static SmallVector<int64_t>
chooseExtents(const Loader &loader, RandomInputs &random, unsigned trial) {
  const Interface reference = Interface::read(loader.getReference());
  const Interface stream = Interface::read(loader.getFunction());
  SmallVector<int64_t> wanted = getWantedExtents(reference.dims.size(), trial);
  if (!loader.takesChunks())
    return random.chooseExtents(wanted);
  const StreamRequest &request = loader.streamRequest;
  const int64_t chunk = request.isFixed ? request.maxSteps : 1;
  const int64_t latency = stream.lag ? stream.lag->latency : 0;
  SmallVector<size_t> timeDims;
  for (auto [index, dim] : llvm::enumerate(reference.dims))
    for (auto [whole, part] : llvm::zip(reference.inputs, stream.inputs))
      if (part.timeAxis &&
          whole.shape[*part.timeAxis].trySymbol() == dim.getSymbol() &&
          !llvm::is_contained(timeDims, index))
        timeDims.push_back(index);
  for (const size_t index : timeDims)
    wanted[index] = llvm::alignTo(
        wanted[index] * chunk + latency * ((trial + 2) % 4), chunk);

  // The model may ask for a longer one.
  SmallVector<int64_t> extents = random.chooseExtents(wanted);
  for (const size_t index : timeDims)
    if (extents[index] % chunk != 0)
      extents[index] = llvm::alignTo(extents[index], chunk);
  return extents;
}

/// Repeats each set with features of the sizes that the weights suggest.
static void addSetsInUnits(func::FuncOp model, uint64_t seed,
                           std::vector<DataSet> &sets) {
  const InputUnits units(model);
  if (units.areOrdinary())
    return;
  for (const size_t index : llvm::seq(sets.size())) {
    Tensors arguments;
    for (const std::optional<HostTensor> &argument : sets[index].arguments)
      arguments.push_back(*argument);
    units.applyTo(arguments);
    if (auto results =
            llvm::expectedToOptional(evaluate(model, arguments, seed)))
      sets.push_back({sets[index].name + ", in the units of the weights",
                      toSome(std::move(arguments)),
                      toSome(std::move(*results))});
  }
}

Expected<std::vector<DataSet>> makeRandomSets(Loader &loader, unsigned trials,
                                              uint64_t seed) {
  if (Error error = loader.import())
    return error;
  const func::FuncOp model = loader.getReference();
  const Interface interface = Interface::read(model);
  RandomInputs random(model, seed);
  std::vector<DataSet> sets;
  std::string reason;
  for (unsigned trial = 0; trial < trials; ++trial) {
    const SmallVector<int64_t> extents = chooseExtents(loader, random, trial);
    // Arithmetic on an index can take it out of range; plainer ones may do.
    for (const std::optional<int64_t> integers :
         {std::optional<int64_t>(), std::optional<int64_t>(1),
          std::optional<int64_t>(0)}) {
      Expected<Tensors> arguments = random.generate(extents, integers);
      if (!arguments)
        return refusal(loader.path, arguments.takeError());
      Expected<Tensors> results = evaluate(model, *arguments, seed);
      if (!results) {
        reason = toString(results.takeError());
        continue;
      }
      std::string name = "random set " + std::to_string(sets.size());
      if (!extents.empty())
        name += " (" + formatExtents(interface.dims, extents) + ")";
      sets.push_back(
          {name, toSome(std::move(*arguments)), toSome(std::move(*results))});
      break;
    }
  }
  if (sets.empty())
    return refusal(loader.path, "the model accepts no random input: " + reason,
                   "give recorded inputs with --data, or fix some with --shape "
                   "or --const");
  if (loader.compileOptions.weights != WeightType::F32)
    addSetsInUnits(model, seed, sets);
  return sets;
}

bool goInChunks(const Loader &loader, ArrayRef<DataSet> sets) {
  const Interface stream = Interface::read(loader.getFunction());
  return loader.takesChunks() || llvm::any_of(sets, [&](const DataSet &set) {
           return llvm::any_of(stream.inputs, [&](const Port &port) {
             return exceedsChunk(stream, port, *set.arguments[port.index]);
           });
         });
}

/// Whether a model of whole sequences takes the length of each streamed input.
static bool takesLengths(const Interface &whole, const Interface &stream,
                         const Tensors &arguments) {
  return llvm::all_of(llvm::zip(whole.inputs, stream.inputs), [&](auto ports) {
    const auto &[port, streamed] = ports;
    const ArrayRef<int64_t> shape = arguments[port.index].shape;
    const std::optional<unsigned> axis = streamed.timeAxis;
    return !axis || shape.size() != port.shape.size() ||
           port.shape[*axis].staticOr(shape[*axis]) == shape[*axis];
  });
}

/// The same inputs, with the evaluator's answers. Where a stream has no model
/// of whole sequences for their length, the stream itself is evaluated.
static Expected<DataSet> evaluateSet(const Loader &loader, DataSet set,
                                     uint64_t seed, bool inChunks) {
  const func::FuncOp model = loader.getReference(),
                     stream = loader.getFunction();
  const Interface interface = Interface::read(model),
                  streamed = Interface::read(stream);
  seed += set.seedOffset;
  Tensors arguments = completeArguments(std::move(set.arguments), interface);
  set.arguments = toSome(arguments);
  const bool evaluatesStream =
      inChunks &&
      (!loader.takesChunks() || !takesLengths(interface, streamed, arguments));
  Expected<Tensors> results =
      evaluatesStream
          ? makeChunks(streamed, completeArguments(set.arguments, streamed),
                       [&](const Tensors &chunk, bool isLast) {
                         return evaluate(stream, chunk, seed, isLast);
                       })
          : makeTurns(interface, std::move(arguments),
                      [&](const Tensors &turn) {
                        return evaluate(model, turn, seed);
                      });
  if (!results)
    return refusal(set.name, results.takeError());
  set.name += " (evaluated)";
  set.isEvaluated = true;
  set.soundStep.reset();
  set.isCutShort = false;
  set.results = toSome(std::move(*results));
  // How a stream lays out the state that rnnc found may depend on the chunks.
  if (evaluatesStream) {
    for (const State &state : streamed.states)
      if (state.output.name.empty())
        set.results[state.output.index].reset();
    set.results.resize(getResultPorts(interface).size());
  }
  return set;
}

Expected<std::vector<DataSet>> readRecordedSets(Loader &loader, UserData &files,
                                                ArrayRef<std::string> flags,
                                                bool evaluates, uint64_t seed) {
  Expected<ModelDescription> model = loader.describe();
  if (!model)
    return model.takeError();
  auto order = findRecordedInputs(*model, flags, loader.importOptions);
  if (Error error = order ? loader.import() : order.takeError())
    return error;
  auto recorded = files.readSets(flags, loader.getReference(),
                                 loader.getFunction(), *order);
  if (!recorded)
    return recorded;

  const bool inChunks = goInChunks(loader, *recorded);
  std::vector<DataSet> sets, evaluated;
  Progress progress("evaluating",
                    evaluates ? static_cast<int64_t>(recorded->size()) : 0);
  for (auto [index, set] : llvm::enumerate(*recorded)) {
    if (llvm::any_of(set.results, [](auto &t) { return t.has_value(); }))
      sets.push_back(set);
    else if (!evaluates)
      return refusal(set.name, "no file holds an output",
                     "add output_0.npy..., or --evaluate to compare with the "
                     "evaluator");
    if (evaluates)
      if (Error error = evaluateSet(loader, set, seed, inChunks)
                            .moveInto(evaluated.emplace_back()))
        return error;
    // The parts of a set of examples stay together.
    if (index + 1 == recorded->size() ||
        (*recorded)[index + 1].name != set.name)
      llvm::move(std::exchange(evaluated, {}), std::back_inserter(sets));
    progress.advance();
  }
  return sets;
}

std::function<Expected<SomeTensors>()>
makeStreamSource(const Loader &loader, ArrayRef<DataSet> recorded,
                 uint64_t seed) {
  if (!recorded.empty())
    return [recorded, call = size_t{0}]() mutable -> Expected<SomeTensors> {
      return recorded[call++ % recorded.size()].arguments;
    };
  RandomInputs random(loader.getReference(), seed);
  const SmallVector<int64_t> extents = chooseExtents(loader, random, 0);
  return [random, extents]() mutable -> Expected<SomeTensors> {
    Expected<Tensors> arguments = random.generate(extents);
    if (!arguments)
      return arguments.takeError();
    return toSome(std::move(*arguments));
  };
}

} // namespace rnnc
