#include "tools/rnnc/Inspection.h"

#include "codegen/package/Text.h"
#include "tools/rnnc/Errors.h"

namespace json = llvm::json;

namespace rnnc {

//===----------------------------------------------------------------------===//
// As text
//===----------------------------------------------------------------------===//

static std::string format(const Inspection::Tensor &tensor) {
  return tensor.name + ": " + tensor.type + " " +
         (tensor.shape ? formatAxes(*tensor.shape) : "of any shape");
}

static std::string format(const Recurrence &layer) {
  std::string text = llvm::formatv(
      "{0}: {1} {2}{3}{4}", layer.node.empty() ? layer.kind : layer.node,
      dropZeroMarks(layer.steps.str()), layer.steps == 1 ? "step" : "steps",
      layer.reverse ? " in reverse" : "",
      layer.hasLengths ? ", with lengths" : "");
  if (!layer.states.empty())
    text += ", state " +
            dropZeroMarks(llvm::join(llvm::map_range(layer.states, formatShape),
                                     " and "));
  return text;
}

static std::string format(const DecidedExtent &extent) {
  return llvm::formatv("{0}, at {1}: at most {2}{3}", extent.name, extent.node,
                       dropZeroMarks(extent.bound.str()),
                       extent.isGiven ? ", which is yours to choose" : "");
}

static std::string format(const PrunedProduct &product) {
  return llvm::formatv(
      "{0}: {1:P0} of a matrix is stored, in blocks of {2} x {3}",
      product.node.empty() ? "a product" : product.node, product.share,
      product.block.units, product.block.inputs);
}

static std::string format(const PruningGain &gain) {
  return llvm::formatv("{0}x{1}: {2:F1}", gain.block.units, gain.block.inputs,
                       gain.speedUp);
}

static void printSection(StringRef title, ArrayRef<std::string> lines) {
  if (lines.empty())
    return;
  llvm::outs() << '\n' << title << '\n';
  for (const std::string &line : lines)
    llvm::outs() << "  " << toPrintable(line) << '\n';
}

/// Old exporters list every weight as an input. Of a long list, only those are
/// shown that are shaped like an output, as a state is.
static SmallVector<std::string> listOptionalInputs(const Inspection &report) {
  constexpr size_t kMostListed = 8;
  auto isLikeOutput = [&](const Inspection::Tensor &input) {
    auto mayMatch = [](const DeclaredAxis &a, const DeclaredAxis &b) {
      return !a.size || !b.size || a.size == b.size;
    };
    return llvm::any_of(
        report.file.outputs, [&](const Inspection::Tensor &output) {
          return input.type == output.type && input.shape && output.shape &&
                 llvm::equal(*input.shape, *output.shape, mayMatch);
        });
  };
  const size_t count = report.optionalInputs.size();
  SmallVector<std::string> lines;
  for (const Inspection::Tensor &input : report.optionalInputs)
    if (count <= kMostListed ||
        (lines.size() < kMostListed && isLikeOutput(input)))
      lines.push_back(format(input));
  if (lines.size() < count)
    lines.push_back(
        llvm::formatv("{0}{1} that look like weights; --json lists them",
                      lines.empty() ? "" : "and ", count - lines.size()));
  return lines;
}

void Inspection::printText(StringRef path) const {
  llvm::outs() << llvm::formatv(
      "{0}: {1}, {2:N} parameters{3}\n", toPrintable(path),
      file.opset ? "opset " + std::to_string(*file.opset) : file.format,
      file.parameters,
      file.producer.empty() ? "" : ", from " + toPrintable(file.producer));

  auto formatAll = [](const auto &items) {
    return llvm::map_to_vector(items, [](auto &item) { return format(item); });
  };
  printSection("Inputs", formatAll(file.inputs));
  printSection(
      "Inputs with a default, which are constants until a flag names them",
      listOptionalInputs(*this));
  printSection("Outputs", formatAll(file.outputs));
  if (sampleRate)
    printSection("Sample rate", std::to_string(sampleRate) + " Hz");
  printSection(
      "Quantised tensors", llvm::map_to_vector(quantized, [](const Port &port) {
        return llvm::formatv("{0}: scale {1:e6}, zero point {2}",
                             toPrintable(port.name), port.quantization->scale,
                             port.quantization->zeroPoint)
            .str();
      }));
  printSection("Recurrent layers and scans", formatAll(recurrences));
  printSection("Extents that the data decides", formatAll(decided));
  if (hasVariables)
    printSection(
        "State",
        {"The file's variables last from one call to the next, as in TFLite.",
         "A fused LSTM keeps its state even if its Keras layer was not "
         "stateful.",
         "To start a new sequence, call NAME_reset."});

  SmallVector<std::string> pairs, unsupported;
  for (const auto &[input, output] : statePairs)
    pairs.push_back(input.name + " is fed from " + output.name);
  for (const ModelDescription::Operator &op : file.operators)
    if (!op.isSupported)
      unsupported.push_back(llvm::formatv("{0} ({1} {2})", op.name, op.count,
                                          op.count == 1 ? "node" : "nodes"));
  printSection("Likely state", pairs);
  printSection("Unsupported operators", unsupported);
  if (!imported)
    return;
  printSection("Multiply-adds a call",
               multiplyAdds.isStatic()
                   ? llvm::formatv("{0:N}", multiplyAdds.getStatic()).str()
                   : dropZeroMarks(multiplyAdds.str()));
  printSection("Pruned weights", formatAll(pruned));
  if (!pruningGains.empty())
    printSection(
        "Estimated speed-up if you prune two thirds of the weights, by "
        "block of units x inputs",
        llvm::join(formatAll(pruningGains), ",  "));
  printSection("Try", command);
  if (!streamCommand.empty())
    printSection("To take the sequence in chunks", streamCommand);
  if (stream && stream->lag)
    printSection("Latency of the stream", describeLatency(*stream));
}

//===----------------------------------------------------------------------===//
// As JSON
//===----------------------------------------------------------------------===//

// `json::Value` finds these by their name.
static json::Value toJSON(const DeclaredAxis &axis) {
  if (axis.size)
    return *axis.size;
  return axis.name.empty() ? nullptr : toJsonText(axis.name);
}

static json::Value toJSON(const Shape &shape) { return json::Array(shape); }

static json::Value toJSON(const Inspection::Tensor &tensor) {
  return json::Object{{"name", toJsonText(tensor.name)},
                      {"dtype", toJsonText(tensor.type)},
                      {"shape", tensor.shape}};
}

static json::Value toJSON(const Recurrence &layer) {
  return json::Object{
      {"kind", layer.kind},       {"node", toJsonText(layer.node)},
      {"steps", layer.steps},     {"states", json::Array(layer.states)},
      {"reverse", layer.reverse}, {"lengths", layer.hasLengths}};
}

static json::Value toJSON(const DecidedExtent &extent) {
  return json::Object{{"name", extent.name},
                      {"node", toJsonText(extent.node)},
                      {"bound", extent.bound},
                      {"proved", !extent.isGiven}};
}

static json::Value toJSON(const PrunedProduct &product) {
  return json::Object{{"node", toJsonText(product.node)},
                      {"units", product.block.units},
                      {"inputs", product.block.inputs},
                      {"stored", product.share}};
}

static json::Value toJSON(const PruningGain &gain) {
  return json::Object{{"units", gain.block.units},
                      {"inputs", gain.block.inputs},
                      {"speed_up", gain.speedUp}};
}

void Inspection::printJson() const {
  json::Array operators, unsupported, pairs;
  for (const ModelDescription::Operator &op : file.operators) {
    operators.push_back(
        json::Object{{"name", toJsonText(op.name)}, {"count", op.count}});
    if (!op.isSupported)
      unsupported.push_back(toJsonText(op.name));
  }
  for (const auto &[input, output] : statePairs)
    pairs.push_back(json::Object{{"input", toJsonText(input.name)},
                                 {"output", toJsonText(output.name)}});

  json::Object object{{"producer", toJsonText(file.producer)},
                      {"format", file.format},
                      {"opset", file.opset},
                      {"parameters", file.parameters},
                      {"imported", imported},
                      {"inputs", file.inputs},
                      {"optional_inputs", optionalInputs},
                      {"outputs", file.outputs},
                      {"operators", std::move(operators)},
                      {"unsupported", std::move(unsupported)}};
  if (sampleRate)
    object["sample_rate"] = sampleRate;
  if (imported) {
    object["layers"] = recurrences;
    object["decided_extents"] = decided;
    object["has_variables"] = hasVariables;
    object["state_pairs"] = std::move(pairs);
    object["multiply_adds"] = multiplyAdds;
    object["pruned"] = pruned;
    object["pruning_gains"] = pruningGains;
    object["command"] = toJsonText(command);
    if (!streamCommand.empty())
      object["stream_command"] = toJsonText(streamCommand);
    if (stream && stream->lag)
      object["latency"] = stream->lag->latency;
  }
  llvm::outs() << llvm::formatv("{0:2}\n", json::Value(std::move(object)));
}

} // namespace rnnc
