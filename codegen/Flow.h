// How data passes between the layers of a model, which `rnnc report` draws. A
// layer is what a profile times: a node, with the nodes that are fused into it.

#ifndef RNNC_CODEGEN_FLOW_H
#define RNNC_CODEGEN_FLOW_H

#include "codegen/Compile.h"

#include <set>

namespace rnnc {

struct Plan;

struct Flow {
  /// A position in the interface's inputs or states, or in `layers`.
  struct Source {
    enum class Kind : uint8_t { Input, State, Layer };
    Kind kind;
    size_t index;

    friend bool operator<(const Source &a, const Source &b) {
      return std::tie(a.kind, a.index) < std::tie(b.kind, b.index);
    }
  };
  using Sources = std::set<Source>;

  struct Layer {
    /// As in `LSTM 'encoder'`.
    std::string name;
    Sources sources = {};
    /// The other nodes whose steps or arrays it has.
    std::set<std::string> parts = {};
    Extent multiplyAdds = 0;
    /// How many steps its recurrence takes in a call, if it has one.
    Extent steps = 0;
  };

  Interface interface;
  /// Each comes after those that it reads, unless they read one another.
  std::vector<Layer> layers = {};
  /// What each output, and the next value of each state, is made of.
  std::vector<Sources> outputs = {}, nextStates = {};
};

/// The plan must have its clocks, and no later rewrite.
Flow traceFlow(Plan &plan);
/// Plans the module to find out, and consumes its contents.
FailureOr<Flow> findFlow(ModuleOp module, const CompileOptions &options);

} // namespace rnnc

#endif // RNNC_CODEGEN_FLOW_H
