"""Tries a range of seeds, and leaves a small model of each fault in a folder of its own."""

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
    parser = argparse.ArgumentParser("tools/dev differential", description=__doc__)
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
