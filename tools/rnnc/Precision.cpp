#include "tools/rnnc/Precision.h"

#include "codegen/package/Text.h"
#include "tools/rnnc/Chunks.h"
#include "tools/rnnc/Comparison.h"

#include <cmath>

namespace json = llvm::json;

namespace rnnc {

void Deviation::add(const HostTensor &actual, const HostTensor &expected,
                    double scale) {
  isInteger = !isFloat(actual.dtype);
  for (int64_t index = 0; index < expected.getNumElements(); ++index, ++count) {
    const double distance = getDistance(actual, expected, index);
    if (isInteger) {
      squaredError += distance != 0;
      continue;
    }
    if (const double value = expected.getDouble(index); std::isfinite(value))
      squaredSignal += value * value;
    squaredNoise += distance * distance;
    const double error = distance / scale;
    largest = std::max(largest, error);
    squaredError += error * error;
  }
}

double Deviation::getTypical() const {
  const double mean = count ? squaredError / static_cast<double>(count) : 0;
  return isInteger ? mean : std::sqrt(mean);
}

std::optional<double> Deviation::getDecibels() const {
  const double decibels = 10 * std::log10(squaredSignal / squaredNoise);
  return std::isfinite(decibels) ? std::optional(decibels) : std::nullopt;
}

void PrecisionReport::add(const Port &port, const HostTensor &actual,
                          const HostTensor &expected) {
  // State that rnnc found has no name, and shows in the other outputs.
  if (!port.name.empty()) {
    const HostTensor right = toReals(expected, port);
    outputs[port.name].add(toReals(actual, port), right, getErrorScale(right));
  }
  classes.add(port, actual, expected);
}

namespace {
/// A model and its state, in the course of a stream.
struct StreamedModel {
  Expected<Tensors> advance(SomeTensors given, bool inChunks, uint64_t seed) {
    const Interface &interface = executable.getModel().interface;
    given.resize(getArgumentPorts(interface).size());
    for (auto [pair, field] : llvm::zip_equal(interface.states, state))
      given[pair.input.index] = field;
    const Tensors arguments = completeArguments(std::move(given), executable);
    Expected<Tensors> results =
        callInTurns(executable, arguments, seed,
                    inChunks ? Feed::RandomChunksOfPart : Feed::AsOneChunk);
    if (!results)
      return results;
    for (auto [pair, field] : llvm::zip_equal(interface.states, state))
      field.bytes = (*results)[pair.output.index].bytes;
    frames += countFrames(interface, arguments);
    return results;
  }

