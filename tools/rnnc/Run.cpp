// rnnc run

#include "tools/rnnc/Chunks.h"
#include "tools/rnnc/Loader.h"
#include "tools/rnnc/data/GivenInputs.h"
#include "tools/rnnc/data/Npy.h"
#include "tools/rnnc/data/UserData.h"

namespace rnnc {

constexpr StringLiteral kRunHelp = R"(
Usage: rnnc run MODEL --input IN=FILE... -o DIR [FLAG...]

Compiles the model as 'rnnc compile' would, calls it, and writes each output to
DIR/C_NAME.npy. A state that is not given starts as NAME_reset leaves it.
After a WAV file, an output with a sample for each of that file's is also written
to DIR/C_NAME.wav, with the same rate, format and length. A model of one channel
takes each channel of the file by itself.

An input may hold a whole set of examples, along one more axis in front or in
place of a fixed batch. The outputs then hold the set too, and an input that fits
as it is serves every example. For a model with state, one more axis in front is
a series of calls that hand the state on, unless you add --independent.

Examples:
  rnnc run tagger.onnx --input tokens=tokens.npy --input h0=h0.pb -o results
  rnnc run tagger.onnx --input all.npz -o results
      Each array goes to the input of its name; all.npz:x_val picks one.
  rnnc run activity.onnx --target cortex-m4 --input x_val.npy -o results
      [N, 128, 9] for a model of [1, 128, 9] makes N calls on an emulated board.
  rnnc run motion.onnx --state h=hn --input log.csv --columns ax,ay,az -o results
      Rows are steps. A model of one step is called for each.
  rnnc run denoise.onnx --stream x=1 --input noisy.wav -o results
)";

namespace {
struct SoundOutput {
  std::string cName;
  Wav wav;
  /// Known once the file is written.
  int64_t clipped = 0;
};
} // namespace

static void reportSound(const SoundOutput &sound, StringRef folder) {
  const auto &[format, samples] = sound.wav;
  const std::string stem = toPrintable(folder.rtrim('/')) + "/" + sound.cName;
  llvm::errs() << llvm::formatv(
      "Wrote {0}.wav: {1} x {2} samples of {3} at {4} Hz\n", stem,
      samples.shape[1], samples.shape[0], format.describeSamples(),
      format.rate);
  if (sound.clipped)
    warn(stem + ".wav",
         llvm::formatv("{0} of {1} samples are clipped; {2}.npy has their "
                       "true values",
                       sound.clipped, samples.getNumElements(), sound.cName));
}

/// Adds the outputs that are sound to `sounds`, as further channels.
static void addSounds(const Sound &input, const Interface &interface,
                      const Tensors &results,
                      std::vector<SoundOutput> &sounds) {
  for (const Port &port : interface.outputs) {
    std::optional<Wav> wav = gatherSound(input, port, interface, results);
    if (!wav)
      continue;
    const auto known = llvm::find_if(sounds, [&](const SoundOutput &sound) {
      return sound.cName == port.cName;
    });
    if (known == sounds.end())
      sounds.push_back({port.cName, std::move(*wav)});
    else
      appendChannels(known->wav, *wav);
  }
}

/// State that rnnc found has no name that a user would know, so it gets one
/// line.
static void reportArrays(ArrayRef<Port> ports, const Tensors &results,
                         StringRef folder) {
  const std::string stem = toPrintable(folder.rtrim('/')) + "/";
  const auto found = llvm::filter_to_vector<0>(
      ports, [](const Port &port) { return port.name.empty(); });
  for (const Port &port : ports)
    if (!port.name.empty())
      llvm::errs() << llvm::formatv(
          "Wrote {0}{1}.npy: {2} {3}\n", stem, port.cName,
          getName(results[port.index].dtype),
          formatShape(toShape(results[port.index].shape)));
  if (!found.empty())
    llvm::errs() << "Wrote the state at the end to " << stem << found[0].cName
                 << ".npy"
                 << (found.size() > 1
                         ? " and " + std::to_string(found.size() - 1) + " more"
                         : "")
                 << "; --input " << found[0].cName
                 << "=FILE starts from such a file\n";
}

