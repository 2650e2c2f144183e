// Prints a plan. In a kernel, `i0`, `i1`... are the positions along its axes,
// and `k0`, `k1`... those along the depth of a sum.

#include "codegen/plan/Dependence.h"

#include "mlir/Support/IndentedOstream.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace rnnc {

/// Spells an array as `work3[64 * %2 + i1]`.
static std::string spell(const Ref &ref, ArrayRef<Extent> shape = {},
                         ArrayRef<Extent> depth = {}) {
  Extent offset = ref.layout.offset;
  const Extent *stride = ref.layout.strides.begin();
  for (auto [prefix, extents] : {std::pair("i", shape), std::pair("k", depth)})
    for (auto [axis, extent] : llvm::enumerate(extents))
      offset +=
          *stride++ *
          (extent == 1 ? 0 : Extent::symbol(prefix + std::to_string(axis)));
  return ref.buffer->getName() + "[" + offset.str() + "]";
}

/// The user's name for a node, as a comment that cannot break its line.
static std::string spellOrigin(LocationAttr origin) {
  std::string text;
  llvm::raw_string_ostream os(text);
  if (const std::string node = getNodeName(origin); !node.empty())
    llvm::printEscapedString(node, os << " // ");
  return text;
}

static std::string spellStatus(int status) {
  return status ? ", or fail with " + std::to_string(status) : "";
}

namespace {
class PlanPrinter {
public:
  explicit PlanPrinter(raw_ostream &out) : os(out) {}

  void printBuffers(Plan &plan);
  /// Prints `title { steps }`, unless there are none.
  void printList(StringRef title, Steps &steps);

private:
  template <typename... Parts> void say(const char *format, Parts &&...parts) {
    os << llvm::formatv(format, std::forward<Parts>(parts)...);
  }
  void printStep(Step &step);
  void printTitle(Step &step);
  void printKernel(const Kernel &kernel);
  void printScan(Scan &scan);
  void printTransform(const Transform &transform);

  raw_indented_ostream os;
};
} // namespace

void PlanPrinter::printBuffers(Plan &plan) {
  DenseSet<const Buffer *> used;
  plan.walk([&](Step &step) {
    step.forEachRef([&](Ref &ref) { used.insert(ref.buffer); });
  });
  for (const Buffer &buffer : plan.buffers) {
    if (!used.contains(&buffer))
      continue;
    os << buffer.getName() << ": " << buffer.element
       << formatShape(buffer.shape);
    if (buffer.kind == Buffer::Kind::Workspace && !plan.slots.empty())
      say(" in slot {0} at {1}", buffer.slot, buffer.offset);
    if (buffer.kind == Buffer::Kind::Input)
      say(" is {0}\n", plan.interface.inputs[buffer.index].cName);
    else if (buffer.kind == Buffer::Kind::Output)
      say(" is {0}\n", plan.interface.outputs[buffer.index].cName);
    else
      os << spellOrigin(buffer.origin) << "\n";
  }
}

void PlanPrinter::printKernel(const Kernel &kernel) {
  auto at = [&](const Ref &ref) { return spell(ref, kernel.shape); };
  for (const Kernel::Transfer &input : kernel.inputs)
    say("v{0} = {1}\n", input.value, at(input.ref));
  for (const Kernel::Sum &sum : kernel.sums) {
    say("v{0} = {1}{2}\n", sum.value, stringifyCombiner(sum.combiner),
        sum.init ? " to " + at(sum.init) : "");
    for (const Kernel::Term &term : sum.terms) {
      say("  over {0}: {1}", formatShape(term.depth),
          spell(term.lhs, kernel.shape, term.depth));
      if (term.rhs)
        os << " * " << spell(term.rhs, kernel.shape, term.depth);
      if (term.offsets)
        os << ", from " << at(term.offsets);
      if (term.rhsScale)
        say(", scaled by {0}{1}",
            term.lhsScale ? at(term.lhsScale) + " * " : "", at(term.rhsScale));
      if (term.dot)
        say(", {0} at a time", term.dot->depth);
      else if (term.roundsOperand)
        os << ", may round";
      if (term.headStart)
        os << ", head start in " << at(term.headStart);
      os << (term.hoisted ? ", needs no state\n" : "\n");
    }
  }
  for (Kernel::Map map : kernel.maps) {
    say("v{0} = map", map.value);
    for (unsigned operand : map.operands)
      os << " v" << operand;
    os << ":";
    for (Operation &op : map.op.getBody()->without_terminator())
      os << " " << op.getName().stripDialect();
    os << "\n";
  }
  for (const Kernel::Transfer &output : kernel.outputs)
    say("{0} = v{1}\n", at(output.ref), output.value);
  for (const Kernel::Fold &fold : kernel.folds)
    say("{0} = {1}{2} along the row: v{3:$[ * v]}\n", at(fold.ref),
        stringifyCombiner(fold.combiner),
        fold.init ? " to " + at(fold.init) : "",
        llvm::make_range(fold.factors.begin(), fold.factors.end()));
}

