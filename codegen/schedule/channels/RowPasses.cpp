// Merges the kernels within `Channels` into passes along the rows. RWKV-7 has
// three kernels, of which the last two can share a pass:
//
//   t = sum of s * a              pass:  t = fold of s * a
//   s = s * w + t * b + v * k     pass:  s = s * w + t * b + v * k
//   y = sum of s * r                     y = fold of s * r

#include "codegen/schedule/channels/Channels.h"

#include "codegen/plan/Dependence.h"

namespace rnnc {

Ref makeLocal(Plan &plan, Type element, ArrayRef<Extent> shape) {
  Ref local{plan.addBuffer({Buffer::Kind::Local, element, {shape.back()}}),
            {0, Shape(shape.size(), 0)}};
  local.layout.strides.back() = shape.back() != 1;
  return local;
}

/// Appends a kernel with a fold for each term, and then the epilogue.
static void splitOffFolds(Plan &plan, Kernel kernel, Steps &steps) {
  for (const Kernel::Sum &sum : std::exchange(kernel.sums, {})) {
    Ref total = sum.init;
    for (const Kernel::Term &term : sum.terms) {
      Kernel pass{kernel.shape};
      pass.shape.back() = term.depth[0];
      Kernel::Fold fold{sum.combiner, {}, total, {}};
      for (Ref factor : {term.lhs, term.rhs}) {
        if (!factor)
          continue;
        factor.layout.strides.erase(factor.layout.strides.end() - 2);
        fold.factors.push_back(pass.numValues);
        pass.inputs.push_back({pass.numValues++, factor});
      }
      fold.ref = total =
          makeLocal(plan, term.lhs.buffer->element, kernel.shape);
      pass.folds.push_back(std::move(fold));
      steps.emplace_back(std::move(pass));
    }
    kernel.inputs.push_back({sum.value, total});
  }
  steps.emplace_back(std::move(kernel));
}

static void localizeTemporaries(Plan &plan, Steps &steps,
                                function_ref<bool(Buffer *)> isTemporary) {
  DenseMap<Buffer *, Ref> locals;
  for (Step &step : steps) {
    Kernel &kernel = std::get<Kernel>(step);
    for (const Kernel::Transfer &output : kernel.outputs)
      if (Buffer *buffer = output.ref.buffer; isTemporary(buffer))
        locals[buffer] = makeLocal(plan, buffer->element, kernel.shape);
    kernel.forEachRef([&](Ref &ref) {
      if (const Ref local = locals.lookup(ref.buffer))
        ref = local;
    });
  }
}

/// Puts `next` at the end of `pass`. What the pass has loaded or stored, `next`
/// takes from its values.
static void appendKernel(Kernel &pass, Kernel next) {
  SmallVector<std::optional<unsigned>> numbers(next.numValues);
  auto renumber = [&](unsigned &value) {
    if (!numbers[value])
      numbers[value] = pass.numValues++;
    value = *numbers[value];
  };
  for (Kernel::Transfer &input : next.inputs) {
    for (const auto &known :
         llvm::concat<Kernel::Transfer>(pass.inputs, pass.outputs))
      if (known.ref == input.ref)
        numbers[input.value] = known.value;
    if (numbers[input.value])
      continue;
    renumber(input.value);
    pass.inputs.push_back(input);
  }
  for (Kernel::Map &map : next.maps) {
    llvm::for_each(map.operands, renumber);
    renumber(map.value);
  }
  for (Kernel::Transfer &output : next.outputs)
    renumber(output.value);
  for (Kernel::Fold &fold : next.folds)
    llvm::for_each(fold.factors, renumber);
  llvm::append_range(pass.maps, next.maps);
  llvm::append_range(pass.outputs, next.outputs);
  llvm::append_range(pass.folds, next.folds);
}

/// Gives each kernel the number of turns that must follow its own. Kernels that
/// have rows take the odd turns. Each runs as late as it can, and so in one
/// pass with its readers.
static SmallVector<unsigned> countLaterTurns(Steps &steps) {
  const std::vector<Effects> touched(steps.begin(), steps.end());
  auto getLength = [&](size_t index) -> const Extent & {
    return std::get<Kernel>(steps[index]).shape.back();
  };
  SmallVector<unsigned> turns(steps.size());
  for (size_t index = steps.size(); index-- > 0;) {
    const auto &folds = std::get<Kernel>(steps[index]).folds;
    unsigned &turn = turns[index];
    for (size_t later = index + 1; later < steps.size(); ++later) {
      // A fold reads its initial value, and has its result, only when its pass
      // is over.
      const bool canShare =
          getLength(index) == getLength(later) &&
          (folds.empty() ||
           (getLength(index) != 1 &&
            !touched[later].read.contains(folds[0].ref.buffer)));
      if (touched[index].conflictsWith(touched[later], false))
        turn = std::max(turn, turns[later] + !canShare);
    }
    turn += turn % 2 != (getLength(index) != 1);
  }
  return turns;
}

void mergeIntoPasses(Plan &plan, Steps &kernels,
                     function_ref<bool(Buffer *)> isTemporary) {
  Steps steps;
  for (Step &step : std::exchange(kernels, {}))
    splitOffFolds(plan, std::move(std::get<Kernel>(step)), steps);
  localizeTemporaries(plan, steps, isTemporary);

  const SmallVector<unsigned> turns = countLaterTurns(steps);
  for (unsigned turn = *llvm::max_element(turns) + 1; turn-- > 0;) {
    const size_t first = kernels.size();
    for (auto [step, own] : llvm::zip(steps, turns)) {
      if (own != turn)
        continue;
      const Kernel &kernel = std::get<Kernel>(step);
      const auto pass =
          llvm::find_if(llvm::drop_begin(kernels, first), [&](Step &other) {
            return std::get<Kernel>(other).shape == kernel.shape;
          });
      if (pass == kernels.end())
        kernels.push_back(step);
      else
        appendKernel(std::get<Kernel>(*pass), kernel);
    }
  }

  Effects all;
  for (Step &step : kernels)
    all.add(step);
  for (Step &step : kernels)
    llvm::erase_if(std::get<Kernel>(step).outputs, [&](const auto &output) {
      return output.ref.buffer->isLocal() &&
             !all.read.contains(output.ref.buffer);
    });
}

} // namespace rnnc