static Expected<Tensors> runSequence(const Executable &executable,
                                     SomeTensors given, uint64_t seed,
                                     bool isSound) {
  Tensors arguments = completeArguments(std::move(given), executable);
  const int64_t turns = countTurns(executable.getModel().interface, arguments);
  Expected<Tensors> results = [&] {
    Progress progress("calls", turns > 1 ? turns : 0);
    return callInTurns(executable, std::move(arguments), seed, Feed::AtOnce,
                       &progress);
  }();
  if (results && turns > 1)
    llvm::errs() << "Made " << turns
                 << " calls, each from the state that the one before left"
                 << (isSound ? "\n"
                             : "; for separate examples, add --independent\n");
  return results;
}

static Expected<Tensors> runExamples(const Executable &executable,
                                     const UserData &data,
                                     const SomeTensors &given, uint64_t seed,
                                     std::vector<SoundOutput> &sounds) {
  const Examples &examples = *data.examples;
  const Interface &interface = executable.getModel().interface;
  const SmallVector<Port, 0> ports = getResultPorts(interface);
  llvm::errs() << "Running " << toPrintable(examples.describe()) << '\n';
  std::vector<Tensors> parts(ports.size());
  Progress progress(examples.areChannels()                         ? "channels"
                    : examples.countParts() == examples.getCount() ? "examples"
                                                                   : "batches",
                    examples.countParts());
  for (const int64_t part : llvm::seq(examples.countParts())) {
    Expected<Tensors> results = callInTurns(
        executable,
        completeArguments(examples.takeArguments(given, part), executable),
        seed + Examples::getSeedOffset(part));
    if (!results)
      return makeError("{0}: {1}", examples.namePart(part),
                       toString(results.takeError()));
    if (examples.areChannels())
      addSounds(*data.sound, interface, *results, sounds);
    for (auto [list, result] : llvm::zip_equal(parts, *results))
      list.push_back(std::move(result));
    progress.advance();
  }
  Tensors joined(ports.size());
  for (const Port &port : ports)
    if (Error error = examples.join(std::move(parts[port.index]), port)
                          .moveInto(joined[port.index]))
      return error;
  return joined;
}

Error runCommand(CommandLine &line) {
  Loader loader(line);
  loader.addRunFlags();
  cl::list<std::string> inputs(line.flag("input IN=FILE", kInputHelp));
  UserData data(line);
  cl::opt<std::string> folder(
      line.flag("o DIR", "The folder to write the outputs to"));
  cl::opt<uint64_t> seed(
      line.flag("seed N", "The seed of the model's random operators"));
  if (Error error = loader.parse(kRunHelp))
    return error;
  if (loader.compileOptions.stepBatch)
    return usageError(
        "'run' calls one stream, and has no use for --step-batch");
  if (folder.empty())
    return usageError("no folder is given for the outputs", "add -o DIR");
  if (inputs.empty())
    if (Error error = data.checkFlagsWithout("--input"))
      return error;
  loader.importOptions.givenInputs = findGivenInputs(inputs);
  if (Error error = loader.import())
    return error;

  const Interface interface = Interface::read(loader.getFunction());
  Expected<SomeTensors> given =
      data.readAllInputs(inputs, loader.getFunction());
  if (!given)
    return given.takeError();
  Expected<Executable> executable = loader.compileAndLoad();
  if (!executable)
    return executable.takeError();
  Tensors results;
  std::vector<SoundOutput> sounds;
  if (Error error =
          (data.examples ? runExamples(*executable, data, *given, seed, sounds)
                         : runSequence(*executable, std::move(*given), seed,
                                       data.sound.has_value()))
              .moveInto(results))
    return refusal(loader.path, std::move(error));

  std::vector<OutputFile> files;
  const SmallVector<Port, 0> ports = getKeptPorts(interface);
  for (const Port &port : ports)
    files.push_back(
        {port.cName + ".npy", [tensor = &results[port.index]](raw_ostream &os) {
           writeNpy(*tensor, os);
           return Error::success();
         }});
  if (data.sound && !data.examples)
    addSounds(*data.sound, interface, results, sounds);
  for (SoundOutput &sound : sounds)
    files.push_back({sound.cName + ".wav", [&sound](raw_ostream &os) {
                       return writeWav(sound.wav, os).moveInto(sound.clipped);
                     }});
  if (Error error = loader.writeOutputs(folder, files, data.paths))
    return error;
  reportArrays(ports, results, folder);
  for (const SoundOutput &sound : sounds)
    reportSound(sound, folder);
  return Error::success();
}

} // namespace rnnc