void PlanPrinter::printScan(Scan &scan) {
  say("position {0}, parity {1}\n", scan.position, scan.parity);
  if (scan.wave)
    say("wave of {0} steps from {1}\n", scan.wave->size, scan.wave->first);
  if (scan.lengths)
    say("lengths {0}\n", spell(scan.lengths, scan.sequences));
  for (const Ref &carry : scan.carries)
    os << "carry " << carry.buffer->getName()
       << (carry.buffer->isLocal()     ? ": "
           : carry.buffer->parity == 0 ? ": in place, "
                                       : ": 2 halves of ")
       << carry.buffer->element << formatShape(getCarryShape(carry)) << "\n";
  printList(llvm::formatv("hoisted for {0} steps from {1}, in blocks of {2}",
                          scan.blockSize, scan.blockStart, scan.blockSteps)
                .str(),
            scan.hoisted);
  printList(scan.hasSerialSteps ? "body, on one thread" : "body", scan.body);
  printList("hold", scan.hold);
}

void PlanPrinter::printTitle(Step &step) {
  step.visit(llvm::makeVisitor(
      [&](Kernel &s) {
        say("kernel {0}{1}{2}{3}", formatShape(s.shape),
            s.keepsSubnormals ? ", with subnormals" : "",
            s.inFixedPoint ? ", in fixed point" : "",
            s.isWrittenOut ? ", written out" : "");
      },
      [&](Group &s) {
        say("group{0}", s.clock ? ", timed in " + spell(s.clock) : "");
      },
      [&](Scan &s) {
        say("scan {0} steps{1}{2}", s.count, s.isReverse ? ", backwards" : "",
            s.isGuarded ? ", guarded, counted in " + s.step.str() : "");
      },
      [&](Loop &s) {
        say("loop {0} to {1} by {2}{3}", s.counter, s.count, s.stride,
            s.runsLayers ? ", over blocks of time" : "");
      },
      [&](Channels &s) { say("channels {0}", formatShape(s.shape)); },
      [&](While &s) {
        say("loop {0} to {1} while {2}", s.counter, s.count, spell(s.guard));
      },
      [&](Let &s) {
        say("let {0} = {1}{2}", s.symbol, s.value,
            s.limit ? ", at most " + s.limit->str() : "");
      },
      [&](Read &s) {
        say("read {0} = {1} in {2}..{3}{4}", s.symbol, spell(s.source), s.low,
            s.high, spellStatus(s.status));
      },
      [&](Write &s) { say("write {0} = {1}", spell(s.target), s.value); },
      [&](Branch &s) { say("branch on {0}", spell(s.condition)); },
      [&](Compare &s) {
        say("if {0} <= {1}{2}", s.lhs, s.rhs, spellStatus(s.status));
      },
      [&](Sort &s) {
        say("sort {0} {1} into {2}", spell(s.keys, s.count),
            s.descending ? "down" : "up", spell(s.order, s.count));
      },
      [&](Transform &s) {
        say("{0}{1} transform {2} of {3} points", s.isInverse ? "inverse " : "",
            s.isReal ? "real" : "complex", formatShape(s.frames), s.length);
      },
      [&](Quantize &s) {
        say("quantize {0} to within {1} into {2}{3}{4}{5}",
            spell(s.source, Extent(s.count)), s.limit, spell(s.target),
            s.scale ? ", scale " + spell(s.scale) : "",
            s.shifts ? ", shifts " + spell(s.shifts) : "",
            s.lowBytes == LowBytes::Never    ? ""
            : s.lowBytes == LowBytes::Always ? ", with low bytes"
                                             : ", with low bytes if uneven");
      },
      [&](Team &s) {
        say("team of {0}, if {1} >= {2}", s.width, s.size, s.leastSize);
      },
      [&](Phase &) { os << "phase"; }, [&](Launch &) { os << "launch"; },
      [&](Upload &s) {
        say("upload {0} to {1}", s.source ? s.source->getName() : "zeros",
            s.target.buffer->getName());
      }));
}

/// `k0` runs along the points, and `k1` along their parts.
void PlanPrinter::printTransform(const Transform &transform) {
  auto at = [&](const Ref &ref) {
    return spell(ref, transform.frames, {transform.length, 2});
  };
  say("{0} = {1}{2}\n", at(transform.output),
      transform.givesPower ? "power of " : "", at(transform.input));
  if (transform.window)
    say("window {0}\n", at(transform.window));
}

void PlanPrinter::printStep(Step &step) {
  printTitle(step);
  bool hasBody = step.getIf<Kernel>() || step.getIf<Transform>();
  step.forEachBody([&](Steps &body) { hasBody |= !body.empty(); });
  os << (hasBody ? " {" : "") << spellOrigin(step.origin) << "\n";
  if (!hasBody)
    return;
  os.indent();
  if (step.schedule)
    step.schedule->print(os);
  step.visit(llvm::makeVisitor([&](Kernel &kernel) { printKernel(kernel); },
                               [&](Scan &scan) { printScan(scan); },
                               [&](Transform &own) { printTransform(own); },
                               [&](Branch &branch) {
                                 printList("then", branch.then);
                                 printList("else", branch.otherwise);
                               },
                               [&](auto &) {
                                 step.forEachChild(
                                     [&](Step &inner) { printStep(inner); });
                               }));
  os.unindent() << "}\n";
}

void PlanPrinter::printList(StringRef title, Steps &steps) {
  if (steps.empty())
    return;
  os << title << " {\n";
  os.indent();
  for (Step &step : steps)
    printStep(step);
  os.unindent() << "}\n";
}

void printPlan(Plan &plan, raw_ostream &os) {
  PlanPrinter printer(os);
  printer.printBuffers(plan);
  for (auto [name, list] : plan.getLists())
    printer.printList(name, *list);
}

} // namespace rnnc
