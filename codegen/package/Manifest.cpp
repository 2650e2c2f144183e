#include "codegen/emit/WeightsBlob.h"
#include "codegen/package/Bounds.h"
#include "codegen/package/Package.h"
#include "codegen/package/Text.h"
#include "ir/Spelling.h"
#include "ir/dialect/Draws.h"

namespace json = llvm::json;

namespace rnnc {

/// Goes up when a key changes its meaning, and not when one is added.
constexpr int kFormatVersion = 1;

/// An extent is a number, the name of a dim, or an expression over the dims' C
/// names.
static void writePort(json::OStream &out, const Port &port,
                      ArrayRef<Dim> dims) {
  out.attribute("c_name", port.cName);
  out.attribute("dtype", getName(port.dtype));
  if (port.quantization) {
    out.attribute("scale", port.quantization->scale);
    out.attribute("zero_point", port.quantization->zeroPoint);
  }
  out.attributeArray("shape", [&] {
    for (const Extent &extent : port.shape) {
      const Dim *dim = llvm::find_if(dims, [&](const Dim &dim) {
        return extent.trySymbol() == dim.getSymbol();
      });
      out.value(dim == dims.end() ? toJSON(extent) : toJsonText(dim->name));
    }
  });
}

static void writeInterface(json::OStream &out, const Interface &interface) {
  auto writePorts = [&](StringRef key, ArrayRef<Port> ports) {
    out.attributeArray(key, [&] {
      for (const Port &port : ports)
        out.object([&] {
          out.attribute("name", toJsonText(port.name));
          writePort(out, port, interface.dims);
          if (port.timeAxis)
            out.attribute("time_axis", *port.timeAxis);
          for (const Port &other : interface.outputs)
            if (port.lengthOf == other.index)
              out.attribute("length_of", toJsonText(other.name));
          if (port.lengthOf)
            out.attribute("length_axis", port.lengthAxis);
        });
    });
  };
  writePorts("inputs", interface.inputs);
  writePorts("outputs", interface.outputs);
  out.attributeArray("dims", [&] {
    for (const Dim &dim : interface.dims)
      out.object([&] {
        out.attribute("name", toJsonText(dim.name));
        out.attribute("c_name", dim.cName);
        out.attribute("min", dim.min);
        out.attribute("max", dim.max);
      });
  });
  const SmallVector<int64_t> offsets = interface.getStateOffsets();
  auto writeFields = [&](bool counters) {
    for (size_t index = 0; index < interface.states.size(); ++index) {
      const State &state = interface.states[index];
      if (isDrawCounter(state.input) != counters)
        continue;
      out.object([&] {
        if (!state.input.name.empty()) {
          out.attribute("name", toJsonText(state.input.name));
          out.attribute("output", toJsonText(state.output.name));
        }
        writePort(out, state.input, interface.dims);
        out.attribute("offset", offsets[index]);
      });
    }
  };
  out.attributeArray("state", [&] { writeFields(/*counters=*/false); });
  out.attributeArray("draw_counters", [&] { writeFields(/*counters=*/true); });
}

static void describeBlob(json::OStream &out, const WeightsBlob &blob) {
  out.attribute("version", BlobHeader::kVersion);
  out.attribute("bytes", blob.bytes.size());
  out.attribute("structure", formatDigest(blob.getHeader().structure));
  out.attribute("layout", formatDigest(blob.getHeader().layout));
  for (const auto *entry : json::sortedElements(blob.source))
    out.attribute(entry->first, entry->second);
  auto listInLines = [&](StringRef key, const auto &items) {
    out.attributeArray(key, [&] {
      for (const auto &item : items)
        out.rawValue([&](raw_ostream &os) { os << json::Value(item); });
    });
  };
  listInLines("arrays", blob.contents.arrays);
  listInLines("pieces", blob.contents.pieces);
}

static json::Object describeGpu(const CompiledModel &model) {
  json::Array tiers, hostInputs;
  for (StringRef scan : model.gpuScans)
    tiers.push_back(scan.split(',').first);
  for (unsigned index : model.hostInputs)
    hostInputs.push_back(model.interface.inputs[index].cName);
  return json::Object{{"capability", model.target.gpu->capability},
                      {"emulated", model.target.gpu->emulated},
                      {"tiers", std::move(tiers)},
                      {"host_inputs", std::move(hostInputs)}};
}

void writeManifest(const CompiledModel &model, raw_ostream &os) {
  json::OStream out(os, /*IndentSize=*/2);
  out.object([&] {
    out.attribute("format_version", kFormatVersion);
    out.attribute("rnnc_version", RNNC_VERSION);
    out.attribute("name", model.name);
    out.attribute("fingerprint", model.fingerprint);
    out.attributeObject("target", [&] {
      out.attribute("name", toJsonText(model.target.name));
      out.attribute("triple", model.target.triple);
      out.attribute("cpu", model.target.cpu);
      out.attribute("features", model.target.features);
    });
    writeInterface(out, model.interface);
    out.attribute("requirements",
                  json::Array(llvm::map_range(model.requirements, toJsonText)));
    if (model.interface.sampleRate)
      out.attribute("sample_rate", model.interface.sampleRate);
    if (model.interface.lag)
      out.attribute("latency", model.interface.lag->latency);
    out.attribute("flush", model.interface.flushes());
    out.attribute("uses_seed", model.usesSeed);
    if (model.target.gpu)
      out.attribute("gpu", describeGpu(model));
    out.attribute("weights", getName(model.weights));
    out.attributeObject("layer_weights", [&] {
      for (const auto &[layer, type] : model.layerWeights)
        out.attribute(toPrintable(layer), getName(type));
    });
    if (model.blob)
      out.attributeObject("external_weights",
                          [&] { describeBlob(out, *model.blob); });
    out.attribute("threads", model.threads);
    out.attribute("step_batch", model.batchWorkspaceBytes.has_value());
    out.attribute("dispatch", json::Array(model.levels));
    out.attributeObject("bytes", [&] {
      out.attribute("code", model.codeBytes);
      out.attribute("constants", model.constantBytes);
      out.attribute("workspace",
                    getUpperBound(model.workspaceBytes, model.interface.dims));
      out.attribute("state", model.interface.getStateOffsets().back());
      out.attribute("stack", model.stackBytes);
      out.attribute("flash", model.codeBytes + model.constantBytes);
      out.attribute("ram", getRamBytes(model));
    });
  });
  os << '\n';
}

} // namespace rnnc
