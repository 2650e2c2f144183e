"""Tries a range of seeds, and leaves a small model of each fault in a folder of its own.

Each seed draws a graph of recurrent layers, matrix states, pruned and quantised products, loops
and branches among random operators. A quarter are streams, which are fed in random chunks. Some
libraries are also called from outside, with guard pages, shared buffers and --step-batch. Narrow
weights are drawn so that their type holds them exactly, which keeps the tolerance tight.

The outcomes are these, of which the last three are faults:

  right         The code, the evaluator and ONNX Runtime agree.
  refused       rnnc refuses the model, as it must a stream that needs the whole future.
  unstable      ONNX Runtime's own answer moves as far when its operands are nudged.
  no answer     ONNX Runtime cannot run the model.
  wrong code    The code differs from the evaluator, or refuses a call that the evaluator takes.
  wrong import  The code and the evaluator agree, and ONNX Runtime differs.
  crashed       There was a crash, an internal error or a hang.
"""

import argparse
import collections
import re
import sys
import tempfile
from pathlib import Path

from differential.cases import TARGETS, Case, draw_case
from differential.choices import Record, shrink
from differential.judge import Outcome, Verdict, judge


def save_smallest(case: Case, outcome: Outcome, targets: list[str], folder: Path) -> Verdict:
    def fails(record: Record) -> bool:
        return judge(draw_case(record, targets), folder).outcome == outcome

    return judge(draw_case(shrink(case.record, fails), targets), folder)


def main() -> int:
    parser = argparse.ArgumentParser(
        "tools/dev differential",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", default=1, help="how many graphs")
    parser.add_argument("--target", action="append", help="draw from these targets only")
    parser.add_argument("--keep", choices=[o.value for o in Outcome], help="save these cases too")
    parser.add_argument("--no-shrink", action="store_true", help="save a fault as it was drawn")
    parser.add_argument("-o", type=Path, default=Path("build/faults"), help="where to save them")
    options = parser.parse_args()
    targets = options.target or TARGETS

    counts = collections.Counter[Outcome]()
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(options.first, options.first + options.count):
            case, folder = draw_case(seed, targets), options.o / str(seed)
            outcome, detail = judge(case, Path(scratch) / "case")
            counts[outcome] += 1
            if outcome.is_fault or outcome.value == options.keep:
                if options.no_shrink:
                    judge(case, folder)
                else:
                    detail = save_smallest(case, outcome, targets, folder).detail
            if outcome != Outcome.RIGHT:
                detail = re.sub(r"\s+", " ", detail)
                print(f"{seed}: {outcome.value}: {case.target} {case.weight_type}: {detail}")
                sys.stdout.flush()
    print(", ".join(f"{count} {outcome.value}" for outcome, count in counts.most_common()))
    return any(outcome.is_fault for outcome in counts)


sys.exit(main())
