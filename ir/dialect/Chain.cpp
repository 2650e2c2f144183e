#include "ir/dialect/Chain.h"

namespace rnnc {

bool Chain::continuesAfter(ContractOp link) {
  auto next = dyn_cast_or_null<ContractOp>(
      link->hasOneUse() ? *link->user_begin() : nullptr);
  return next && next.getInit() == link.getResult() &&
         next->getBlock() == link->getBlock();
}

Chain::Chain(Value value) : init(value) {
  auto link = value.getDefiningOp<ContractOp>();
  while (link && (links.empty() || continuesAfter(link))) {
    links.push_back(link);
    init = link.getInit();
    link = init ? init.getDefiningOp<ContractOp>() : ContractOp();
  }
  std::reverse(links.begin(), links.end());
}

} // namespace rnnc