  const Executable &executable;
  Tensors state = executable.getInitialState();
  int64_t frames = 0;
};
} // namespace

Error PrecisionReport::runStream(const Executable &narrow,
                                 const Executable &wide,
                                 function_ref<Expected<SomeTensors>()> next,
                                 bool inChunks, int64_t frames,
                                 double tolerance, uint64_t seed) {
  constexpr int64_t kParts = 10;
  const Interface &interface = narrow.getModel().interface;
  SmallVector<Port, 0> ports = llvm::to_vector<0>(interface.outputs);
  if (ports.empty())
    ports = getResultPorts(interface);
  StreamedModel tested{narrow}, reference{wide};
  for (int64_t part = 1; part <= kParts; ++part) {
    // The whole tenth has one scale, as a recorded sequence has.
    std::vector<Deviation> deviations(ports.size());
    std::vector<double> scales(ports.size(), 1);
    do {
      SomeTensors given;
      Tensors actual, expected;
      if (Error error = next().moveInto(given))
        return error;
      if (Error error = tested.advance(given, inChunks, seed).moveInto(actual))
        return error;
      if (Error error =
              reference.advance(given, inChunks, seed++).moveInto(expected))
        return error;
      for (auto [port, deviation, scale] :
           llvm::zip_equal(ports, deviations, scales)) {
        if (actual[port.index].shape != expected[port.index].shape)
          return makeError("'{0}' differs in its length", port.name);
        const HostTensor right = toReals(expected[port.index], port);
        deviation.add(toReals(actual[port.index], port), right, /*scale=*/1);
        if (!deviation.isOfIntegers())
          scale = std::max(scale, getErrorScale(right));
        streamClasses.add(port, actual[port.index], expected[port.index]);
      }
    } while (tested.frames < frames * part / kParts);
    Part &result = parts.emplace_back(Part{tested.frames, 0, 0});
    for (auto [deviation, scale] : llvm::zip_equal(deviations, scales)) {
      result.typical = std::max(result.typical, deviation.getTypical() / scale);
      result.largest = std::max(result.largest, deviation.getLargest() / scale);
    }
  }
  for (const Part &part : parts)
    if (part.typical > tolerance)
      return makeError(
          "the typical error is {0:e1} by frame {1}, and the tolerance is {2}",
          part.typical, part.endFrame, llvm::format("%g", tolerance));
  return Error::success();
}

/// Finds the power of time that the error follows, as the median over all pairs
/// of parts, so that a spike or two make no difference. The first part is left
/// out, as the state is then still filling.
bool PrecisionReport::streamGrows() const {
  // A steady error has the power 0, and a random walk has 1/2.
  constexpr double kLeastPower = 1.0 / 3, kRoundingError = 1e-6;
  auto getLogError = [&](size_t at) {
    return std::log(std::clamp(parts[at].typical, kRoundingError, 1e300));
  };
  auto getLogTime = [](size_t at) {
    return std::log(static_cast<double>(at) + 0.5);
  };
  int64_t majority = 0;
  for (size_t late = 2; late < parts.size(); ++late)
    for (const size_t early : llvm::seq<size_t>(1, late)) {
      const double power = (getLogError(late) - getLogError(early)) /
                           (getLogTime(late) - getLogTime(early));
      majority += power > kLeastPower ? 1 : -1;
    }
  return majority > 0;
}

void PrecisionReport::print(raw_ostream &os) const {
  os << "\nWhat " << getName(weights) << " weights cost:\n";
  for (const auto &[name, deviation] : outputs) {
    if (deviation.isOfIntegers()) {
      os << llvm::formatv("  '{0}': error {1:e1}, which is the share of its "
                          "integers that differ\n",
                          toPrintable(name), deviation.getTypical());
      continue;
    }
    os << llvm::formatv("  '{0}': typical error {1:e1}, largest {2:e1}",
                        toPrintable(name), deviation.getTypical(),
                        deviation.getLargest());
    if (std::optional<double> decibels = deviation.getDecibels())
      os << llvm::formatv(", signal to error {0:f0} dB", *decibels);
    os << '\n';
  }
  if (!parts.empty()) {
    os << "\nOver one stream, beside f32 weights, where the typical error must "
          "be within the tolerance:\n"
       << "  to frame  typical  largest\n";
    for (const Part &part : parts)
      os << llvm::formatv("  {0,8}  {1:e1}  {2:e1}\n", part.endFrame,
                          part.typical, part.largest);
    os << (streamGrows() ? "The error grows along the stream; check a longer "
                           "one with --frames.\n"
                         : "The error does not grow along the stream.\n");
  }
  os << '\n';
}

json::Value PrecisionReport::toJson() const {
  json::Array list, stream;
  for (const auto &[name, deviation] : outputs)
    list.push_back(
        json::Object{{"name", toJsonText(name)},
                     {"typical_error", toJsonNumber(deviation.getTypical())},
                     {"largest_error", toJsonNumber(deviation.getLargest())},
                     {"signal_to_error_db", deviation.getDecibels()}});
  json::Object result{{"weights", getName(weights)},
                      {"outputs", std::move(list)}};
  if (parts.empty())
    return result;
  for (const Part &part : parts)
    stream.push_back(
        json::Object{{"end_frame", part.endFrame},
                     {"typical_error", toJsonNumber(part.typical)},
                     {"largest_error", toJsonNumber(part.largest)}});
  result["stream"] =
      json::Object{{"grows", streamGrows()}, {"parts", std::move(stream)}};
  return result;
}

} // namespace rnnc
