"""Writes the benchmark's results as a page of Markdown, a chart and a CSV file of costs."""

import csv
import io
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from xml.sax.saxutils import escape

from racing import DENSE_RNNC, INT8_TOLERANCE, ROUND_SECONDS, ROUNDS, TOLERANCE, Contender, Row

# Told apart with any colour vision, on a white page or a dark one.
COLOURS = ["#d55e00", "#0072b2", "#56b4e9", "#009e73", "#999999", "#e69f00"]
FEWEST_FOR_MEDIAN = 5
# What takes most of rnnc's time in each class.
BOTTLENECKS = {
    "one step": "Loading each weight for a single multiply-add, and the call's checks",
    "small": "The activations, which take as many instructions as the products",
    "medium": "The activations, and reading the recurrent weights from the cache",
    "large": "Reading the recurrent weights from the third cache or from memory",
    "batched": "Multiply-adds, as in ONNX Runtime",
    "tiny": "The activations, and each step's wait for the one before",
    "int8": "Reading the weights for one step, and the dot products for more",
    "quantised files": "The same as for int8",
    "pruned": "Reading the blocks, and the activations, which pruning does not shorten",
    "state-space scans": "An exponential (Mamba) or five multiply-adds (RWKV-7) per element",
    "state-space layers": "The multiply-adds of the dense products",
    "whole models": "It varies. Graphs of many small nodes gain the most",
}


@dataclass
class Results:
    rows: list[Row]
    peers: list[Contender]
    threads: int
    machine: str
    # Of one core.
    peak_gflops: float

    @property
    def names(self) -> list[str]:
        return ["rnnc", *(peer.name for peer in self.peers), DENSE_RNNC]

    @property
    def groups(self) -> dict[str, list[Row]]:
        return {row.group: [r for r in self.rows if r.group == row.group] for row in self.rows}

    @property
    def cores(self) -> str:
        return "one thread" if self.threads == 1 else f"{self.threads} threads"

    def get_limit(self, row: Row) -> float:
        return 2 * row.multiply_adds / self.peak_gflops / self.threads


def round_off(value: float) -> str:
    """Return three digits, or all those before the point."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def format_bytes(size: int) -> str:
    return f"{round_off(size / 1e6)} MB" if size >= 1e6 else f"{round_off(size / 1e3)} kB"


def table(heads: Sequence[str], rows: Iterable[Sequence[str]], words: int) -> str:
    """The first `words` columns are text, and the rest figures."""
    rule = "|" + "---|" * words + "---:|" * (len(heads) - words)
    lines = ["| " + " | ".join(cells) + " |" for cells in [heads, *rows]]
    return "\n".join([lines[0], rule, *lines[1:]])


def format_times(results: Results, row: Row) -> list[str]:
    cells = [row.group, row.name]
    for name in results.names:
        if name in row.nanoseconds:
            cells.append(round_off(row.nanoseconds[name] / 1e3))
        else:
            cells.append("wrong" if row.declined.get(name, "").startswith("wrong") else "-")
    limit = round_off(results.get_limit(row) / 1e3) if row.multiply_adds else "-"
    return [*cells, limit, f"{round_off(row.speed_up)}x"]


def summarise(results: Results, group: str, rows: list[Row]) -> list[str]:
    speed_ups = [row.speed_up for row in rows]
    shares = [results.get_limit(row) / row.nanoseconds["rnnc"] for row in rows if row.multiply_adds]
    return [
        group,
        BOTTLENECKS[group],
        f"{round_off(statistics.geometric_mean(speed_ups))}x",
        f"{round_off(statistics.median(speed_ups))}x",
        f"{round_off(min(speed_ups))}x",
        f"{statistics.geometric_mean(shares):.0%}" if shares else "-",
    ]


def write_costs(results: Results) -> str:
    """For each model, what it costs to compile, to ship and to start."""
    names = results.names[:-1]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    firsts = [f"First result of {name} (ms)" for name in names]
    writer.writerow(["Class", "Model", "Compile (s)", "Archive", "Its code", *firsts])
    for row in results.rows:
        firsts = [
            round_off(row.first_seconds[name] * 1e3) if name in row.nanoseconds else ""
            for name in names
        ]
        sizes = [format_bytes(row.archive_bytes), format_bytes(row.code_bytes)]
        writer.writerow([row.group, row.name, f"{row.compile_seconds:.2f}", *sizes, *firsts])
    return text.getvalue()


def format_starts(results: Results, name: str) -> str:
    times = [row.first_seconds[name] * 1e3 for row in results.rows if name in row.nanoseconds]
    return f"{round_off(min(times))} to {round_off(max(times))} ms" if times else "-"


def write_page(results: Results, stem: str, command: str) -> str:
    """The chart and the costs lie beside the page, as `stem`.svg and `stem`.csv."""
    rows = results.rows
    summaries = [summarise(results, *group) for group in results.groups.items()]
    summary_heads = ["Class", "What takes rnnc's time", "Mean", "Median", "Least", "Limit reached"]
    times = [format_times(results, row) for row in rows]
    peers = [
        [peer.name, peer.version, format_bytes(peer.size), format_starts(results, peer.name)]
        for peer in results.peers
    ]
    compiles, codes = [row.compile_seconds for row in rows], [row.code_bytes for row in rows]
    compiling = f"{min(compiles):.2f} to {max(compiles):.2f} s"
    code = f"{format_bytes(min(codes))} to {format_bytes(max(codes))}"
    turn = f"{ROUND_SECONDS * 1e3:.0f} ms"
    return f"""\
