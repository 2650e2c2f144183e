#include "tools/rnnc/ModelFlags.h"

#include "codegen/llvm/Dispatch.h"
#include "codegen/package/Package.h"
#include "runtime/rnnc_runtime.h"
#include "tools/rnnc/ModelName.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

namespace rnnc {

ModelFlags::ModelFlags(CommandLine &line)
    : paths(cl::Positional, cl::sub(line)),
      shapes(line.flag("shape IN=SHAPE",
                       "Set an input's shape, as in x=1,time,10 or x=1x5x10.\n"
                       "A number fixes an axis, and a name frees it")),
      dims(line.flag(
          "dim NAME=N",
          "Fix a named axis, or with NAME=..MAX bound it.\n"
          "NAME=0..MAX lets it be empty. Free axes are chosen at run time")),
      constants(line.flag("const IN=V[,V...]",
                          "Make an input a constant, as in sr=16000")),
      renames(line.flag("rename OLD=NEW", "Choose a tensor's name in C")),
      states(line.flag("state IN=OUT",
                       "Feed output OUT back as input IN, through NAME_state")),
      streams(
          line.flag("stream IN=AXIS",
                    "Take a whole-sequence model in chunks along AXIS,\n"
                    "which becomes the axis 'steps'; rnnc finds the state")),
      weights(
          line.flag("weights TYPE",
                    "Store the weights as f32, f16 or int8. 'rnnc verify'\n"
                    "shows what that costs in accuracy. A further\n"
                    "--weights LAYER=f32 or LAYER=f16 keeps a layer wider")),
      target(line.flag("target T",
                       "The machine to compile for; see 'rnnc targets'.\n"
                       "The default, native, may not run on older processors"),
             cl::init("native")),
      dispatch(
          line.flag("dispatch LEVEL,...",
                    "Also hold code for these levels of x86-64, such as\n"
                    "x86-64-v3,x86-64-v4, and choose at run time. --target\n"
                    "is then the lowest level, by default x86-64")),
      threads(line.flag("threads N", "Plan for up to N threads; by default 1"),
              cl::init(1)),
      unroll(line.flag("unroll N",
                       "Unroll scans of up to N steps; 0 unrolls none.\n"
                       "By default a cost model chooses")),
      fixedDelay(
          line.flag("fixed-delay",
                    "With --stream: each call gives as many frames as its\n"
                    "steps are worth, late by NAME_LATENCY steps")),
      stepBatch(
          line.flag("step-batch",
                    "Also define NAME_step_batch, which advances many streams\n"
                    "as one batch")),
      noFuse(line.flag("no-fuse", "Give each operation a kernel of its own")),
      externalWeights(
          line.flag("external-weights",
                    "Leave the weights out of the library, to be loaded at\n"
                    "run time; see 'rnnc weights'")) {
  line.markModelFlags();
}

/// Splits `a, b`, `[a, b]` or Python's `(a,)`.
static SmallVector<StringRef> splitList(StringRef text) {
  text = text.trim();
  if (text.starts_with("torch.Size(") && text.ends_with(")"))
    text = text.drop_until([](char c) { return c == '('; })
               .drop_front()
               .drop_back();
  if ((text.starts_with("[") && text.ends_with("]")) ||
      (text.starts_with("(") && text.ends_with(")")))
    text = text.drop_front().drop_back().trim();
  text.consume_back(",");
  SmallVector<StringRef> items;
  if (!text.empty())
    for (StringRef item : llvm::split(text, ','))
      items.push_back(item.trim());
  return items;
}

static Expected<int64_t> parseSize(StringRef text) {
  int64_t size = 0;
  if (text.getAsInteger(10, size) || size < 0 || size > kMaxExtent)
    return makeError("'{0}' is not a whole number from 0 to {1}", text,
                     kMaxExtent);
  return size;
}

Expected<std::vector<DeclaredAxis>> parseAxes(StringRef text) {
  SmallVector<StringRef> items = splitList(text);
  // Names may hold an x or a space, so those separate only numbers. NumPy
  // prints an array of extents with spaces.
  if (items.size() == 1 &&
      llvm::Regex("^[0-9]+(( *([xX*]|\xc3\x97) *| +)[0-9]+)+$").match(items[0]))
    llvm::SplitString(items.pop_back_val(), items, "xX* \xc3\x97");

  std::vector<DeclaredAxis> axes;
  for (StringRef item : items) {
    item = item.trim();
    // Python prints a name in quotes, and Keras a free axis as None.
    if (item.size() > 2 && item.front() == item.back() &&
        StringRef("'\"").contains(item.front()))
      item = item.drop_front().drop_back();
    if (llvm::is_contained({"-1", "?", "None"}, item)) {
      axes.push_back({});
    } else if (item.empty() || llvm::isDigit(item[0]) || item[0] == '-') {
      Expected<int64_t> size = parseSize(item);
      if (!size)
        return size.takeError();
      axes.push_back({*size, ""});
    } else if (item.count('[') + item.count('(') !=
               item.count(']') + item.count(')')) {
      return makeError(
          "the brackets do not match; quote a shape that has spaces");
    } else {
      axes.push_back({std::nullopt, item.str()});
    }
  }
  return axes;
}

Error ModelFlags::readPairs() {
  ImportOptions &options = importOptions = {};
  auto addShape = [&](std::string input, StringRef text) -> Error {
    options.shapes.push_back({std::move(input), {}});
    return parseAxes(text).moveInto(options.shapes.back().axes);
  };
  auto addDim = [&](std::string name, StringRef text) -> Error {
    const bool mayBeEmpty = text.consume_front("0..");
    options.dims.push_back({std::move(name), kMaxExtent,
                            mayBeEmpty || text.consume_front(".."),
                            mayBeEmpty});
    if (mayBeEmpty && text.empty())
      return Error::success();
    return parseSize(text).moveInto(options.dims.back().value);
  };
  auto addConstant = [&](std::string input, StringRef text) -> Error {
    const SmallVector<StringRef> values = splitList(text);
    options.constants.push_back(
        {std::move(input), {values.begin(), values.end()}});
    return Error::success();
  };
  auto addRename = [&](std::string tensor, StringRef cName) -> Error {
    options.renames.push_back({std::move(tensor), cName.str()});
    return Error::success();
  };
  auto addState = [&](std::string input, StringRef output) -> Error {
    options.states.push_back({std::move(input), output.str()});
    return Error::success();
  };
  auto addStream = [&](std::string input, StringRef text) -> Error {
    options.streams.push_back({std::move(input), 0});
    if (text.getAsInteger(10, options.streams.back().axis))
      return makeError("AXIS is a number, counted from 0");
    return Error::success();
  };
  using Reader = std::pair<const cl::list<std::string> &,
                           function_ref<Error(std::string, StringRef)>>;
  for (const auto &[flag, add] : {Reader(shapes, addShape),
                                  {dims, addDim},
                                  {constants, addConstant},
                                  {renames, addRename},
                                  {states, addState},
                                  {streams, addStream}})
    for (StringRef text : flag) {
      // Only the left side may hold a further `=`.
      auto [left, right] = text.rsplit('=');
      if (Error error = left.empty() || right.empty()
                            ? makeError("expected {0}", flag.ValueStr)
                            : add(left.str(), right))
        return usageError("--" + flag.ArgStr + " " + text + ": " +
                          toString(std::move(error)));
    }
  return Error::success();
}

Error ModelFlags::readFlags() {
  if (paths.empty())
    return usageError("no model is given",
                      "name an .onnx, .tflite, .nam or .json file");
  if (paths.size() > 1)
    return usageError("only one model can be given, but '" + paths[1] +
                          "' follows '" + paths[0] + "'",
                      "repeat a flag for each of its values, and quote a value "
                      "that has spaces");
  path = paths[0];
  if (Error error = readPairs())
    return error;

  if (fixedDelay && streams.empty())
    return usageError("--fixed-delay needs --stream");
  streamRequest = {};
  streamRequest.hasFixedDelay = fixedDelay;
  for (const auto &[input, axis] : importOptions.streams)
    streamRequest.inputs.push_back({input, axis});
  auto steps = llvm::find_if(importOptions.dims, [](const auto &flag) {
    return flag.name == kStepsDim;
  });
  if (!streams.empty() && steps != importOptions.dims.end()) {
    if (steps->value == 0)
      return usageError("--dim: 'steps' must be at least 1");
    streamRequest.maxSteps = steps->value;
    streamRequest.isFixed = !steps->isBound;
    importOptions.dims.erase(steps);
  }
  return readCompileOptions();
}

Error ModelFlags::readLevels() {
  CompileOptions &options = compileOptions;
  constexpr StringLiteral kLevelNames =
      "the levels are x86-64, x86-64-v2, x86-64-v3 and x86-64-v4";
  if (!target.getNumOccurrences())
    options.target = llvm::cantFail(Target::parse("x86-64"));
  const unsigned lowest = getX86Level(options.target);
  if (!lowest)
    return usageError("with --dispatch, --target is the lowest level of x86-64 "
                      "to support, and cannot be " +
                          options.target.name,
                      kLevelNames);
  std::map<unsigned, Target> levels;
  for (StringRef name : llvm::split(dispatch, ',')) {
    std::optional<Target> level = llvm::expectedToOptional(Target::parse(name));
    if (!level || level->cpu != name || !getX86Level(*level))
      return usageError("--dispatch: '" + name + "' is no level of x86-64",
                        kLevelNames);
    if (getX86Level(*level) < lowest)
      return usageError("--dispatch: " + name + " is below the target, " +
                        options.target.name);
    level->triple = options.target.triple;
    levels[getX86Level(*level)] = *level;
  }
  levels.erase(lowest);
  llvm::append_range(options.higherLevels, llvm::make_second_range(levels));
  return Error::success();
}

std::optional<WeightType> parseWeightType(StringRef flag) {
  const auto *found =
      llvm::find(kWeightTypeNames, flag.substr(flag.rfind('=') + 1));
  if (found == std::end(kWeightTypeNames))
    return std::nullopt;
  return static_cast<WeightType>(found - kWeightTypeNames);
}

Error ModelFlags::readWeights() {
  std::vector<LayerWeights> &layers = compileOptions.layerWeights;
  for (StringRef text : weights) {
    const bool namesLayer = text.contains('=');
    const StringRef layer = text.rsplit('=').first;
    const std::optional<WeightType> parsed = parseWeightType(text);
    if (!parsed || layer.empty())
      return usageError("--weights cannot be '" + text + "'",
                        namesLayer
                            ? "keep a layer wide with LAYER=f32 or LAYER=f16"
                            : "choose one of " +
                                  llvm::join(ArrayRef(kWeightTypeNames), ", "));
    const WeightType type = *parsed;
    const auto earlier = llvm::find_if(
        layers, [&](const LayerWeights &flag) { return flag.layer == layer; });
    if (!namesLayer)
      compileOptions.weights = type;
    else if (earlier == layers.end())
      layers.push_back({layer.str(), type});
    else if (earlier->type != type)
      return usageError("--weights gives '" + layer + "' two types");
  }
  for (const auto &[layer, type] : layers)
    if (type >= compileOptions.weights)
      return usageError(
          spellFlag("--weights", layer, getName(type)) +
              ": a layer can only be wider than the rest, which are " +
              getName(compileOptions.weights),
          "narrow the whole model and name the exceptions, as in "
          "--weights int8 --weights LAYER=f32");
  return Error::success();
}

Error ModelFlags::readCompileOptions() {
  CompileOptions &options = compileOptions = CompileOptions();
  if (Error error = Target::parse(target).moveInto(options.target))
    return usageError(toString(std::move(error)));
  if (dispatch.getNumOccurrences())
    if (Error error = readLevels())
      return error;
  options.name = getDefaultModelName(path);
  if (unroll.getNumOccurrences())
    options.unroll = unroll.getValue();
  options.fuse = !noFuse;
  options.stepBatch = stepBatch;
  if (externalWeights)
    options.externalWeights = 0; // The import finds the structure.
  if (Error error = readWeights())
    return error;
  if (threads < 1 || threads > RNNC_MAX_THREADS)
    return usageError("--threads needs a number from 1 to " +
                      Twine(RNNC_MAX_THREADS));
  options.threads = threads;
  options.withPool = threads.getNumOccurrences() && !options.target.gpu &&
                     findRuntimeMember("rnnc_threads", options.target.triple);
  if (threads > 1 && !options.withPool)
    return usageError("--threads is not available for " + options.target.name,
                      "the thread pool runs on x86-64 and AArch64, under Linux "
                      "and macOS, and on x86-64 under Windows");
  if (options.target.gpu && options.weights == WeightType::Int8)
    return usageError("--weights int8 is for CPU targets, and " + target +
                          " is a GPU",
                      "a GPU takes --weights f16");
  return Error::success();
}

} // namespace rnnc
