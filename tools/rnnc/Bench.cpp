// rnnc bench

#include "codegen/package/Text.h"
#include "tools/rnnc/CallFlags.h"
#include "tools/rnnc/Chunks.h"
#include "tools/rnnc/LayerTimes.h"
#include "tools/rnnc/RandomInputs.h"

namespace json = llvm::json;

namespace rnnc {

constexpr StringLiteral kBenchHelp = R"(
Usage: rnnc bench MODEL [FLAG...]

Times calls of the code that 'rnnc compile' makes with the same flags, with
warm caches, and shows each layer's time beside the limit that arithmetic or
memory sets. Inputs are random unless --input gives them.
For a microcontroller, counts the instructions of one call in QEMU instead, and
for a Cortex-M0+ or M4 estimates its cycles.

Examples:
  rnnc bench tagger.onnx --dim batch=1 --dim time=100
      Code for those extents alone.
  rnnc bench tagger.onnx --at batch=1 --at time=100
      Code for any extents, called with those.
  rnnc bench vad.onnx --state h0=hn --step-batch --streams 1000
      One call of vad_step_batch, and each stream's share of it.
)";

namespace {
/// What was measured: words before and after the extents, and JSON.
struct BenchReport {
  std::string figure, detail;
  json::Object fields;
  std::optional<LayerTimes> layers = {};
  /// Whole lines, which follow the first.
  std::string more = {};
};
} // namespace

static BenchReport reportCount(const CallCount &count, StringRef emulator) {
  BenchReport report{
      llvm::formatv("{0:N} instructions", count.instructions),
      llvm::formatv("counted in {0}; these are not cycles", emulator),
      json::Object{{"instructions", count.instructions},
                   {"note", "instructions are counted, but are not cycles"}}};
  if (count.cycles) {
    constexpr StringLiteral kBasis =
        "an estimate from Arm's timings, with no wait states";
    report.more = llvm::formatv("{0:N} cycles ({1})\n", *count.cycles, kBasis);
    report.fields["cycles"] = *count.cycles;
    report.fields["cycles_note"] = kBasis;
  } else if (count.instructions > kMostTracedInstructions) {
    report.more =
        "(the call is too long to trace, so it has no estimate of cycles)\n";
  }
  if (count.uncountedCalls) {
    report.more = llvm::formatv("{0:N} calls of the compiler's routines, whose "
                                "instructions are not counted\n",
                                count.uncountedCalls);
    report.fields["uncounted_calls"] = count.uncountedCalls;
  }
  return report;
}

static Expected<BenchReport> bench(const Executable &executable,
                                   const Tensors &arguments, double seconds,
                                   unsigned streams) {
  Expected<CallCost> cost = CallCost::measure(executable, arguments, seconds,
                                              "timing calls", streams);
  if (!cost)
    return cost.takeError();
  if (cost->count)
    return reportCount(*cost->count, executable.getRunner().getEmulator());
  const Timing &timing = cost->timing;
  return BenchReport{formatTime(timing.median),
                     llvm::formatv("best {0}; {1} calls {2}",
                                   formatTime(timing.best), timing.calls,
                                   describePlace(executable)),
                     json::Object{{"nanoseconds", timing.median},
                                  {"best_nanoseconds", timing.best},
                                  {"calls", timing.calls}}};
}

/// Says what one of a batch's streams costs.
static void shareAmongStreams(BenchReport &report, unsigned streams) {
  const auto nanoseconds = report.fields.getNumber("nanoseconds");
  report.more += llvm::formatv(
      "{0} for each of its {1} streams\n",
      nanoseconds
          ? formatTime(*nanoseconds / streams)
          : llvm::formatv("{0:N} instructions",
                          *report.fields.getInteger("instructions") / streams)
                .str(),
      streams);
  report.fields["streams"] = streams;
}

/// Says how a call compares with the time that its samples take to play.
static void compareWithRealTime(BenchReport &report, int64_t samples,
                                int64_t rate) {
  const double seconds =
      static_cast<double>(samples) / static_cast<double>(rate);
  if (const auto nanoseconds = report.fields.getNumber("nanoseconds")) {
    const double speed = seconds * 1e9 / *nanoseconds;
    report.fields["times_real_time"] = speed;
    report.detail += llvm::formatv("; {0:F1} times real time", speed);
  }
}

