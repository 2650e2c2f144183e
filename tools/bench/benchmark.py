"""Races rnnc against ONNX Runtime, oneDNN, OpenVINO and tract, and writes the results to docs/."""

import argparse
import json
import logging
import re
import sys
import tempfile
from pathlib import Path

from racing import Declined, build_peers, race, run
from report import Results, draw_chart, format_times, write_costs, write_page
from state_spaces import STATE_SPACES
from workloads import LAYERS, Workload, find_models

ROOT = Path(__file__).resolve().parents[2]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    add = parser.add_argument
    add("--threads", type=int, default=1, metavar="N", help="for every contender; by default 1")
    add(
        "--models",
        type=Path,
        nargs="+",
        default=[],
        metavar="DIR",
        help="more models, each a folder with model.onnx and test_data_set_N/input_N.pb, "
        "or a folder of those",
    )
    add("--only", metavar="PATTERN", help="just the rows whose class or name has this in it")
    add("--out", type=Path, metavar="DIR", help="where to write; docs/, or with --only nowhere")
    add("--rnnc", type=Path, default=ROOT / "build/bin/rnnc", help="the compiler")
    add("--peers", type=Path, default=ROOT / ".peers", metavar="DIR", help="where the peers are")
    arguments = parser.parse_args()
    if arguments.threads < 1:
        parser.error("--threads needs a number from 1")
    for folder in arguments.models:
        if not find_models(folder):
            parser.error(f"{folder} has no model.onnx with a test_data_set_N beside it")
    return arguments


def measure_machine(rnnc: Path, folder: Path) -> tuple[str, float]:
    """Return the processor's name, and the peak rate of one core."""
    LAYERS[0].write(folder)
    report = json.loads(run(rnnc, "bench", folder / "model.onnx", "--seconds", 0, "--json"))
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{names[0]} ({report['cpu']})" if names else report["cpu"], report["peak_gflops"]


def main() -> None:
    arguments = parse_arguments()
    logging.disable()  # ONNX Runtime's quantiser gives advice for each model.
    threads, rnnc = arguments.threads, arguments.rnnc.resolve()
    saved = [model for folder in arguments.models for model in find_models(folder)]
    workloads: list[Workload] = [*LAYERS, *STATE_SPACES, *saved]
    if arguments.only:
        workloads = [w for w in workloads if re.search(arguments.only, f"{w.group} {w.name}")]
    if not workloads:
        sys.exit(f"no row matches {arguments.only!r}")

    with tempfile.TemporaryDirectory(prefix="rnnc-bench-") as scratch:
        peers = build_peers(arguments.peers.resolve(), Path(scratch))
        results = Results([], peers, threads, *measure_machine(rnnc, Path(scratch)))
        line = "{:19}{:36}" + "{:>15}" * (len(results.names) + 2)
        print(line.format("microseconds", "", *results.names, "limit", "speed-up"))
        for work in workloads:
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                try:
                    row = race(work, rnnc, peers, Path(folder), threads)
                except Declined as reason:
                    sys.exit(f"{work.name}: {reason}")
            if "rnnc" in row.declined:
                sys.exit(f"{work.name}: rnnc: {row.declined['rnnc']}")
            if len(row.nanoseconds) < 2:
                print(f"{work.name} is left out, since no peer runs it", file=sys.stderr)
                continue
            results.rows.append(row)
            print(line.format(*format_times(results, row)), flush=True)

    if out := arguments.out or (not arguments.only and ROOT / "docs"):
        stem = "benchmark" if threads == 1 else f"benchmark-{threads}-threads"
        command = "tools/dev bench" + (f" --threads {threads}" if threads > 1 else "")
        command += " --models DIR" if saved else ""
        out.mkdir(parents=True, exist_ok=True)
        (out / f"{stem}.svg").write_text(draw_chart(results))
        (out / f"{stem}.csv").write_text(write_costs(results))
        (out / f"{stem}.md").write_text(write_page(results, stem, command))
        print(f"Wrote {out / stem}.md, {stem}.svg and {stem}.csv")


if __name__ == "__main__":
    main()
