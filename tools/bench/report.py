"""Writes the benchmark's results as a page of Markdown and a chart."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from xml.sax.saxutils import escape

from racing import DENSE_RNNC, INT8_TOLERANCE, ROUND_SECONDS, ROUNDS, TOLERANCE, Contender, Row

# Told apart with any colour vision, on a white page or a dark one.
COLOURS = ["#d55e00", "#0072b2", "#56b4e9", "#009e73", "#999999", "#e69f00"]
FEWEST_FOR_MEDIAN = 5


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
        f"{round_off(statistics.geometric_mean(speed_ups))}x",
        f"{round_off(statistics.median(speed_ups))}x",
        f"{round_off(min(speed_ups))}x",
        f"{statistics.geometric_mean(shares):.0%}" if shares else "-",
    ]


def format_costs(results: Results, row: Row) -> list[str]:
    firsts = [
        round_off(row.first_seconds[name] * 1e3) if name in row.nanoseconds else "-"
        for name in results.names[:-1]
    ]
    sizes = [format_bytes(row.archive_bytes), format_bytes(row.code_bytes)]
    return [row.name, f"{row.compile_seconds:.2f} s", *sizes, *firsts]


def write_page(results: Results, chart: str, command: str) -> str:
    names, rows = results.names, results.rows
    summaries = [summarise(results, *group) for group in results.groups.items()]
    times = [format_times(results, row) for row in rows]
    costs = [format_costs(results, row) for row in rows]
    sizes = [[peer.name, peer.version, format_bytes(peer.size)] for peer in results.peers]
    turn = f"{ROUND_SECONDS * 1e3:.0f} ms"
    return f"""\
# Benchmark on {results.cores}

`{command}` writes this page. It ran on {results.machine}, where a core reaches
{results.peak_gflops:.0f} GFLOP/s. [Performance](performance.md) says what bounds each class.

![The speed of each contender, by class of model]({chart})

A speed-up is over the fastest peer on each model. Means are geometric. The limit is the time of a
model's multiply-adds alone, at that peak rate on every thread.

{table(["Class", "Mean speed-up", "Median", "Least", "Part of the limit reached"], summaries, 1)}

## Microseconds a call

A dash is a model that the peer does not run. oneDNN runs only single layers, and tract only on one
thread. In integers the peer is ONNX Runtime, and for pruned weights also rnnc on the whole layer.

{table(["Class", "Model", *names, "Limit", "Speed-up"], times, 2)}

## Compile time, size, and milliseconds to the first result

The archive holds the weights, and is all that an application ships. The first result is timed
once, from the start of a process, with the files in the page cache.

{table(["Model", "Compile", "Archive", "Its code", *names[:-1]], costs, 1)}

A peer needs the model's file and its own libraries, here without those that they depend on:

{table(["Peer", "Version", "Libraries"], sizes, 2)}

## Method

Each contender is called from C, in a process of its own, with every shape fixed.
A peer that fails on a whole model with fixed shapes gets it as it was saved instead.
rnnc compiles for `native`, with a scalar integer input, such as a sample rate, as a constant. The
contenders take {ROUNDS} turns of at least {turn} each, and a time is the median.
The first and the last answer of each must be within {TOLERANCE:g} of ONNX Runtime's with
its optimisations off, times the larger of 1 and the output's largest value.
Single layers have random weights, and start from a state that is not zero.

Three classes are in integers, with a tolerance of {INT8_TOLERANCE:g}. ONNX Runtime runs the
file that its `quantize_dynamic` makes, which leaves a GRU in floats.

| Class | What rnnc gets |
|---|---|
| int8 | The float model, and `--weights int8` |
| quantised files | ONNX Runtime's file, and no flag |
| pruned | As for int8, with a third of the blocks of 8 units by 4 inputs kept |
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
