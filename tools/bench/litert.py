"""Races LiteRT on TFLite files, and prints a table.

litert.py [--rnnc PROGRAM] [FILE...]

Without files, it makes one of each kind that converters write. The folder test/ must be on
PYTHONPATH.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tflite_files import RELU, File, LiteRt, Type
from tflite_models import (
    Lstm,
    Maker,
    add_looped_layer,
    make_lstm,
    make_streaming_convolutions,
    make_unrolled,
)

ROUNDS, ROUND_SECONDS = 3, 0.1


def make_bidirectional(m: Maker) -> File:
    g = m.graph
    x = g.op("GATHER", m.weights(20, 8), g.input([12, 1], Type("int32")), shape=[12, 1, 8])
    backwards = add_looped_layer(m, g.op("REVERSE_V2", x, [0]), "lstm", 16)
    both = [add_looped_layer(m, x, "lstm", 16), g.op("REVERSE_V2", backwards, [0])]
    return m.finish(m.dense(g.op("CONCATENATION", *both, shape=[12, 1, 32], axis=-1), 3))


def make_conv_gru(m: Maker) -> File:
    g = m.graph
    x = m.conv(g.input([1, 1, 36, 6]), [1, 5], 12, fusedActivationFunction=RELU)
    x = g.op("MAX_POOL_2D", x, padding=1, strideH=1, strideW=2, filterHeight=1, filterWidth=2)
    states = add_looped_layer(m, m.reshape(x, 16, 1, 12), "gru", 16)
    return m.finish(g.op("SOFTMAX", m.dense(g.op("GATHER", states, 15, shape=[1, 16]), 5), beta=1))


def make_fused(m: Maker, steps: int, inputs: int, layers: list[int], outputs: int) -> File:
    x = m.graph.input([1, steps, inputs], m.type)
    for units in layers:
        x = Lstm(units).add(m, x)
    return m.finish(m.dense(m.reshape(x, 1, steps * layers[-1]), outputs))


def make_written_out(m: Maker) -> File:
    x, states = m.graph.input([1, 257]), []
    for _ in range(2):
        x, c = make_lstm(m, x.shape[1], 128)(x, *(m.graph.input([1, 128]) for _ in "hc"))
        states += [x, c]
    return m.finish(m.graph.op("LOGISTIC", m.dense(x, 257)), *states)


def make_files() -> Iterator[tuple[str, File]]:
    yield "Two LSTMs of 16 in WHILE loops, 12 steps", make_bidirectional(Maker(0))
    yield "Convolution and a GRU of 16 in a WHILE, 16 steps", make_conv_gru(Maker(0))
    yield "Fused LSTM of 20, 28 steps", make_fused(Maker(0), 28, 28, [20], 10)
    yield (
        "Two fused LSTMs of 32, 8-bit weights, 10 steps",
        make_fused(Maker(0, "hybrid"), 10, 40, [32, 32], 4),
    )
    yield (
        "Two fused LSTMs of 128, int8, one frame",
        make_fused(Maker(0, "int8"), 1, 257, [128, 128], 257),
    )
    yield "Two cells of 128 written out, 8-bit weights", make_written_out(Maker(0, "hybrid"))
    yield "GRU of 16 unrolled over 24 steps, int8", make_unrolled(Maker(0, "int8"), 24, 6, 16)
    yield (
        "Streaming convolutions, int8",
        make_streaming_convolutions(Maker(0, "int8"), 40, 48, [5, 5, 8, 13]),
    )


def time_litert(file: bytes, xnnpack: bool) -> float:
    """The least nanoseconds of an invocation, over batches of about a millisecond."""
    litert = LiteRt(file, xnnpack=xnnpack)
    litert(litert.draw_inputs(np.random.default_rng(0)))
    timer = timeit.Timer(litert.interpreter.invoke)
    calls = max(int(0.01 / timer.timeit(10)), 1)
    return min(timer.repeat(int(ROUND_SECONDS * 1000), calls)) / calls * 1e9


def race(rnnc: str, path: Path) -> tuple[float, float]:
    """LiteRT's better time, with or without XNNPACK and less Python's share, and rnnc's."""
    empty = Maker(0)
    empty.finish(empty.graph.input([1]))
    python, theirs, ours = [], [], []
    for _ in range(ROUNDS):
        python.append(time_litert(empty.file.to_bytes(), False))
        theirs += [time_litert(path.read_bytes(), xnnpack) for xnnpack in (False, True)]
        command = [rnnc, "bench", str(path), "--json", f"--seconds={ROUND_SECONDS}"]
        ours.append(json.loads(subprocess.check_output(command))["best_nanoseconds"])
    return min(theirs) - min(python), min(ours)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--rnnc", default="build/bin/rnnc")
    parser.add_argument("files", nargs="*", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        paths = {str(path): path for path in arguments.files}
        for index, (name, file) in enumerate([] if paths else make_files()):
            paths[name] = Path(folder) / f"model{index}.tflite"
            paths[name].write_bytes(file.to_bytes())
        print("| Model | LiteRT, µs | rnnc, µs | Speed-up |\n|---|---|---|---|")
        ratios = []
        for name, path in paths.items():
            theirs, ours = race(arguments.rnnc, path)
            ratios.append(theirs / ours)
            print(
                f"| {name} | {theirs / 1e3:.1f} | {ours / 1e3:.2f} | {ratios[-1]:.1f} |", flush=True
            )
        print(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.1f} |")


if __name__ == "__main__":
    main()