# Benchmark on {results.cores}

`{command}` races rnnc against other runtimes, its *peers*, and writes this page.
It ran on {results.machine}, where one core peaks at {results.peak_gflops:.0f} GFLOP/s.

![The speed of each contender, by class of model]({stem}.svg)

This table gives rnnc's speed-up over the fastest peer on each model, with geometric means. \
A model's *limit* is the
time that its multiply-adds alone would take at the peak rate. \
The last column divides that by rnnc's time.

{table(summary_heads, summaries, 2)}

## Microseconds a call

"LSTM 24→32" has 24 inputs and 32 units. \
A dash means that the peer does not run that model. oneDNN runs
only single layers, and tract runs only on one thread.

{table(["Class", "Model", *results.names, "Limit", "Speed-up"], times, 2)}

## Compile time, size and start-up

rnnc compiled each model in {compiling}, into {code} of code. An application ships only that
code and the weights. From the start of a process, the first result took \
{format_starts(results, "rnnc")}, timed once with the files in
the page cache. [{stem}.csv]({stem}.csv) has these figures for each model. \
A peer also needs its own libraries:

{table(["Peer", "Version", "Libraries, without their dependencies", "First result"], peers, 2)}

## Method

Each contender is called from C, in a process of its own, with every shape fixed. \
A peer that fails on a whole model
with fixed shapes gets it as it was saved. rnnc compiles for `native`, \
and takes a scalar integer input, such as a
sample rate, as a constant. The contenders take {ROUNDS} turns of at least {turn} each, \
and a time is the median. Single
layers have random weights, and start from a state that is not zero.

Each contender's first and last answers must be within {TOLERANCE:g} of unoptimised \
ONNX Runtime's, scaled by the output's
largest value if that is above 1. Otherwise the table says "wrong".

Three classes compute in integers, with a tolerance of {INT8_TOLERANCE:g}. \
There ONNX Runtime runs the file that its
`quantize_dynamic` makes, which leaves a GRU in floats. \
For *quantised files*, rnnc compiles that same file. For *int8*,
it compiles the float model with `--weights int8`. \
For *pruned*, it does so with only a third of the blocks of 8 units
by 4 inputs kept, and its own time on the unpruned layer counts as a peer.
"""


def draw_chart(results: Results) -> str:
    """For each class, each contender's mean speed beside ONNX Runtime's."""
    panel_width, bar, columns, margin = 290, 19, 3, 16
    panel_height = bar * (len(results.names) - 1) + 44
    parts: list[str] = []

    def label(x: float, y: float, text: str, style: str = "") -> None:
        parts.append(f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(text)}</text>')

    label(margin, 26, f"Speed on {results.cores}, where ONNX Runtime is 1", 'font-size="16"')
    label(margin, 45, f"{results.machine}. Longer is faster.", 'fill="#666"')
    for index, (group, rows) in enumerate(results.groups.items()):
        left = margin + index % columns * panel_width
        top = 76 + index // columns * panel_height
        label(left, top, group.capitalize(), 'font-weight="bold"')
        rows = [row for row in rows if "ONNX Runtime" in row.nanoseconds]
        ratios = {
            name: [
                row.nanoseconds["ONNX Runtime"] / row.nanoseconds[name]
                for row in rows
                if name in row.nanoseconds
            ]
            for name in results.names
        }
        speeds = {name: statistics.geometric_mean(some) for name, some in ratios.items() if some}
        for place, (name, speed) in enumerate(speeds.items()):
            y, length = top + 8 + place * bar, 95 * speed / max(speeds.values())
            colour = COLOURS[results.names.index(name)]
            label(left + 88, y + 12, name, 'text-anchor="end"')
            size = f'width="{length:.1f}" height="{bar - 4}"'
            parts.append(f'<rect x="{left + 94}" y="{y}" {size} fill="{colour}"/>')
            ran = "" if len(ratios[name]) == len(rows) else f" ({len(ratios[name])} of {len(rows)})"
            if name == "rnnc" and len(rows) >= FEWEST_FOR_MEDIAN:
                ran = f" (median {statistics.median(ratios[name]):.1f})"
            label(left + 99 + length, y + 12, f"{speed:.{1 if speed >= 1 else 2}f}{ran}")

    width = 2 * margin + columns * panel_width
    height = 56 + math.ceil(len(results.groups) / columns) * panel_height
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
            f'width="{width}" font-family="sans-serif" font-size="12" fill="#222">',
            f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )
