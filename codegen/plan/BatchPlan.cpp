#include "codegen/plan/BatchPlan.h"

namespace rnnc {

void BatchPlan::allocateWithStates(const Interface &single) {
  const Dim streams = interface.dims.back();
  interface = single;
  interface.dims.push_back(streams);

  Loop load{newSymbol(), Extent::symbol(streams.cName)}, store = load;
  Group loads, stores;
  for (auto [index, state] : llvm::enumerate(single.states)) {
    Buffer *before = inputs[state.input.index];
    Buffer *after = outputs[state.output.index];
    before->kind = after->kind = Buffer::Kind::Workspace;
    const Extent size = product(state.input.shape);
    const Ref field{addBuffer({Buffer::Kind::State,
                               before->element,
                               {size},
                               static_cast<unsigned>(index)}),
                    {0, {1}}};
    const Layout row{load.counter * size, {1}};
    loads.body.emplace_back(Kernel::copy(size, field, {before, row}));
    stores.body.emplace_back(Kernel::copy(size, {after, row}, field));
  }
  for (SmallVector<Buffer *> *ports : {&inputs, &outputs}) {
    llvm::erase_if(*ports, [](const Buffer *port) {
      return port->kind == Buffer::Kind::Workspace;
    });
    for (auto [index, port] : llvm::enumerate(*ports))
      port->index = index;
  }

  // The copies are among the steps only for their buffers' lives to be known.
  load.body.emplace_back(std::move(loads));
  store.body.emplace_back(std::move(stores));
  steps.emplace(steps.begin(), loadStates = std::move(load));
  steps.emplace_back(storeStates = std::move(store));
  allocateBuffers(*this);
  steps.erase(steps.begin());
  steps.pop_back();
}

} // namespace rnnc
