// Moves the states of `NAME_step_batch` between the streams and the workspace.

#include "codegen/plan/Plan.h"

namespace rnnc {

void gatherBatchStates(Plan &plan) {
  Plan::Batch &batch = *plan.batch;
  const Dim streams = plan.interface.dims.back();
  plan.interface = batch.single;
  plan.interface.dims.push_back(streams);

  batch.stream = plan.newSymbol();
  Group loads, stores;
  for (auto [index, state] : llvm::enumerate(batch.single.states)) {
    Buffer *before = plan.inputs[state.input.index];
    Buffer *after = plan.outputs[state.output.index];
    before->kind = after->kind = Buffer::Kind::Workspace;
    const Extent size = product(state.input.shape);
    const Ref field{plan.addBuffer({Buffer::Kind::State,
                                    before->element,
                                    {size},
                                    static_cast<unsigned>(index)}),
                    {0, {1}}};
    const Layout row{batch.stream * size, {1}};
    loads.body.emplace_back(Kernel::copy(size, field, {before, row}));
    stores.body.emplace_back(Kernel::copy(size, {after, row}, field));
  }
  batch.loadStates.emplace_back(std::move(loads));
  batch.storeStates.emplace_back(std::move(stores));

  for (SmallVector<Buffer *> *ports : {&plan.inputs, &plan.outputs}) {
    llvm::erase_if(*ports, [](const Buffer *port) {
      return port->kind == Buffer::Kind::Workspace;
    });
    for (auto [index, port] : llvm::enumerate(*ports))
      port->index = index;
  }
}

} // namespace rnnc
