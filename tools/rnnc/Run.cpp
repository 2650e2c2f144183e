// rnnc run

#include "codegen/package/Text.h"
#include "tools/rnnc/Loader.h"
#include "tools/rnnc/Npy.h"
#include "tools/rnnc/Outputs.h"
#include "tools/rnnc/TensorFiles.h"

#include "llvm/Support/FormatVariadic.h"

namespace rnnc {

constexpr StringLiteral kRunHelp = R"(
Usage: rnnc run MODEL --input IN=FILE... -o DIR [FLAG...]

Compiles the model as 'rnnc compile' would, calls it once, and writes each output
to DIR/C_NAME.npy. A state that is not given starts as NAME_reset leaves it.

Example:
  rnnc run tagger.onnx --input tokens=tokens.npy --input h0=h0.pb -o results
)";

Error runCommand(CommandLine &line) {
  Loader loader(line);
  loader.addRunFlags();
  cl::list<std::string> inputs("input", cl::value_desc("IN=FILE"),
                               cl::desc("An input, in a .npy or .pb file"),
                               cl::sub(line));
  cl::opt<std::string> folder("o", cl::value_desc("DIR"), cl::sub(line),
                              cl::desc("The folder to write the outputs to"));
  cl::opt<uint64_t> seed("seed", cl::value_desc("N"), cl::sub(line),
                         cl::desc("The seed of the model's random operators"));
  if (Error error = loader.parse(kRunHelp))
    return error;
  if (folder.empty())
    return usageError("no folder is given for the outputs", "add -o DIR");
  if (Error error = loader.import())
    return error;

  const Interface interface = Interface::read(loader.getFunction());
  Expected<SomeTensors> given = readInputFlags(inputs, interface);
  if (!given)
    return given.takeError();
  Expected<Executable> executable = loader.compileAndLoad();
  if (!executable)
    return executable.takeError();
  const Tensors arguments = completeArguments(std::move(*given), *executable);
  Tensors results;
  if (Error error = callOnce(*executable, arguments, seed).moveInto(results))
    return refusal(loader.path, std::move(error));

  std::vector<OutputFile> files;
  for (const Port &port : getResultPorts(interface))
    files.push_back(
        {port.cName + ".npy", [tensor = &results[port.index]](raw_ostream &os) {
           writeNpy(*tensor, os);
           return Error::success();
         }});
  // A name and a path may both hold '=', so this takes each reading of a flag.
  std::vector<std::string> read;
  for (StringRef rest : inputs)
    for (; !rest.empty(); rest = rest.split('=').second)
      read.push_back(rest.str());
  if (Error error = writeOutputs(folder, files, loader.path, std::move(read)))
    return error;
  for (auto [file, tensor] : llvm::zip_equal(files, results))
    llvm::errs() << llvm::formatv(
        "Wrote {0}/{1}: {2} {3}\n", toPrintable(StringRef(folder).rtrim('/')),
        file.name, getName(tensor.dtype), formatShape(toShape(tensor.shape)));
  return Error::success();
}

} // namespace rnnc
