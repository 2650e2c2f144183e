#include "tools/rnnc/Precision.h"

#include "codegen/package/Text.h"
#include "tools/rnnc/Chunks.h"
#include "tools/rnnc/Comparison.h"

#include <cmath>

namespace json = llvm::json;

namespace rnnc {

void Deviation::add(const HostTensor &actual, const HostTensor &expected) {
  isInteger = !isFloat(actual.dtype);
  for (int64_t index = 0; index < expected.getNumElements(); ++index, ++count) {
    double error = getDistance(actual, expected, index);
    if (isInteger) {
      error = error != 0;
    } else if (const double value = expected.getDouble(index);
               std::isfinite(value)) {
      scale = std::max(scale, std::abs(value));
      squaredSignal += value * value;
    }
    largest = std::max(largest, error);
    squaredError += error * error;
  }
}

double Deviation::getTypical() const {
  const double mean = count ? squaredError / static_cast<double>(count) : 0;
  return isInteger ? mean : std::sqrt(mean) / scale;
}

std::optional<double> Deviation::getDecibels() const {
  const double decibels = 10 * std::log10(squaredSignal / squaredError);
  return std::isfinite(decibels) ? std::optional(decibels) : std::nullopt;
}

void PrecisionReport::add(const Port &port, const HostTensor &actual,
                          const HostTensor &expected) {
  // State that rnnc found has no name, and shows in the other outputs.
  if (!port.name.empty())
    outputs[port.name].add(actual, expected);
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
    std::vector<Deviation> deviations(ports.size());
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
      for (auto [port, deviation] : llvm::zip_equal(ports, deviations)) {
        if (actual[port.index].shape != expected[port.index].shape)
          return makeError("'{0}' differs in its length", port.name);
        deviation.add(actual[port.index], expected[port.index]);
        streamClasses.add(port, actual[port.index], expected[port.index]);
      }
    } while (tested.frames < frames * part / kParts);
    Part &result = parts.emplace_back(Part{tested.frames, 0, 0});
    for (const Deviation &deviation : deviations) {
      result.typical = std::max(result.typical, deviation.getTypical());
      result.largest = std::max(result.largest, deviation.getLargest());
    }
  }
  for (const Part &part : parts)
    if (part.typical > tolerance)
      return makeError("the typical error is {0:e1} by frame {1}", part.typical,
                       part.endFrame);
  return Error::success();
}

/// Whether the errors at the end of the stream are well above those near its
/// start. The first part is left out, as the state is then still filling.
bool PrecisionReport::streamGrows() const {
  // An error that adds up as a random walk does reaches 1.9 by this measure.
  constexpr double kGrowth = 1.75, kRoundingError = 1e-6;
  double early = 0, late = 0;
  for (const size_t at : llvm::seq(parts.size() / 3)) {
    early += parts[1 + at].typical;
    late += parts.rbegin()[at].typical;
  }
  return late > kGrowth * early + kRoundingError;
}

void PrecisionReport::print(raw_ostream &os) const {
  os << "\nWhat " << getName(weights) << " weights cost:\n";
  for (const auto &[name, deviation] : outputs) {
    os << llvm::formatv("  '{0}': typical error {1:e1}, largest {2:e1}",
                        toPrintable(name), deviation.getTypical(),
                        deviation.getLargest());
    if (std::optional<double> decibels = deviation.getDecibels())
      os << llvm::formatv(", signal to error {0:f0} dB", *decibels);
    os << '\n';
  }
  if (!parts.empty()) {
    os << "\nOver one stream, beside f32 weights:\n"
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
