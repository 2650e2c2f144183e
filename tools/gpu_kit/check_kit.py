"""Checks rnnc's GPU code on this machine, races cuDNN, and prints one table.

Needs a C compiler, NumPy, PyTorch and compute-sanitizer. Every part runs in a process of its own
under a time limit, so a crash or a hang costs one row. The table is also saved as results.md, and
all that the parts print as results.log. The parts are these:

  answers    Compares every case, and so every tier, with float64 NumPy. The cases include
             state-space scans, a run-time batch, halves, a scan from global memory, a fallback
             layout, and calls of net_step, net_reset and net_wait. The table marks each case that
             fell back.
  race       Times LSTM and GRU against cuDNN without TF32, for 100 steps, 64 to 1,024 units and
             batches of 1, 8 and 64. Each side gets the better of a plain call and a CUDA graph, by
             CUDA events; only cuDNN may fail to be captured. Some cases also run on a rival tier,
             to test the cost model. The state-space scans are timed alone.
  memcheck,  Run small bidirectional layers with lengths, on every tier, and small state-space
  racecheck  scans, under compute-sanitizer.

`tools/dev gpu-kit --emulated` makes a kit for a rehearsal without a GPU.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

from kit_cases import Case

KIT = Path(__file__).resolve().parent
PARTS = ["answers", "race", "memcheck", "racecheck"]
# The seconds that one process may take, and by when from the start each part must be over.
PATIENCE = {"answers": 60, "race": 240, "memcheck": 60, "racecheck": 60}
DEADLINE = {"answers": 180, "race": 420, "memcheck": 490, "racecheck": 560}
HEADINGS = ["Case", "Layout", "Error", "memcheck", "racecheck"]
HEADINGS += ["rnnc µs", "in a graph", "cuDNN µs", "in a graph", "Speed-up"]


class Kit:
    def __init__(self, folder: Path, pattern: str) -> None:
        index = json.loads((KIT / "kit.json").read_text())
        self.folder, self.start = folder, time.monotonic()
        self.emulated, self.target = index["emulated"], index["target"]
        self.steps, self.device = (3, "cpu") if self.emulated else (100, "cuda")
        self.layouts = {Case(**row["case"]): row["layout"] for row in index["cases"]}
        self.cases = [case for case in self.layouts if pattern in case.name]
        self.results: dict[str, dict[str, Any]] = {case.name: {} for case in self.cases}
        self.log: list[str] = []
        self.failed = False

    def run(self, part: str, *command: object) -> tuple[str, str]:
        """Return what went wrong, if anything, and the standard output."""
        words = [str(word) for word in command]
        seconds = min(PATIENCE[part], DEADLINE[part] - (time.monotonic() - self.start))
        limit = [] if self.emulated else ["timeout", "--signal=KILL", f"{max(seconds, 1):.0f}"]
        done = subprocess.run([*limit, *words], capture_output=True, text=True, check=False)
        self.log.append(f"$ {' '.join(words)[:300]}\n{done.stdout}{done.stderr}")
        if done.returncode == 0:
            return "", done.stdout
        self.failed = True
        lines = (done.stderr or done.stdout).strip().splitlines() or [""]
        cause = "out of time" if done.returncode in (-9, 137) else lines[-1][-60:]
        return f"FAILED: {cause}", done.stdout

    def call_library(self, part: str, case: Case, steps: int, *tool: object) -> tuple[str, str]:
        script, fields = KIT / "kit_library.py", json.dumps(asdict(case))
        return self.run(part, *tool, sys.executable, script, self.folder, steps, fields)

    def call_stream(self, case: Case) -> tuple[str, str]:
        allocator = "cudaMallocAsync" if case.variant == "pool" else "native"
        python = ["env", f"PYTORCH_CUDA_ALLOC_CONF=backend:{allocator}", sys.executable]
        arguments = [self.folder, self.steps, self.device, json.dumps(asdict(case))]
        return self.run("answers", *python, KIT / "kit_stream.py", *arguments)

    def check_answers(self, case: Case) -> None:
        if case.is_stream:
            problem, output = self.call_stream(case)
        else:
            problem, output = self.call_library("answers", case, self.steps)
        self.results[case.name] |= {"answers": problem or output.strip(), "right": not problem}

    def link(self, case: Case) -> None:
        with zipfile.ZipFile(KIT / "libraries.zip") as libraries:
            archive = Path(libraries.extract(f"{case.name}.a", self.folder))
        whole = ["-Wl,--whole-archive", str(archive), "-Wl,--no-whole-archive", "-ldl"]
        shared = ["-shared", "-o", str(archive.with_suffix(".so"))]
        subprocess.run([os.environ.get("CC", "cc"), *shared, *whole], check=True)
        archive.unlink()

    def sanitize(self, tool: str, case: Case) -> None:
        program = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
        problem, _ = self.call_library(
            tool, case, 5, program, "--tool", tool, "--error-exitcode", 9
        )
        self.results[case.name][tool] = problem or "clean"

    def race(self, cases: list[Case]) -> None:
        if not cases:
            return
        fields = json.dumps([asdict(case) for case in cases])
        command = [sys.executable, KIT / "kit_race.py", self.folder, self.steps, self.device]
        problem, output = self.run("race", *command, fields)
        for line in output.splitlines():
            row = json.loads(line)
            self.results[row["name"]] |= row
            self.failed |= not row["agrees"]
        left = [case for case in cases if "ours" not in self.results[case.name]]
        if left and problem:
            # This is the one that ended the process.
            self.results[left.pop(0).name]["race"] = problem
        if self.emulated or time.monotonic() - self.start < DEADLINE["race"]:
            self.race(left)
            return
        for case in left:
            self.results[case.name]["race"] = "FAILED: out of time"
            self.failed = True

    def run_part(self, part: str, pool: ThreadPoolExecutor) -> None:
        good = [case for case in self.cases if self.results[case.name].get("right", True)]
        if part == "answers":
            list(pool.map(self.check_answers, self.cases))
        elif part == "race":
            self.race([case for case in good if not case.awkward])
        elif not self.emulated:
            small = [case for case in good if case.awkward and case.variant in ("", "global")]
            small += [case for case in good if not case.is_layer and case.hidden < 100]
            list(pool.map(lambda case: self.sanitize(part, case), small))

    def describe(self) -> str:
        rows, speed_ups = [HEADINGS, ["---"] * len(HEADINGS)], {}
        for case in self.cases:
            result = self.results[case.name]
            cells = [result.get(key, "") for key in ("answers", "memcheck", "racecheck")]
            times = [*result.get("ours", [None] * 2), *result.get("theirs", [None] * 2)]
            verdict = result.get("race", "")
            if result.get("agrees") and self.emulated:
                times, verdict = [None] * len(times), "not timed"
            elif result.get("agrees") and not case.is_layer:
                verdict = "no peer"
            elif result.get("agrees"):
                ours, theirs = (min(filter(None, result[side])) for side in ("ours", "theirs"))
                speed_ups[case], verdict = theirs / ours, f"{theirs / ours:.2f}"
            elif "agrees" in result:
                verdict = "FAILED: wrong after the timing"
            cells += [f"{value:.1f}" if value else "" for value in times]
            rows.append([case.name, self.layouts[case], *cells, verdict])

        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]
        lines += ["", f"{self.target}, {self.steps} steps a call."]
        for title, batches in (("1 and 8", (1, 8)), ("64", (64,))):
            if some := [v for c, v in speed_ups.items() if c.batch in batches and not c.tier]:
                mean = statistics.geometric_mean(some)
                lines.append(f"Geometric mean of the speed-ups at batch {title}: {mean:.2f}")
        if self.emulated:
            lines.append("This was a rehearsal on the emulator, beside PyTorch on the CPU.")
        verdict = "FAILED; see results.log" if self.failed else "All passed."
        return "\n".join([*lines, verdict if self.log else "FAILED: nothing was run", ""])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", default="", help="run the cases whose names contain this")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("-o", dest="output", type=Path, default=KIT, help="where the results go")
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        kit = Kit(Path(folder), args.only)
        with ThreadPoolExecutor(1 if kit.emulated else 4) as pool:
            list(pool.map(kit.link, kit.cases))
            for part in args.parts:
                print(f"{time.monotonic() - kit.start:4.0f} s: {part}", file=sys.stderr)
                kit.run_part(part, pool)
                (args.output / "results.md").write_text(kit.describe(), encoding="utf-8")
                (args.output / "results.log").write_text("\n".join(kit.log), encoding="utf-8")
    print(kit.describe(), end="")
    return int(kit.failed or not kit.log)


if __name__ == "__main__":
    sys.exit(main())
