// Replaces each scan by the loops that run it:
//
//   scan 100 steps, in blocks of 48 {      loop %start to 100 by 48 {
//     hoisted { ... }                        let %size = min(100 - %start, 48)
//     body { ... }                    =>     the hoisted steps
//   }                                        loop %step to %size {
//                                              let %position = %start + %step
//                                              the body
//                                            }
//                                          }

#include "codegen/plan/Plan.h"

namespace rnnc {

static Step makeLoops(Plan &plan, Scan scan) {
  const bool hasBlocks = !scan.hoisted.empty();
  const Extent done = hasBlocks ? scan.blockStart + scan.step : scan.step;
  Steps cell{Let{scan.position, scan.getPosition(done)},
             Let{scan.parity, done.mod(2)}, Let{scan.stepsDone, done}};
  for (Step &step : llvm::concat<Step>(scan.body, scan.hold))
    cell.push_back(std::move(step));
  if (scan.isGuarded)
    return While{scan.step, scan.count, scan.carries[0].at(scan.step.mod(2)),
                 std::move(cell)};

  Loop loop{scan.step, hasBlocks ? scan.blockSize : scan.count, 1,
            std::move(cell)};
  if (hasBlocks) {
    Steps block = std::move(scan.hoisted);
    const Extent end =
        scan.wave ? scan.wave->first + scan.wave->size : scan.count;
    block.emplace(block.begin(),
                  Let{scan.blockSize, end - scan.blockStart, scan.blockSteps});
    Step &steps = block.emplace_back(std::move(loop));
    if (scan.hasSerialSteps)
      steps = Phase{{Group{{std::move(steps)}}}};
    loop = {scan.blockStart, scan.count, scan.blockSteps, std::move(block)};
  }
  if (scan.wave) {
    const Extent turn = plan.newSymbol();
    loop.body.emplace(loop.body.begin(),
                      Let{loop.counter, scan.wave->first + turn});
    loop.counter = turn;
    loop.count = scan.wave->size;
  }
  return loop;
}

void lowerScans(Plan &plan) {
  plan.walk([&](Step &step) {
    if (auto *scan = step.getIf<Scan>())
      step = makeLoops(plan, std::move(*scan));
  });
}

} // namespace rnnc
