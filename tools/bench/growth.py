"""Measure how the CPU time and peak memory of `rnnc compile` grow with the size of a graph.

Each family of graphs strains another part of the compiler. The figures are those of one run, as
the kernel counts them: user plus system time, and the largest resident set. It needs GNU time.

These figures are for the target native, from a -O1 build of rnnc on a busy Zen 3:

    Graph                                         20,000 nodes      200,000 nodes
    An LSTM written out step by step              1.0 s, 140 MiB    8.1 s, 430 MiB
    The same, stored in random order              0.9 s, 140 MiB    8.4 s, 433 MiB
    An unrolled cell with irregular steps         5.8 s, 212 MiB
    A chain of transposes and reshapes            1.9 s, 164 MiB    20 s, 639 MiB
    A chain of elementwise operators              8.7 s, 217 MiB
    A chain of dense layers                       7.9 s, 247 MiB    75 s, 1452 MiB
    GRU and dense layers over a run-time length   19 s, 269 MiB
    Dense layers side by side                     17 s, 257 MiB
    Products that are added up one by one         14 s, 261 MiB
"""

import argparse
import random
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH = 8


class Graph:
    """A model under construction, whose tensors are named as they are made."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[str] = []
        self.random = random.Random(0)
        self.numbers = np.random.default_rng(0)

    def input(self, *shape: int | str) -> str:
        name = f"x{len(self.inputs)}"
        self.inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def constant(self, value: Any) -> str:
        name = f"k{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def weights(self, *shape: int) -> str:
        return self.constant(self.numbers.uniform(-0.4, 0.4, shape).astype(np.float32))

    def split(self, kind: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        names = [f"v{len(self.nodes)}_{index}" for index in range(count)]
        self.nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return names

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.split(kind, 1, *inputs, **attributes)[0]

    def dense(self, x: str) -> str:
        product = self.op("MatMul", x, self.weights(WIDTH, WIDTH))
        return self.op("Tanh", self.op("Add", product, self.weights(WIDTH)))

    def save(self, path: Path) -> Path:
        outputs = [helper.make_tensor_value_info(y, TensorProto.FLOAT, None) for y in self.outputs]
        graph = helper.make_graph(self.nodes, path.stem, self.inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", 17)]
        onnx.save(helper.make_model(graph, ir_version=8, opset_imports=opsets), path)
        return path


def unrolled_lstm(g: Graph, nodes: int) -> None:
    """An LSTM written out step by step, as PyTorch's dynamo exporter does"""
    steps = nodes // 15
    wx = g.op("MatMul", g.input(steps, 1, WIDTH), g.weights(WIDTH, 4 * WIDTH))
    r, bias, first = g.weights(WIDTH, 4 * WIDTH), g.weights(4 * WIDTH), g.constant([0])
    h, c, frames = g.input(1, 1, WIDTH), g.input(1, 1, WIDTH), []
    for step in range(steps):
        row = g.op("Slice", wx, g.constant([step]), g.constant([step + 1]), first)
        gates = g.op("Add", g.op("Add", g.op("MatMul", h, r), bias), row)
        i, f, u, o = g.split("Split", 4, gates, axis=2)
        kept = g.op("Mul", g.op("Sigmoid", f), c)
        c = g.op("Add", kept, g.op("Mul", g.op("Sigmoid", i), g.op("Tanh", u)))
        h = g.op("Mul", g.op("Sigmoid", o), g.op("Tanh", c))
        frames.append(g.op("Squeeze", h, first))
    g.outputs += [g.op("Concat", *frames, axis=0), h, c]


def shuffled(g: Graph, nodes: int) -> None:
    """The same, with its nodes stored in random order"""
    unrolled_lstm(g, nodes)
    g.random.shuffle(g.nodes)


def irregular(g: Graph, nodes: int) -> None:
    """An unrolled cell in which one step of seven, at random, has another activation"""
    steps = nodes // 5
    x, h, r = g.input(steps, 1, WIDTH), g.input(1, WIDTH), g.weights(WIDTH, WIDTH)
    frames = []
    for step in range(steps):
        gate = g.op("Add", g.op("MatMul", h, r), g.op("Gather", x, g.constant(step)))
        h = g.op("Tanh" if g.random.randrange(7) else "Sigmoid", gate)
        frames.append(g.op("Neg", h))
    g.outputs.append(g.op("Concat", *frames, axis=0))


def elementwise(g: Graph, nodes: int) -> None:
    """A chain of elementwise operators in random order"""
    x = y = g.input(1, WIDTH)
    for _ in range(nodes):
        kind = g.random.choice(["Add", "Sub", "Mul", "Max", "Neg", "Abs", "Relu", "Tanh"])
        y = g.op(kind, y, x) if kind in ("Add", "Sub", "Mul", "Max") else g.op(kind, y)
    g.outputs.append(y)


