#!/usr/bin/env python3
"""Runs clang-tidy on the given sources, in one batch for each CMake target.

Loading MLIR's headers takes most of clang-tidy's time, and a batch pays for it once. A batch
is the sources' text, joined, and not a list of #includes, because several checks and warnings
look only at the main file. Findings are reported at their places in the sources.
"""

import argparse
import bisect
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

CLANG_TIDY = ["clang-tidy-22", "--quiet", f"--config-file={Path(__file__).parents[2]}/.clang-tidy"]


@dataclass
class Batch:
    target: str
    directory: str
    flags: tuple[str, ...]
    sources: list[Path] = field(default_factory=list)


def sources_of(unit: Path) -> Iterator[Path]:
    """The sources that a translation unit stands for: several, in a unity build."""
    if unit.parent.name == "Unity":
        yield from map(Path, re.findall(r'#include "(.*)"', unit.read_text()))
    else:
        yield unit


def find_batches(build: Path, wanted: set[Path]) -> list[Batch]:
    batches: dict[tuple[str, tuple[str, ...]], Batch] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        output = words.index("-o")
        target, flags = Path(words[output + 1].split(".dir/")[0]).name, tuple(words[1:output])
        batch = batches.setdefault((target, flags), Batch(target, entry["directory"], flags))
        batch.sources += (s for s in sources_of(Path(entry["file"])) if s.resolve() in wanted)
    return [batch for batch in batches.values() if batch.sources]


def run(*arguments: str | Path, directory: str | None = None) -> tuple[bool, str]:
    result = subprocess.run(
        [*CLANG_TIDY, *arguments],
        cwd=directory,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return result.returncode == 0, result.stdout


def check_batch(batch: Batch, joined: Path) -> tuple[bool, str]:
    text, lines_before = "", []
    for source in batch.sources:
        lines_before.append(text.count("\n"))
        text += source.read_text() + "\n"
    joined.write_text(text)

    def locate(place: re.Match[str]) -> str:
        index = bisect.bisect_left(lines_before, int(place[1])) - 1
        return f"{batch.sources[index]}:{int(place[1]) - lines_before[index]}"

    folders = sorted({f"-iquote{source.parent}" for source in batch.sources})
    passed, report = run(joined, "--", *batch.flags, *folders, directory=batch.directory)
    return passed, re.sub(rf"{re.escape(str(joined))}:(\d+)", locate, report)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-p", dest="build", type=Path, default=Path("build"))
    parser.add_argument("-j", dest="jobs", type=int, default=os.cpu_count())
    parser.add_argument("sources", type=Path, nargs="+")
    options = parser.parse_args()

    build = options.build.resolve()
    wanted = {source.resolve() for source in options.sources}
    batches = find_batches(build, wanted)
    batches.sort(key=lambda batch: -sum(source.stat().st_size for source in batch.sources))
    unbatched = wanted - {source.resolve() for batch in batches for source in batch.sources}
    (build / "tidy").mkdir(exist_ok=True)

    status = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        jobs = [
            pool.submit(check_batch, batch, build / "tidy" / f"{index}-{batch.target}.cpp")
            for index, batch in enumerate(batches)
        ]
        jobs += [pool.submit(run, "-p", build, source) for source in sorted(unbatched)]
        for job in jobs:
            passed, report = job.result()
            print(report, end="", flush=True)
            status |= not passed
    return status


if __name__ == "__main__":
    sys.exit(main())