static void print(const Executable &executable, ArrayRef<int64_t> extents,
                  BenchReport report, bool asJson) {
  const CompiledModel &model = executable.getModel();
  const Runner &runner = executable.getRunner();
  ArrayRef<Dim> dims = model.interface.dims;
  const std::optional<int64_t> stack = runner.getStackUsed();
  if (!asJson) {
    llvm::outs() << llvm::formatv(
        "{0} a call{1} ({2})\n{3}", report.figure,
        dims.empty() ? "" : " at " + formatExtents(dims, extents),
        report.detail, report.more);
    if (stack)
      llvm::outs() << llvm::formatv("{0} bytes of stack, of at most {1}\n",
                                    *stack, model.stackBytes);
    if (report.layers)
      report.layers->print(llvm::outs());
    return;
  }
  json::Object at, &fields = report.fields;
  if (report.layers)
    report.layers->addTo(fields);
  for (auto [dim, extent] : llvm::zip_equal(dims, extents))
    at[toJsonText(dim.name).getAsString()->str()] = extent;
  fields["dims"] = std::move(at);
  fields["target"] = model.target.name;
  fields["threads"] = runner.getContext().threads ? model.threads : 1;
  fields["cpu"] = model.target.cpu;
  if (!runner.getEmulator().empty())
    fields["emulator"] = runner.getEmulator();
  if (stack)
    fields["stack"] =
        json::Object{{"used", *stack}, {"bound", model.stackBytes}};
  llvm::outs() << llvm::formatv("{0:2}\n", json::Value(std::move(fields)));
}

Error benchCommand(CommandLine &line) {
  Loader loader(line);
  loader.addRunFlags();
  CallFlags call(line);
  cl::opt<bool> noLayers(line.flag(
      "no-layers", "Time whole calls only, which saves a second compile"));
  cl::opt<unsigned> streams(
      line.flag("streams N",
                "With --step-batch, the streams in a call; by default 64"),
      cl::init(64));
  cl::opt<bool> asJson(line.flag("json", "Print the result as JSON"));
  if (Error error = loader.parse(kBenchHelp))
    return error;
  if (Error error = call.check())
    return error;
  const bool isBatch = loader.compileOptions.stepBatch;
  if (streams.getNumOccurrences() && !isBatch)
    return usageError("--streams needs --step-batch");
  if (streams < 1 || streams > 100'000)
    return usageError("--streams needs a number from 1 to 100000");
  if (isBatch && loader.compileOptions.target.gpu)
    return usageError("bench cannot time --step-batch on a GPU",
                      "time NAME_step_batch in your program, whose tensors "
                      "stay on the device");
  if (Error error = call.import(loader))
    return error;

  Expected<SomeTensors> given = call.makeArguments(loader);
  if (!given)
    return given.takeError();
  std::optional<Executable> profiled;
  if (const Target &target = loader.compileOptions.target;
      !noLayers && !isBatch && !target.gpu && target.runsOnHost())
    if (Error error = loader.loadProfiled().moveInto(profiled))
      return error;
  Expected<Executable> executable = loader.compileAndLoad();
  if (!executable)
    return executable.takeError();
  Tensors arguments = completeArguments(std::move(*given), *executable);
  const Interface &interface = executable->getModel().interface;
  keepFirstTurn(interface, arguments);
  Expected<int64_t> period =
      advanceToBusiestCall(*executable, loader.rhythm, arguments);
  if (!period)
    return call.refuse(loader.path, period.takeError());

  Expected<BenchReport> report = bench(*executable, arguments, call.seconds,
                                       isBatch ? streams.getValue() : 0);
  if (!report)
    return call.refuse(loader.path, report.takeError());
  if (*period > 1) {
    report->more +=
        "(" + describeUnevenCalls(*period, report->fields.get("instructions")) +
        ")\n";
    report->fields["period"] = *period;
  }
  if (isBatch)
    shareAmongStreams(*report, streams);
  if (profiled && !profiled->getModel().layers.empty()) {
    if (Error error =
            LayerTimes::measure(*profiled, arguments, call.seconds / 4)
                .moveInto(report->layers))
      return refusal(loader.path, std::move(error));
    // Reading the clock takes time too, so the plain call's is the better
    // total.
    if (executable->getModel().threads == 1)
      report->layers->total = *report->fields.getNumber("nanoseconds");
  }
  if (const std::optional<Sound> &sound = call.data.sound)
    compareWithRealTime(*report,
                        loader.streamRequest.inputs.empty()
                            ? sound->steps.staticOr(sound->length)
                            : countFrames(interface, arguments),
                        sound->format.rate);
  print(*executable, cantFail(findExtents(interface, arguments)),
        std::move(*report), asJson);
  return Error::success();
}

} // namespace rnnc