def dense(g: Graph, nodes: int) -> None:
    """A chain of dense layers, each with its own weights"""
    y = g.input(1, WIDTH)
    for _ in range(nodes // 3):
        y = g.dense(y)
    g.outputs.append(y)


def recurrent(g: Graph, nodes: int) -> None:
    """A stack of GRU layers with dense ones between, over a run-time length"""
    y, axis = g.input("time", 1, WIDTH), g.constant([1])
    while len(g.nodes) < nodes:
        w, r = (g.weights(1, 3 * WIDTH, WIDTH) for _ in range(2))
        y = g.op("Squeeze", g.op("GRU", y, w, r, hidden_size=WIDTH), axis)
        for _ in range(32):
            y = g.dense(y)
    g.outputs.append(y)


def branches(g: Graph, nodes: int) -> None:
    """Dense layers side by side over a run-time batch, joined by one Concat"""
    x = g.input("batch", WIDTH)
    g.outputs.append(g.op("Concat", *(g.dense(x) for _ in range(nodes // 3)), axis=1))


def total(g: Graph, nodes: int) -> None:
    """Products side by side that are added up one by one"""
    x = g.input(1, WIDTH)
    y, *terms = (g.op("MatMul", x, g.weights(WIDTH, WIDTH)) for _ in range(nodes // 2))
    for term in terms:
        y = g.op("Add", y, term)
    g.outputs.append(y)


def views(g: Graph, nodes: int) -> None:
    """A chain of transposes and reshapes"""
    y = g.input(2, 3, 4)
    shapes = [g.constant(shape) for shape in ([2, 3, 4], [4, 2, 3], [3, 4, 2], [1, 6, 4])]
    for _ in range(nodes // 2):
        y = g.op("Transpose", y, perm=g.random.sample(range(3), 3))
        y = g.op("Reshape", y, g.random.choice(shapes))
    g.outputs.append(y)


def ports(g: Graph, nodes: int) -> None:
    """Dense layers with an input and an output for every 30 nodes"""
    for _ in range(nodes // 30):
        y = g.input(1, WIDTH)
        for _ in range(10):
            y = g.dense(y)
        g.outputs.append(y)


FAMILIES: dict[str, Callable[[Graph, int], None]] = {
    family.__name__: family
    for family in (
        unrolled_lstm,
        shuffled,
        irregular,
        elementwise,
        dense,
        recurrent,
        branches,
        total,
        views,
        ports,
    )
}


def make_model(family: str, nodes: int, folder: Path) -> Path:
    graph = Graph()
    FAMILIES[family](graph, nodes)
    return graph.save(folder / f"{family}_{nodes}.onnx")


def make_heavy_model(gigabytes: float, folder: Path) -> Path:
    """Write one LSTM whose R, in external data, has about this size."""
    hidden = round((gigabytes * 1e9 / 16) ** 0.5)
    g, path = Graph(), folder / f"heavy_{gigabytes}.onnx"
    data = path.with_suffix(".data")
    with data.open("wb") as file:
        for _ in range(4):
            gate = g.numbers.random((hidden, hidden), np.float32)
            ((gate - 0.5) * hidden**-0.5).tofile(file)
    r = TensorProto(name="R", data_type=TensorProto.FLOAT, dims=[1, 4 * hidden, hidden])
    r.data_location = TensorProto.EXTERNAL
    r.external_data.add(key="location", value=data.name)
    g.constants.append(r)
    x, w = g.input("time", 1, WIDTH), g.weights(1, 4 * hidden, WIDTH)
    g.outputs.append(g.op("LSTM", x, w, r.name, hidden_size=hidden))
    return g.save(path)


def measure(command: list[str | Path]) -> str:
    # A child's peak starts from the size of the process that forked it, so `time` does that.
    with tempfile.NamedTemporaryFile("r") as report:
        timed = ["time", "--output", report.name, "--format", "%U %S %M", *command]
        done = subprocess.run(timed, capture_output=True, text=True, check=False)
        if done.returncode:
            return f"exit status {done.returncode} {done.stderr.strip()[:200]}"
        user, system, kibibytes = map(float, report.read().split())
    return f"{user + system:.1f} s, {kibibytes / 1024:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=", ".join(FAMILIES))
    parser.add_argument("--nodes", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--gigabytes", type=float, nargs="+", help="grow the weights instead")
    parser.add_argument("--rnnc", default=Path(__file__).parents[2] / "build/bin/rnnc")
    parser.add_argument("--flags", default="", help="more flags for rnnc compile")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the models in DIR")
    options = parser.parse_args()
    if unknown := set(options.families) - set(FAMILIES):
        parser.error(f"no family is called {unknown.pop()}")

    def compile_model(make: Callable[[Path], Path]) -> str:
        with tempfile.TemporaryDirectory() as folder:
            model = make(options.keep or Path(folder))
            return measure([options.rnnc, "compile", model, "-o", folder, *options.flags.split()])

    if options.gigabytes:
        for size in options.gigabytes:
            print(f"{size} GB:", compile_model(partial(make_heavy_model, size)), flush=True)
        return
    print("| Graph |", " | ".join(f"{nodes:,} nodes" for nodes in options.nodes), "|")
    print("|---" * (1 + len(options.nodes)) + "|")
    for family in options.families or FAMILIES:
        figures = [compile_model(partial(make_model, family, nodes)) for nodes in options.nodes]
        print(f"| {FAMILIES[family].__doc__} |", " | ".join(figures), "|", flush=True)


if __name__ == "__main__":
    main()
